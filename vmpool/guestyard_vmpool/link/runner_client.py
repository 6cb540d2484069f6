"""Sends requests to a guest's runner and follows their results, over as many links as it takes."""

import asyncio
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import asynccontextmanager

from guestyard_vmpool.link.dialler import Dialler
from guestyard_vmpool.link.link import Exchange, Link
from guestyard_vmpool.link.output import RunResult
from guestyard_vmpool.link.relays import GuestRelay, open_relay
from guestyard_vmpool.link.tunnel import Tunnel
from guestyard_vmpool.providers.interface import Channel, ChannelError
from guestyard_vmpool.runner.wire import BATCH_BYTES, HEAD_BYTES, TAIL_BYTES

MAX_RESULT_BYTES = 4 * (HEAD_BYTES + TAIL_BYTES)
# On average, because each may be written to Redis. A runner sends four a second.
RESULTS_A_SECOND = 10

OnResult = Callable[[RunResult], Awaitable[None]]


class RunnerClient:
    """`wake` is called when the guest falls silent, in case a late pause has landed on it."""

    def __init__(self, channel: Channel, wake: Callable[[], Awaitable[None]] | None = None) -> None:
        self.channel = channel
        self._dialler = Dialler(channel, wake)
        self.folder = self._dialler.folder
        self._generation: str | None = None

    async def generation(self) -> str:
        """The name under which the runner takes new requests. Installs it if it is not there."""
        if self._generation is None:
            self._generation = await self._dialler.generation()
        return self._generation

    async def is_tunnelled(self) -> bool:
        """Whether the link goes through files, where every byte is dear."""
        await self.generation()
        return isinstance((await self._dialler.link()).wire, Tunnel)

    async def run(
        self, call_id: str, generation: str, request: Mapping[str, object], on_result: OnResult | None = None
    ) -> RunResult:
        """Run a request, or attach to it if this id has been sent before."""
        return (await self.run_with_data(call_id, generation, request, b"", on_result))[0]

    async def run_with_data(
        self,
        call_id: str,
        generation: str,
        request: Mapping[str, object],
        data: bytes,
        on_result: OnResult | None = None,
    ) -> tuple[RunResult, bytes]:
        """The same for a request that carries a piece of a file, or whose result does."""
        began, count = time.monotonic(), 0
        while True:
            link = await self._dialler.link()
            with link.exchange() as exchange:
                exchange.send({**request, "id": call_id, "generation": generation}, data)
                while reply := await _next_result(link, exchange):
                    result = reply[0]
                    if result.state == "interrupted":
                        self._generation = None
                    if on_result:
                        await on_result(result)
                    if result.state != "running":
                        return reply
                    if (early := began + count / RESULTS_A_SECOND - time.monotonic()) > 0:
                        await asyncio.sleep(early)
                    count += 1

    @asynccontextmanager
    async def relay(self, request: Mapping[str, object]) -> AsyncIterator[GuestRelay]:
        """A terminal or a port. A link may have died while it was idle, and then the next one is tried."""
        await self.generation()
        while True:
            async with open_relay(await self._dialler.link(), request) as relay:
                if await relay.is_answered():
                    yield relay
                    return

    async def close(self) -> None:
        """Let go of the link. What runs in the guest goes on, and a later call connects again."""
        await self._dialler.close()


async def _next_result(link: Link, exchange: Exchange) -> tuple[RunResult, bytes] | None:
    """None if the link is broken."""
    try:
        body, data = await exchange.receive(MAX_RESULT_BYTES + BATCH_BYTES)
        if len(body) <= MAX_RESULT_BYTES:
            return RunResult.model_validate_json(body), data
    except ChannelError:
        return None
    except ValueError:
        pass
    link.refuse("a result makes no sense")
    return None
