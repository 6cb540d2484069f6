"""Measures what jobs and guests cost in memory and processor time. Run it as `make bench-sizing`.

Real processes on loopback: Redis with its append-only file, one API and one worker, with sandboxes
and a scripted model. Processor time is each process's own, so the guests' is left out.
"""

import asyncio
import os
import sys
import tempfile
import time
from collections.abc import Awaitable
from pathlib import Path

from tests.rig.basics import until
from tests.rig.deployment import Deployment, Process, sandboxes
from tests.rig.model_server import ModelServer, say, shell
from tests.rig.redis_server import RedisServer

JOBS = 10
QUEUED = 300
STEPS = 20
OUTPUT = "head -c 1500 /dev/urandom | base64"
WATCH_SECONDS = 8
LEDGERS = (100, 1000, 10_000)
READS = 5


def show(name: str, value: float, unit: str) -> None:
    print(f"{name:58}{value:9.1f} {unit}", flush=True)


def megabytes(process: Process) -> float:
    pages = int(Path(f"/proc/{process.popen.pid}/statm").read_text().split()[1])
    return pages * os.sysconf("SC_PAGE_SIZE") / 1e6


def busy_seconds(process: Process) -> float:
    fields = Path(f"/proc/{process.popen.pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


class Meter:
    def __init__(self, redis: RedisServer, worker: Process | None = None) -> None:
        self._redis, self._worker = redis.client, worker

    async def cost(self, name: str, work: Awaitable[object], count: float, *, stored: bool = False) -> None:
        """Shows what the work took, divided by `count`."""
        size, before = self._bytes() if stored else 0, self._busy()
        await work
        for part, seconds in self._busy().items():
            show(f"{name}: {part}", (seconds - before[part]) * 1000 / count, "ms")
        if stored:
            show(f"{name}: kept in Redis", (self._bytes() - size) / 1000 / count, "kB")

    def _busy(self) -> dict[str, float]:
        info = self._redis.info("cpu")
        worker = {"worker": busy_seconds(self._worker)} if self._worker else {}
        return worker | {"Redis": info["used_cpu_sys"] + info["used_cpu_user"]}

    def _bytes(self) -> int:
        return sum(self._redis.memory_usage(key, samples=0) or 0 for key in self._redis.scan_iter())


async def run_all(yard: Deployment, **fields: str) -> None:
    jobs = [await yard.client().submit(**fields) for _ in range(JOBS)]
    for job in jobs:
        if (await yard.client().wait(job.id)).state != "done":
            raise RuntimeError("A job failed.")
    await yard.settles()


async def queue(yard: Deployment) -> None:
    for _ in range(QUEUED):
        await yard.client().submit("x" * 500)


async def measure_jobs(folder: Path, redis: RedisServer, model: ModelServer) -> None:
    yard = Deployment(
        folder, redis.url, model.url, instances={"local": sandboxes(JOBS)}, agent={"review": "off"}
    )
    try:
        api, worker = await yard.start()
        meter, task = Meter(redis, worker), model.script(*[shell(OUTPUT)] * STEPS, say("Done."))
        await yard.run(task)
        show("an idle API", megabytes(api), "MB")
        show("an idle worker", megabytes(worker), "MB")
        await meter.cost("an idle second", asyncio.sleep(WATCH_SECONDS), WATCH_SECONDS)
        await meter.cost("a script job", run_all(yard, script="echo done"), JOBS, stored=True)
        await meter.cost("a script job that saves a file", run_all(yard, script="date > file"), JOBS)
        await meter.cost("an agent's step", run_all(yard, task=task), JOBS * STEPS, stored=True)

        waiting = model.script(*[shell(OUTPUT)] * STEPS, shell("echo waiting; sleep 500"))
        jobs = [await yard.client().submit(waiting) for _ in range(JOBS)]
        for job in jobs:
            await yard.prints(job, "waiting", 600)
        await asyncio.sleep(WATCH_SECONDS)
        await meter.cost(f"a second with {JOBS} silent commands", asyncio.sleep(WATCH_SECONDS), WATCH_SECONDS)
        show(f"a worker with {JOBS} jobs of {STEPS} steps", megabytes(worker), "MB")
        await Meter(redis).cost("a queued job", queue(yard), QUEUED, stored=True)
    finally:
        await yard.close()


async def measure_ledger(folder: Path, redis: RedisServer, size: int) -> None:
    """Records with no guests behind them, since no worker runs."""
    yard = Deployment(folder, redis.url, instances={"local": sandboxes(size, ubuntu={"warm": size})})
    guests = yard.store.guests

    async def is_full() -> bool:
        await guests.surveyed(deployment, "local", strangers=0)
        return await yard.redis.scard(yard.key("guests")) == size

    async def read() -> None:
        for _ in range(READS):
            await guests.records()

    try:
        await yard.store.configure()
        deployment, _ = await guests.records()
        await until(is_full, 300)
        began = time.process_time()
        await Meter(redis).cost(f"reading {size} guest records", read(), READS)
        show(f"reading {size} guest records: reader", (time.process_time() - began) * 1000 / READS, "ms")
    finally:
        await yard.close()


async def measure(folder: Path, redis: RedisServer, model: ModelServer) -> None:
    await measure_jobs(folder / "jobs", redis, model)
    for size in LEDGERS:
        await measure_ledger(folder / str(size), redis, size)


def main() -> None:
    print(f"{os.cpu_count()} cores, load {os.getloadavg()[0]:.1f}, Python {sys.version.split()[0]}")
    with tempfile.TemporaryDirectory() as folder:
        redis, model = RedisServer(Path(folder, "redis")).start(), ModelServer()
        try:
            asyncio.run(measure(Path(folder), redis, model))
        finally:
            model.close()
            redis.kill()


if __name__ == "__main__":
    main()
