"""From a signal to a busy worker until its job starts on another, beside the peers. Ours run in sandboxes.

Every trial has a queue and two workers of its own. They wait for their leases side by side.
"""

import asyncio
import random
import signal
import time
from asyncio.subprocess import Process
from contextlib import AsyncExitStack, suppress
from dataclasses import dataclass

from guestyard.common.tasks import background, repeat
from ops.bench.contenders import Contender, Queue, open_queue, taking_part
from ops.bench.site import Site, for_each
from ops.bench.table import duration, spread

OURS = Contender("Guestyard", "guestyard")
PEERS = (
    Contender("arq, whose lock lasts 310 s", "arq"),
    Contender("arq, with each job renewing a lock of 10 s", "arq", "tuned"),
    Contender("streaq, whose idle_timeout is 60 s", "streaq"),
    Contender("streaq, idle_timeout 10 s", "streaq", "tuned"),
    Contender("taskiq-redis, whose idle_timeout is 600 s", "taskiq"),
    Contender("taskiq-redis, idle_timeout 10 s", "taskiq", "tuned"),
    Contender("saq, which waits for the job's time-out of 300 s", "saq"),
    Contender("saq, heartbeat 10 s", "saq", "tuned"),
)
LONG_JOB = 250
PATIENCE_SECONDS = 25


@dataclass(frozen=True)
class Trial:
    contender: Contender
    queue: Queue
    workers: list[Process]

    async def time(self, number: signal.Signals, pause: float) -> float:
        """Infinite if the job has not started again when our patience ends."""
        await self.queue.enqueue(LONG_JOB)
        starts = {asyncio.create_task(self.queue.next_start(each, LONG_JOB)): each for each in self.workers}
        (first,), (second,) = await asyncio.wait(starts, return_when=asyncio.FIRST_COMPLETED)
        first.result()
        await asyncio.sleep(pause)
        began = time.monotonic()
        starts[first].send_signal(number)
        with suppress(TimeoutError):
            async with asyncio.timeout(PATIENCE_SECONDS), background(repeat("traffic", self._traffic, 1)):
                return await second - began
        return float("inf")

    async def _traffic(self) -> None:
        # It looks for lost jobs only when a new one arrives.
        if self.contender.program == "taskiq":
            await self.queue.enqueue(0)


async def _prepare(site: Site, contenders: list[Contender], stack: AsyncExitStack) -> list[Trial]:
    async def prepare(index: int) -> Trial:
        queue = await stack.enter_async_context(open_queue(site, contenders[index]))
        return Trial(
            contenders[index], queue, await asyncio.gather(queue.start_worker(), queue.start_worker())
        )

    trials = await for_each(len(contenders), prepare, at_once=2)
    return sorted(trials, key=lambda trial: contenders.index(trial.contender))


async def measure(site: Site) -> None:
    ours, table = [OURS] * site.size(3, 1), site.table
    async with AsyncExitStack() as stack:
        drains = [await trial.time(signal.SIGTERM, 0.5) for trial in await _prepare(site, ours, stack)]
    table.row("SIGTERM: Guestyard", spread(drains), "under 1 s", max(drains) < 1)

    async with AsyncExitStack() as stack:
        trials = await _prepare(site, taking_part(site, *ours, *PEERS), stack)
        # At any point between two renewals.
        latest = site.size(3, 0.5)
        times = await asyncio.gather(
            *(each.time(signal.SIGKILL, random.uniform(0.5, latest)) for each in trials)
        )
    kills = times[: len(ours)]
    table.row("SIGKILL: Guestyard", spread(kills), "within 12 s", max(kills) <= 12)
    for trial, seconds in list(zip(trials, times, strict=True))[len(ours) :]:
        shown = duration(seconds) if seconds <= PATIENCE_SECONDS else f"over {PATIENCE_SECONDS} s"
        table.row(f"SIGKILL: {trial.contender.name}", shown)
