"""A wire under TLS that decrypts one record for each read, so that the link's limit on reads counts them.

asyncio's own TLS decrypts all that arrives, and a guest that sends tiny records could keep the worker busy.
"""

import asyncio
import ssl
import struct
from contextlib import suppress

from guestyard_vmpool.providers.interface import ChannelError
from guestyard_vmpool.providers.streams import StreamWire

# A record's type, version and length.
_RECORD = struct.Struct("!BHH")
_MOST_HANDSHAKE_RECORDS = 16


class TlsWire(StreamWire):
    def __init__(
        self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter, context: ssl.SSLContext
    ) -> None:
        super().__init__(reader, writer)
        self._incoming, self._outgoing = ssl.MemoryBIO(), ssl.MemoryBIO()
        self._tls = context.wrap_bio(self._incoming, self._outgoing)

    async def shake_hands(self) -> None:
        """Raises OSError or ChannelError. Its last message goes out with the first `send`."""
        for _ in range(_MOST_HANDSHAKE_RECORDS):
            with suppress(ssl.SSLWantReadError):
                return self._tls.do_handshake()
            await super().send(self._outgoing.read())
            await self._take_record()
        raise ChannelError("The TLS handshake does not end.")

    async def receive(self) -> bytes:
        """A record with no data is a fault, because a runner sends none."""
        try:
            await self._take_record()
            if data := self._tls.read(2**14):
                return data
        except OSError as error:
            raise ChannelError(f"The connection to the guest broke: {error!r}") from None
        raise ChannelError("The guest has closed the connection.")

    async def send(self, data: bytes) -> None:
        try:
            self._tls.write(data)
        except OSError as error:
            raise ChannelError(f"The connection to the guest broke: {error!r}") from None
        await super().send(self._outgoing.read())

    async def _take_record(self) -> None:
        try:
            header = await self._reader.readexactly(_RECORD.size)
            self._incoming.write(header + await self._reader.readexactly(_RECORD.unpack(header)[2]))
        except EOFError:
            raise ChannelError("The guest has closed the connection.") from None
