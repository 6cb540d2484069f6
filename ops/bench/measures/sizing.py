"""What jobs and guests cost in processor time and memory, with sandboxes and a scripted model.

Processor time is each process's own, so git's and the guests' is left out.
"""

import asyncio
from collections.abc import Awaitable
from contextlib import closing

from ops.bench.meters import busy_seconds, megabytes, redis_busy_seconds, redis_key_bytes
from ops.bench.model import roomy_models
from ops.bench.site import Site, for_each, open_without_workers
from ops.bench.table import duration
from tests.rig.deployment import Deployment, sandboxes
from tests.rig.model_server import ModelServer, say, shell

OUTPUT = "head -c 1500 /dev/urandom | base64"
READS = 5


class Meter:
    def __init__(self, site: Site, worker: int | None = None) -> None:
        self._site, self._worker = site, worker

    async def cost(self, name: str, work: Awaitable[object], count: float, *, stored: bool = False) -> None:
        """Shows what the work took, divided by `count`."""
        size, before = redis_key_bytes(self._site.redis) if stored else 0, self._busy()
        await work
        shown = [f"{part} {duration((busy - before[part]) / count)}" for part, busy in self._busy().items()]
        if stored:
            shown.append(f"{(redis_key_bytes(self._site.redis) - size) / 1000 / count:.1f} kB kept")
        self._site.table.row(name, ", ".join(shown))

    def _busy(self) -> dict[str, float]:
        worker = {"worker": busy_seconds(self._worker)} if self._worker else {}
        return worker | {"Redis": redis_busy_seconds(self._site.redis)}


async def run_all(yard: Deployment, count: int, **fields: str) -> None:
    for job in [await yard.client().submit(**fields) for _ in range(count)]:
        ended = await yard.client().wait(job.id)
        assert ended.state == "done", ended.report
    await yard.settles()


async def measure_jobs(site: Site, model: ModelServer) -> None:
    jobs, steps, queued, seconds = site.size((10, 20, 300, 5), (1, 1, 2, 0.1))
    async with site.deployment(models=roomy_models(model.url), instances={"local": sandboxes(jobs)}) as yard:
        api, worker = (process.popen.pid for process in await yard.start())
        meter, task = Meter(site, worker), model.script(*[shell(OUTPUT)] * steps, say("Done."))
        await yard.run(task)
        site.table.row(
            "an idle API, and an idle worker", f"{megabytes(api):.0f} and {megabytes(worker):.0f} MB"
        )
        await meter.cost("an idle second", asyncio.sleep(seconds), seconds)
        await meter.cost("a script job", run_all(yard, jobs, script="echo done"), jobs, stored=True)
        await meter.cost("a script job that saves a file", run_all(yard, jobs, script="date > file"), jobs)
        await meter.cost("an agent's step", run_all(yard, jobs, task=task), jobs * steps)

        waiting = model.script(*[shell(OUTPUT)] * steps, shell("echo waiting; sleep 500"))
        for job in [await yard.client().submit(waiting) for _ in range(jobs)]:
            await yard.prints(job, "waiting", 600)
        # By then they are polled at the slowest rate.
        await asyncio.sleep(min(seconds, 1))
        await meter.cost(f"a second with {jobs} silent commands", asyncio.sleep(seconds), seconds)
        site.table.row(f"a worker with {jobs} jobs of {steps} steps", f"{megabytes(worker):.0f} MB")
        queue = for_each(queued, lambda _: yard.client().submit("x" * 500), at_once=1)
        await Meter(site).cost("a queued job", queue, queued, stored=True)


async def measure_ledger(site: Site, size: int) -> None:
    async with site.deployment(instances={"local": sandboxes(size, ubuntu={"warm": size})}) as yard:
        deployment = await open_without_workers(yard)
        while await yard.redis.scard(yard.key("guests")) < size:
            await yard.store.guests.surveyed(deployment, "local", strangers=0)
        reads = for_each(READS, lambda _: yard.store.guests.records(), at_once=1)
        await Meter(site).cost(f"reading {size:,} guests' records", reads, READS)


async def measure(site: Site) -> None:
    with closing(ModelServer()) as model:
        await measure_jobs(site, model)
    for size in site.size((100, 1000, 10_000), (10,)):
        await measure_ledger(site, size)
