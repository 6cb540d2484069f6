"""What a command that prints 1 GB in a sandbox costs in memory."""

import time

from guestyard.common.tasks import background, repeat
from ops.bench.meters import forget_peak, megabytes, peak_megabytes
from ops.bench.site import Site
from ops.bench.table import duration


async def measure(site: Site) -> None:
    size, table, of_redis = site.size(10**9, 10**6), site.table, list[float]()

    async def sample() -> None:
        of_redis.append(site.redis.client.info("memory")["used_memory"] / 10**6)

    async with site.deployment() as yard:
        _, worker = await yard.start()
        await yard.run(script="echo small")
        forget_peak(pid := worker.popen.pid)
        idle, began = megabytes(pid), time.monotonic()
        await sample()
        async with background(repeat("sample", sample, 0.05)):
            job = await yard.run(script=f"yes 'a line of a long log' | head -c {size}", seconds=600)
        await sample()
        assert job.state == "done", job.report
        assert "bytes left out" in (await yard.store.jobs.transcript(job.id)).finished_calls()[0][1].output
        table.row("the job", duration(time.monotonic() - began))
        table.under("the worker's rise, at its peak", max(peak_megabytes(pid) - idle, 0), 20, "MB")
        table.under("Redis's rise, at its peak", max(of_redis) - of_redis[0], 20, "MB")
