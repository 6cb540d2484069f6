"""How soon a job starts and stops, through HTTP and in warm sandboxes.

Times are taken by an outside subscriber to the job's events.
"""

import asyncio
import json
import statistics
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from redis.asyncio.client import PubSub

from ops.bench.site import Site
from ops.bench.table import duration, spread
from tests.rig.basics import processes_with, unique_sleep, until
from tests.rig.deployment import Deployment, sandboxes

WARM = 2


@asynccontextmanager
async def subscribed(yard: Deployment) -> AsyncIterator[PubSub]:
    async with yard.redis.pubsub() as subscriber:
        await subscriber.psubscribe(yard.key("events", "*"))
        await subscriber.get_message(timeout=5)
        yield subscriber


async def heard(subscriber: PubSub, **fields: str) -> float:
    async with asyncio.timeout(60):
        async for message in subscriber.listen():
            if fields.items() <= json.loads(message["data"]).items():
                break
    return time.perf_counter()


async def warmed(yard: Deployment) -> None:
    async def is_idle() -> bool:
        return [guest.state for guest in (await yard.store.guests.status()).guests] == ["warm"] * WARM

    await until(is_idle)


async def time_start(yard: Deployment) -> float:
    await warmed(yard)
    async with subscribed(yard) as subscriber:
        began = time.perf_counter()
        job = await yard.client().submit(script="true")
        return await heard(subscriber, job_id=job.id, type="tool_result", status="ok") - began


async def time_cancel(yard: Deployment) -> float:
    await warmed(yard)
    sleep, marker = unique_sleep()
    job = await yard.client().submit(script=f"(setsid {sleep} &); {sleep}")
    await until(lambda: len(processes_with(marker)) == 2)
    async with subscribed(yard) as subscriber:
        began = time.perf_counter()
        await yard.client().cancel(job.id)
        seconds = await heard(subscriber, job_id=job.id, state="cancelled") - began
    if processes_with(marker):
        raise RuntimeError("A cancelled job's processes are still running.")
    return seconds


async def measure(site: Site) -> None:
    async with site.deployment(instances={"local": sandboxes(4, ubuntu={"warm": WARM})}) as yard:
        await yard.start(workers=site.size(2, 1))
        for name, timed, limit in (
            ("submit to the first command's result", time_start, 0.1),
            ("cancel to the guest being gone", time_cancel, 0.25),
        ):
            samples = [await timed(yard) for _ in range(site.size(30, 1))]
            met = statistics.median(samples) < limit
            site.table.row(name, spread(samples), f"under {duration(limit)}", met)
