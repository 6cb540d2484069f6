"""A port on this machine's loopback that leads to a port, or to the screen, of a job's guest."""

import asyncio
import errno
import re
import socket
import struct
import sys
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager, suppress
from dataclasses import dataclass

from tenacity import retry_if_exception, stop_after_delay, wait_random_exponential

from guestyard.client.guest_connections import GuestConnection
from guestyard.common.retries import attempts
from guestyard.common.tasks import cancel_all
from guestyard.types.connections import PIECE_BYTES
from guestyard.types.errors import ApiError, GuestyardError, SetupError

HOST = "127.0.0.1"
# How long a connection waits for its turn while the job has as many as it may.
TURN_SECONDS = 30
GREETING_SECONDS = 10
_RFB = b"RFB 003.008\n"
_NO_LINGER = struct.pack("HH" if sys.platform == "win32" else "ii", 1, 0)

Connect = Callable[[], AbstractAsyncContextManager[GuestConnection]]
OnError = Callable[[GuestyardError], None]
Serve = Callable[[asyncio.StreamReader, asyncio.StreamWriter, Connect], Awaitable[None]]


@dataclass(frozen=True)
class Listener:
    port: int
    host: str = HOST


def _bind(port: int) -> list[socket.socket]:
    """On ::1 too, or else `localhost` could lead to another program."""
    try:
        first = socket.create_server((HOST, port), backlog=1024)
        try:
            address = ("::1", first.getsockname()[1])
            return [first, socket.create_server(address, family=socket.AF_INET6, backlog=1024)]
        except OSError as error:
            if error.errno != errno.EADDRINUSE:
                return [first]
            first.close()
            if port:
                raise
            return _bind(0)
    except OSError as error:
        why = "is in use" if error.errno == errno.EADDRINUSE else "is not open to this user"
        raise SetupError(
            f"Port {port} of this machine {why}. Choose another local port, or 0 for any."
        ) from None


@asynccontextmanager
async def listen(
    port: int, serve: Serve, connect: Connect, on_error: OnError | None
) -> AsyncIterator[Listener]:
    """A connection that fails is reset, and the listener stays."""
    serving: set[asyncio.Task[None]] = set()

    async def serve_one(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        is_whole = False
        try:
            await serve(reader, writer, connect)
            writer.close()
            await writer.wait_closed()
            is_whole = True
        except GuestyardError as error:
            if on_error:
                on_error(error)
        except (OSError, EOFError):
            pass
        finally:
            if not is_whole:
                _reset(writer)

    def accept(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        task = asyncio.create_task(serve_one(reader, writer))
        serving.add(task)
        task.add_done_callback(serving.discard)

    sockets = _bind(port)
    servers = [
        await asyncio.start_server(accept, sock=each, limit=PIECE_BYTES, backlog=1024) for each in sockets
    ]
    try:
        yield Listener(sockets[0].getsockname()[1])
    finally:
        for server in servers:
            server.close()
        await cancel_all(serving)


def _reset(writer: asyncio.StreamWriter) -> None:
    """So that the program does not take what it has got for the whole."""
    with suppress(OSError):
        writer.get_extra_info("socket").setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, _NO_LINGER)
    writer.transport.abort()


@asynccontextmanager
async def _in_turn(connect: Connect) -> AsyncIterator[GuestConnection]:
    is_full = retry_if_exception(lambda error: isinstance(error, ApiError) and error.status == 429)
    async with AsyncExitStack() as stack:
        pauses = wait_random_exponential(0.1, max=2)
        async for attempt in attempts(is_full, wait=pauses, stop=stop_after_delay(TURN_SECONDS)):
            with attempt:
                connection = await stack.enter_async_context(connect())
        yield connection


async def serve_port(reader: asyncio.StreamReader, writer: asyncio.StreamWriter, connect: Connect) -> None:
    """The bytes pass unchanged, so the guest's server sees the Host and the Origin that a browser sent."""
    async with _in_turn(connect) as connection:
        await _pass(reader, writer, connection, may_half_close=True)


async def serve_viewer(reader: asyncio.StreamReader, writer: asyncio.StreamWriter, connect: Connect) -> None:
    """Only what answers as a VNC viewer gets through. So a web page cannot even wake the guest."""
    writer.write(_RFB)
    async with asyncio.timeout(GREETING_SECONDS):
        version = await reader.readexactly(len(_RFB))
    if not re.fullmatch(rb"RFB \d{3}\.\d{3}\n", version):
        raise ConnectionRefusedError
    async with _in_turn(connect) as connection:
        # The same greeting, which always comes in one piece.
        await connection.receive()
        await connection.send(version)
        await _pass(reader, writer, connection, may_half_close=False)


async def _pass(
    reader: asyncio.StreamReader,
    writer: asyncio.StreamWriter,
    connection: GuestConnection,
    may_half_close: bool,
) -> None:
    async def to_guest() -> None:
        # If the connection has closed, the other direction knows why, and may have bytes left.
        with suppress(GuestyardError):
            while data := await reader.read(PIECE_BYTES):
                await connection.send(data)
            if not may_half_close:
                return
            await connection.end()
        await asyncio.Future()

    async def from_guest() -> None:
        while data := await connection.receive():
            writer.write(data)
            await writer.drain()
        writer.write_eof()
        await connection.wait()

    tasks = [asyncio.create_task(to_guest()), asyncio.create_task(from_guest())]
    try:
        await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    finally:
        await cancel_all(tasks)
    for error in [each.exception() for each in tasks if not each.cancelled()]:
        if error:
            raise error
