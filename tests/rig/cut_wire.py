"""A link's wire that breaks at a chosen byte."""

import asyncio

from guestyard_vmpool.providers.interface import ChannelError


class CutWire:
    """`passes(way, size)` says how many bytes of the next "sent" or "received" get through before the cut."""

    def __init__(self, wire, passes):
        self._wire, self._passes = wire, passes
        self._is_cut = False

    @property
    def is_busy(self):
        return self._wire.is_busy

    async def receive(self):
        if self._is_cut:
            # So that what came before the cut is read.
            await asyncio.sleep(0)
            raise ChannelError("The test has cut the link.")
        data = await self._wire.receive()
        size = self._passes("received", len(data))
        self._is_cut = size < len(data)
        return data[:size]

    async def send(self, data):
        size = self._passes("sent", len(data))
        await self._wire.send(data[:size])
        if size < len(data):
            raise ChannelError("The test has cut the link.")

    def close(self):
        self._wire.close()
