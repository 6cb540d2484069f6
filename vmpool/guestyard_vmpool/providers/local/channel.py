"""The host's side of the socket in a guest's folder.

Each connection carries one request, a JSON line and then any data, and one reply: b"+" and any data, or
b"-" and an error.
"""

import asyncio
import json
from collections.abc import Sequence
from pathlib import Path

from guestyard.types.text import one_line, storable
from guestyard_vmpool.providers.interface import ChannelError, ChannelLimits, GuestLostError, GuestPaths
from guestyard_vmpool.providers.local.sockets import exchange

_MAX_ERROR_BYTES = 1024


class LocalChannel:
    noun = "sandbox"
    call_seconds = 5
    limits = ChannelLimits(write_bytes=2**20, read_bytes=2**20, poll_seconds=0.1, patience_seconds=30)

    def __init__(self, folder: Path, paths: GuestPaths) -> None:
        self.paths = paths
        self._socket = folder / "socket"

    async def read(self, path: str, limit: int) -> bytes | None:
        return await self.call({"do": "read", "path": path, "limit": limit}, limit=limit)

    async def write(self, path: str, data: bytes) -> None:
        await self.call({"do": "write", "path": path}, data)

    async def start_python(self, arguments: Sequence[str]) -> None:
        await self.call({"do": "start_python", "arguments": list(arguments)})

    async def probe(self) -> None:
        """Returns only if the guest has started."""
        await self.read(f"{self.paths.runner}/hello", 1)

    async def call(self, request: dict[str, object], data: bytes = b"", limit: int = 0) -> bytes | None:
        """None means that the file or its folder is missing."""
        message = json.dumps(request).encode() + b"\n" + data
        try:
            async with asyncio.timeout(self.call_seconds):
                reply = await exchange(self._socket, message, limit + _MAX_ERROR_BYTES)
        except (FileNotFoundError, ConnectionRefusedError):
            raise GuestLostError("it is no longer running.") from None
        except OSError as error:
            raise ChannelError(f"The {self.noun} did not answer: {error!r}") from None
        if reply.startswith(b"+"):
            return reply[1 : limit + 1]
        if reply == b"-missing":
            return None
        why = one_line(storable(reply[1:].decode(errors="replace")), 200)
        raise ChannelError(f"The {self.noun} refused: {why}")
