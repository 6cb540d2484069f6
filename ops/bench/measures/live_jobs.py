"""One worker with 1,000 jobs that all wait on the model. The provider does nothing.

Each job runs one command, then waits on an open, silent request. At the end all get their reply at once.
"""

import asyncio
import time

from ops.bench.meters import busy_seconds, peak_megabytes, redis_busy_seconds
from ops.bench.model import model_server
from ops.bench.site import Site, for_each, start_hollow_worker
from tests.rig.basics import until
from tests.rig.deployment import sandboxes
from tests.rig.model_server import Raw, say, shell


class SlowModel:
    def __init__(self) -> None:
        self.waiting = 0
        self.may_reply = asyncio.Event()

    async def reply_to(self, request: bytes) -> Raw:
        if b"tool_call_id" not in request:
            return shell("true")
        self.waiting += 1
        await self.may_reply.wait()
        return say("Done.")


async def _shares_of_a_core(site: Site, worker: int) -> tuple[float, float]:
    began, before = time.monotonic(), (busy_seconds(worker), redis_busy_seconds(site.redis))
    await asyncio.sleep(site.size(20, 0.2))
    percent = 100 / (time.monotonic() - began)
    return (busy_seconds(worker) - before[0]) * percent, (
        redis_busy_seconds(site.redis) - before[1]
    ) * percent


async def measure(site: Site) -> None:
    count, model, table = site.size(1000, 10), SlowModel(), site.table
    settings = {"instances": {"local": sandboxes(count)}, "worker": {"max_jobs": count}}
    async with model_server(model.reply_to) as url, site.deployment(url, **settings) as yard:
        _, worker = await asyncio.gather(yard.start_api(), start_hollow_worker(yard))
        began, client = time.monotonic(), yard.client()
        jobs = await for_each(count, lambda _: client.submit("Wait."))
        await until(lambda: model.waiting >= count, 300)
        table.row(f"until {count:,} jobs wait", f"{time.monotonic() - began:.1f} s")
        of_worker, of_redis = await _shares_of_a_core(site, worker.popen.pid)
        model.may_reply.set()
        began, ended = time.monotonic(), [await yard.final(job, 300) for job in jobs]
        table.row("from the replies until all have ended", f"{time.monotonic() - began:.1f} s")
        assert all(job.state == "done" for job in ended)
        lost = sum(job.attempts - 1 for job in ended)
        table.row("leases lost", lost, "none", lost == 0)
        table.under("the worker's memory at its peak", peak_megabytes(worker.popen.pid), 250, "MB")
        table.under("the worker's share of a core while they wait", of_worker, 20, "%")
        table.row("Redis's share", f"{of_redis:.1f} %")
