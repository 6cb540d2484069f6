"""The host's side of a sandbox's file server."""

import asyncio
import json
import os
import socket
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from guestyard.text import one_line, storable
from guestyard_vmpool.provider import ChannelError, ChannelLimits, GuestLostError, GuestPaths

CALL_SECONDS = 5
_MAX_SOCKET_PATH = 100
_MAX_ERROR_BYTES = 1024


@contextmanager
def _address(folder: Path) -> Iterator[str]:
    path = str(folder / "socket")
    if len(os.fsencode(path)) <= _MAX_SOCKET_PATH:
        yield path
        return
    handle = os.open(folder, os.O_RDONLY)
    try:
        yield f"/proc/self/fd/{handle}/socket"
    finally:
        os.close(handle)


class SandboxChannel:
    limits = ChannelLimits(write_bytes=2**20, read_bytes=2**20, poll_seconds=0.1, patience_seconds=30)

    def __init__(self, folder: Path, paths: GuestPaths) -> None:
        self.paths = paths
        self._folder = folder

    async def read(self, path: str, limit: int) -> bytes | None:
        return await self._call({"do": "read", "path": path, "limit": limit}, limit=limit)

    async def write(self, path: str, data: bytes) -> None:
        await self._call({"do": "write", "path": path}, data)

    async def start_python(self, arguments: Sequence[str]) -> None:
        await self._call({"do": "start_python", "arguments": list(arguments)})

    async def _call(self, request: dict[str, object], data: bytes = b"", limit: int = 0) -> bytes | None:
        try:
            async with asyncio.timeout(CALL_SECONDS):
                reply = await self._exchange(
                    json.dumps(request).encode() + b"\n" + data, limit + _MAX_ERROR_BYTES
                )
        except (FileNotFoundError, ConnectionRefusedError):
            raise GuestLostError("it is no longer running.") from None
        except OSError as error:
            raise ChannelError(f"The sandbox did not answer: {error!r}") from None
        if reply.startswith(b"+"):
            return reply[1 : limit + 1]
        if reply == b"-missing":
            return None
        raise ChannelError(
            f"The sandbox refused: {one_line(storable(reply[1:].decode(errors='replace')), 200)}"
        )

    async def _exchange(self, message: bytes, limit: int) -> bytes:
        loop = asyncio.get_running_loop()
        with socket.socket(socket.AF_UNIX) as connection:
            connection.setblocking(False)
            with _address(self._folder) as address:
                connection.connect(address)
            await loop.sock_sendall(connection, message)
            connection.shutdown(socket.SHUT_WR)
            reply = bytearray()
            while len(reply) < limit and (part := await loop.sock_recv(connection, 2**18)):
                reply += part
            return bytes(reply)
