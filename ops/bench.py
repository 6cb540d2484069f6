"""Measures how quickly a job starts, stops and changes hands. Run it as `make bench-jobs`.

Real processes on loopback: Redis with its append-only file, one API, two workers, and warm sandboxes,
all at their default settings. Times are taken by an outside subscriber to the job's events.
"""

import asyncio
import json
import os
import random
import statistics
import sys
import tempfile
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

from redis.asyncio.client import PubSub

from tests.rig.basics import processes_with, unique_sleep, until
from tests.rig.deployment import Deployment, Process, sandboxes
from tests.rig.redis_server import RedisServer

ROUNDS = 40
KILLS = 4
WARM = 2
TARGETS = {
    "submit to first command's result": 0.1,
    "cancel to guest gone": 0.25,
    "hand-over after SIGTERM": 1,
    "take-over after SIGKILL": 12,
}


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


async def time_change_of_hands(yard: Deployment, workers: list[Process], *, kill: bool) -> float:
    await warmed(yard)
    job = await yard.reaches(await yard.client().submit(script="sleep 999"), "running")
    (holder,) = (w for w in workers if w.popen.poll() is None and job.id in w.log.read_text())

    async def is_taken_over() -> bool:
        return (await yard.store.jobs.get(job.id)).attempts == 2

    # At any point between two renewals.
    await asyncio.sleep(random.uniform(0, 2.5) if kill else 0)
    began = time.perf_counter()
    (holder.popen.kill if kill else holder.popen.terminate)()
    await until(is_taken_over)
    seconds = time.perf_counter() - began
    await yard.client().cancel(job.id)
    await holder.exited()
    workers.append(await yard.start_worker())
    return seconds


async def measure(folder: Path, redis_url: str) -> list[list[float]]:
    yard = Deployment(folder, redis_url, instances={"local": sandboxes(4, ubuntu={"warm": WARM})})
    try:
        _, *workers = await yard.start(workers=2)
        return [
            [await time_start(yard) for _ in range(ROUNDS)],
            [await time_cancel(yard) for _ in range(ROUNDS)],
            [await time_change_of_hands(yard, workers, kill=False) for _ in range(KILLS)],
            [await time_change_of_hands(yard, workers, kill=True) for _ in range(KILLS)],
        ]
    finally:
        await yard.close()


def main() -> None:
    print(f"{os.cpu_count()} cores, load {os.getloadavg()[0]:.1f}, Python {sys.version.split()[0]}")
    with tempfile.TemporaryDirectory() as folder:
        redis = RedisServer(Path(folder, "redis")).start()
        try:
            results = asyncio.run(measure(Path(folder), redis.url))
        finally:
            redis.kill()
    print(f"{'':34}{'runs':>5}{'median':>11}{'worst':>11}{'target':>11}")
    for (name, target), samples in zip(TARGETS.items(), results, strict=True):
        # A start or a cancel is judged at its median, a change of hands at its worst.
        judged = statistics.median(samples) if len(samples) == ROUNDS else max(samples)
        figures = "".join(f"{s * 1000:8.0f} ms" for s in (statistics.median(samples), max(samples), target))
        print(f"{name:34}{len(samples):5}{figures}  {'met' if judged <= target else 'MISSED'}")


if __name__ == "__main__":
    main()
