"""Exact reads from a wire that splits its bytes anywhere."""

import struct
from typing import Any

from guestyard.types.errors import GuestyardError
from guestyard_vmpool.providers.interface import ScreenWire

MAX_TEXT_BYTES = 2**20


class ScreenError(GuestyardError):
    """The screen could not be read or used."""


class Reader:
    def __init__(self, wire: ScreenWire) -> None:
        self._wire = wire
        self._buffer = bytearray()

    async def take(self, count: int) -> bytes:
        while len(self._buffer) < count:
            self._buffer += await self._wire.receive()
        data = bytes(self._buffer[:count])
        del self._buffer[:count]
        return data

    async def take_any(self) -> bytes:
        """At least one byte."""
        return await (self.take(len(self._buffer)) if self._buffer else self._wire.receive())

    async def unpack(self, layout: str) -> tuple[Any, ...]:
        return struct.unpack(layout, await self.take(struct.calcsize(layout)))

    async def counted(self, limit: int = MAX_TEXT_BYTES) -> bytes:
        """Bytes that follow their own length."""
        (count,) = await self.unpack(">I")
        if count > limit:
            raise ScreenError(f"The VNC server announced {count} bytes where at most {limit} belong.")
        return await self.take(count)
