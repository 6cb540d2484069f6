"""A socket to a guest, as a wire."""

import asyncio

from guestyard_vmpool.providers.interface import ChannelError

# For the `limit` of a new stream. Reading from the socket stops once twice this much is waiting.
BUFFER_BYTES = 2**18


class StreamWire:
    is_busy = False

    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._reader = reader
        self._writer = writer

    async def receive(self) -> bytes:
        try:
            data = await self._reader.read(BUFFER_BYTES)
        except OSError as error:
            raise ChannelError(f"The connection to the guest broke: {error!r}") from None
        if not data:
            raise ChannelError("The guest has closed the connection.")
        return data

    async def send(self, data: bytes) -> None:
        try:
            self._writer.write(data)
            await self._writer.drain()
        except OSError as error:
            raise ChannelError(f"The connection to the guest broke: {error!r}") from None

    def close(self) -> None:
        self._writer.transport.abort()
