"""The time to submit and to admit a job, behind a short queue and a long one. There are no guests.

To admit is to free the one slot, which also ends its job. The queues keep their lengths, and take turns.
"""

import statistics
import time
from collections.abc import Awaitable
from contextlib import AsyncExitStack

from ops.bench.site import Site, for_each, open_without_workers, script_job
from tests.rig.deployment import Deployment, sandboxes


class Backlog:
    def __init__(self, yard: Deployment, jobs: int, owners: int) -> None:
        self.name = f"{jobs:,} queued by {owners:,} owners"
        self.times: dict[str, list[float]] = {"submit": [], "admit": []}
        self._yard, self._jobs, self._owners = yard, jobs, owners

    async def fill(self) -> None:
        await open_without_workers(self._yard)
        await for_each(self._jobs + 1, self._submit)

    async def round(self, number: int) -> None:
        store = self._yard.store
        await self._time("submit", self._submit(number))
        _, (guest,) = await store.guests.records()
        await store.jobs.cancel(guest.job)
        await store.guests.take_upkeep("bench", 1, [])
        await self._time("admit", store.guests.report(guest.id, "bench", "gone"))
        assert await self._yard.redis.zcard(self._yard.key("index", "queued", "all")) == self._jobs

    async def _submit(self, number: int) -> None:
        await self._yard.store.jobs.submit(f"owner-{number % self._owners}", script_job())

    async def _time(self, name: str, call: Awaitable[None]) -> None:
        began = time.perf_counter()
        await call
        self.times[name].append((time.perf_counter() - began) * 1000)


async def measure(site: Site) -> None:
    settings = {"instances": {"local": sandboxes(1)}, "limits": {"queued": 10**6}}
    async with AsyncExitStack() as stack:
        short, long = backlogs = [
            Backlog(await stack.enter_async_context(site.deployment(**settings)), jobs, owners)
            for jobs, owners in ((100, 100), site.size((100_000, 1000), (200, 100)))
        ]
        for backlog in backlogs:
            await backlog.fill()
        for number in range(site.size(300, 3)):
            for backlog in backlogs:
                await backlog.round(number)
    for name in ("submit", "admit"):
        few, many = (statistics.median(backlog.times[name]) for backlog in backlogs)
        site.table.row(f"{name}, {short.name}", f"{few:.2f} ms")
        site.table.row(f"{name}, {long.name}", f"{many:.2f} ms", "under 5 ms", many < 5)
        site.table.at_most_times(f"{name}, the long queue against the short", many / few, 2)
