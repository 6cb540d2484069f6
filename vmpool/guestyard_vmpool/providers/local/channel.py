"""The host's side of the socket in a guest's folder.

Each connection carries one request, a JSON line and then any data, and one reply: b"+" and any data, or
b"-" and an error.
"""

import asyncio
import json
import os
import socket
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

from guestyard.types.text import one_line, storable
from guestyard_vmpool.providers.interface import ChannelError, ChannelLimits, GuestLostError, GuestPaths, Wire
from guestyard_vmpool.providers.local.sockets import exchange
from guestyard_vmpool.providers.streams import BUFFER_BYTES, StreamWire

_MAX_ERROR_BYTES = 1024


class LocalChannel:
    noun = "sandbox"
    call_seconds = 5
    limits = ChannelLimits(
        write_bytes=2**20,
        read_bytes=2**20,
        poll_seconds=0.1,
        patience_seconds=30,
        is_local=True,
        outruns_zlib=True,
    )

    def __init__(self, folder: Path, paths: GuestPaths) -> None:
        self.paths = paths
        self._socket = folder / "socket"

    async def read(self, path: str, limit: int) -> bytes | None:
        return await self.call({"do": "read", "path": path, "limit": limit}, limit=limit)

    async def write(self, path: str, data: bytes) -> None:
        await self.call({"do": "write", "path": path}, data)

    async def post(self, path: str, data: bytes) -> None:
        await self.write(path, data)

    async def start_python(self, arguments: Sequence[str]) -> None:
        await self.call({"do": "start_python", "arguments": list(arguments)})

    async def connect(self, folder: str) -> Wire | None:
        """The file server passes one end of a pair of sockets on to the runner."""
        # The file server of the first release takes any unknown request for a read, and so answers nothing.
        request: dict[str, object] = {"do": "link", "folder": folder, "path": os.devnull, "limit": 1}
        ours, theirs = socket.socketpair()
        with theirs, ExitStack() as unless_it_works:
            unless_it_works.enter_context(ours)
            reply = await self.call(request, limit=1, passed=theirs)
            if reply is None:
                raise ChannelError("The sandbox's runner has not started.")
            if not reply:
                return None
            wire = StreamWire(*await asyncio.open_unix_connection(sock=ours, limit=BUFFER_BYTES))
            unless_it_works.pop_all()
        return wire

    async def probe(self) -> None:
        """Returns only if the guest has started."""
        await self.read(f"{self.paths.runner}/hello", 1)

    async def call(
        self,
        request: dict[str, object],
        data: bytes = b"",
        limit: int = 0,
        passed: socket.socket | None = None,
    ) -> bytes | None:
        """None means that the file or its folder is missing."""
        message = json.dumps(request).encode() + b"\n" + data
        try:
            async with asyncio.timeout(self.call_seconds):
                reply = await exchange(self._socket, message, limit + _MAX_ERROR_BYTES, passed)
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
