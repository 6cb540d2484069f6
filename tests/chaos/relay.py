"""A TCP relay on loopback, which stands for the network between one process and a server."""

import asyncio
from contextlib import asynccontextmanager, closing, suppress

from guestyard.common.tasks import cancel_all


class Relay:
    def __init__(self, port):
        self.target = port
        self._is_down = False
        self._writers = set()
        self._passing = {"requests": asyncio.Event(), "replies": asyncio.Event()}
        self._pumps = set()
        for gate in self._passing.values():
            gate.set()

    async def start(self):
        self._server = await asyncio.start_server(self._accept, "127.0.0.1", 0)
        self.port = self._server.sockets[0].getsockname()[1]
        return self

    @asynccontextmanager
    async def silent(self, way):
        """Holds back `requests` or `replies`. They arrive afterwards, even if their sender has given up."""
        self._passing[way].clear()
        try:
            yield
        finally:
            self._passing[way].set()

    @asynccontextmanager
    async def down(self):
        """Resets every connection. What the server did for the last requests, nobody hears."""
        async with self.silent("replies"):
            await asyncio.sleep(0.2)
            self._is_down = True
            self._reset()
        try:
            yield
        finally:
            self._is_down = False

    async def close(self):
        self._server.close()
        self._reset()
        await cancel_all(self._pumps)

    def _reset(self):
        for writer in list(self._writers):
            writer.transport.abort()

    def _accept(self, reader, writer):
        self._pumps.add(task := asyncio.create_task(self._relay(reader, writer)))
        task.add_done_callback(self._pumps.discard)

    async def _relay(self, reader, writer):
        with suppress(OSError), closing(writer):
            if not self._is_down:
                replies, requests = await asyncio.open_connection("127.0.0.1", self.target)
                await asyncio.gather(
                    self._pump("requests", reader, requests), self._pump("replies", replies, writer)
                )

    async def _pump(self, way, reader, writer):
        self._writers.add(writer)
        with suppress(OSError):
            while data := await reader.read(2**16):
                await self._passing[way].wait()
                if writer.is_closing():
                    break
                writer.write(data)
        self._writers.discard(writer)
        writer.close()
