"""QEMU's VNC socket, which takes any number of clients."""

import asyncio
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from pathlib import Path

from guestyard_vmpool.providers.interface import ChannelError, GuestLostError, ScreenWire
from guestyard_vmpool.providers.local.sockets import connect


@contextmanager
def _translated() -> Iterator[None]:
    try:
        yield
    except (FileNotFoundError, ConnectionRefusedError):
        raise GuestLostError("it is no longer running.") from None
    except OSError as error:
        raise ChannelError(f"The VM's screen does not answer: {error!r}") from None


class _Wire:
    # Only the worker's user can enter the guest's folder.
    password = None

    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._reader = reader
        self._writer = writer

    async def receive(self) -> bytes:
        with _translated():
            data = await self._reader.read(2**18)
        if not data:
            raise ChannelError("The VM's screen has closed.")
        return data

    async def send(self, data: bytes) -> None:
        with _translated():
            self._writer.write(data)
            await self._writer.drain()


@asynccontextmanager
async def open_screen(path: Path) -> AsyncIterator[ScreenWire]:
    with _translated():
        reader, writer = await asyncio.open_unix_connection(sock=connect(path), limit=2**20)
    try:
        yield _Wire(reader, writer)
    finally:
        writer.close()
