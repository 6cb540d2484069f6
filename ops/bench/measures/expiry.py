"""What is left after 20,000 jobs, submitted through HTTP, have expired. The provider does nothing.

The start is taken once some first jobs have filled the pools and Redis's cache of scripts, and expired.
"""

import asyncio
import time
from dataclasses import dataclass

from ops.bench.meters import connections_to, megabytes, open_files, redis_megabytes
from ops.bench.site import Site, for_each, start_hollow_worker
from tests.rig.basics import until
from tests.rig.deployment import Deployment, sandboxes

# Redis shrinks its tables only once they are nine tenths empty.
SLACK_MB = 0.25


@dataclass(frozen=True)
class Holdings:
    keys: int
    redis_mb: float
    files: dict[str, int]
    process_mb: dict[str, float]


def _holdings(site: Site, pids: dict[str, int]) -> Holdings:
    # A pool of connections to Redis grows to its limit, and stays there.
    files = {name: len(open_files(pid)) - connections_to(site.redis.port, pid) for name, pid in pids.items()}
    sizes = {name: megabytes(pid) for name, pid in pids.items()}
    return Holdings(site.redis.client.dbsize(), redis_megabytes(site.redis), files, sizes)


async def _run_until_expired(yard: Deployment, count: int) -> None:
    async def done() -> int:
        return int(await yard.redis.hget(yard.key("metrics"), "jobs_finished|done|completed") or 0)

    async def are_gone() -> bool:
        # `expired` lists the jobs whose blobs a worker has yet to remove.
        return not await yard.redis.exists(yard.key("index", "any", "all"), yard.key("expired"))

    async def submit(number: int) -> None:
        (await http.post("/v1/jobs", json={"script": "true"})).raise_for_status()

    before, http = await done(), yard.http()
    await for_each(count, submit, at_once=4)
    await http.aclose()
    await until(are_gone, 1800)
    assert await done() - before == count, "Some jobs failed."
    await asyncio.sleep(0.5)


async def measure(site: Site) -> None:
    count, table = site.size(20_000, 20), site.table
    settings = {"limits": {"queued_per_owner": 10**5}, "retention": {"job_seconds": site.size(2, 0.1)}}
    async with site.deployment(instances={"local": sandboxes(50)}, **settings) as yard:
        api, worker = await asyncio.gather(yard.start_api(), start_hollow_worker(yard))
        pids = {"the API": api.popen.pid, "the worker": worker.popen.pid}
        await _run_until_expired(yard, site.size(500, 5))
        before, began = _holdings(site, pids), time.monotonic()
        await _run_until_expired(yard, count)
        after = _holdings(site, pids)
    table.row(f"{count:,} jobs, and their expiry", f"{time.monotonic() - began:.0f} s")
    table.row("Redis's keys", f"{before.keys} to {after.keys}", "no rise", after.keys <= before.keys)
    shown, rise = f"{before.redis_mb:.2f} to {after.redis_mb:.2f} MB", after.redis_mb - before.redis_mb
    table.row("Redis's memory", shown, f"within {SLACK_MB} MB", rise <= SLACK_MB)
    for name in pids:
        had, has = before.files[name], after.files[name]
        table.row(f"{name}'s open files", f"{had} to {has}", "no rise", has <= had)
        table.row(f"{name}'s memory", f"{before.process_mb[name]:.0f} to {after.process_mb[name]:.0f} MB")
