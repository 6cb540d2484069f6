"""Searches among 100,000 finished jobs: how long each takes, and for how long it holds Redis at a time.

Each job has a task of 300 characters and a report of 700. Only the oldest passes the filter, so all are read.
A call's time is by Redis's own log of slow commands, which counts any time that the host gives to others.
"""

import statistics
import time

from guestyard.store.jobs import new_job_id
from guestyard.store.search import JobFilter
from guestyard.types.spec import JobSpec, Limits
from ops.bench.site import Site, open_without_workers
from ops.bench.table import duration, percentile
from tests.rig.deployment import Deployment

FILTERS = {
    "q": JobFilter(words=("needle",)),
    "label": JobFilter(labels=frozenset({"batch=first"})),
    "project": JobFilter(project="first"),
    "acceptance": JobFilter(acceptance="unaccepted"),
}


async def _finished_job(yard: Deployment, word: str, verdict: str) -> str:
    limits, task = Limits(seconds=60, steps=1), "Mend the parser, and test it. " * 10
    spec = JobSpec(kind="task", task=task, image="ubuntu", limits=limits, confirm="required")
    spec.labels, spec.project = {"batch": word}, word
    job = await yard.store.jobs.cancel((await yard.store.jobs.submit("ann", spec)).id)
    report = "It was a missing comma, as it is. " * 20 + ("A needle." if word == "first" else "")
    fields = {"report": report, "judgement": f'{{"acceptance":"{verdict}"}}'}
    await yard.redis.hset(yard.key("job", job.id), mapping=fields)
    return job.id


def _copy(site: Site, yard: Deployment, job_id: str, count: int) -> None:
    redis = site.redis.client
    job, spec = (redis.hgetall(yard.key(name, job_id)) for name in ("job", "spec"))
    first = redis.hincrby(yard.key("meta"), "sequence", count) - count + 1
    with redis.pipeline(transaction=False) as pipe:
        for number in range(first, first + count):
            copy = new_job_id()
            pipe.hset(yard.key("job", copy), mapping=job)
            pipe.hset(yard.key("job", copy), mapping={"id": copy, "number": number})
            pipe.hset(yard.key("spec", copy), mapping=spec)
            pipe.zadd(yard.key("index", "any", "all"), {copy: number})
            if number % 1000 == 0:
                pipe.execute()
        pipe.execute()


async def measure(site: Site) -> None:
    redis, table = site.redis.client, site.table
    async with site.deployment() as yard:
        await open_without_workers(yard)
        oldest = await _finished_job(yard, "first", "unaccepted")
        _copy(site, yard, await _finished_job(yard, "later", "accepted"), site.size(100_000, 300) - 2)
        before = redis.config_get("slowlog-*")
        # The commands inside a script are faster than this, and stay out of the log.
        redis.config_set("slowlog-log-slower-than", 50, "slowlog-max-len", 100_000)
        for name, matching in (FILTERS | {"id_prefix": JobFilter(id_prefix=oldest[:12])}).items():
            redis.slowlog_reset()
            began, found, cursor = time.perf_counter(), [], None
            while not found:
                page = await yard.store.jobs.page(matching=matching, before=cursor)
                assert page.jobs or page.next, "The search missed the job."
                found, cursor = [job.id for job in page.jobs], page.next and int(page.next)
            table.row(f"{name}: the whole search", duration(time.perf_counter() - began))
            assert found == [oldest]
            logged = redis.slowlog_get(100_000)
            calls = [each["duration"] / 1000 for each in logged if "EVALSHA" in str(each["command"])] or [0]
            most = percentile(calls, 0.99)
            shown = f"{statistics.median(calls):.1f}, {most:.1f}, {max(calls):.1f} ms"
            table.row(f"{name}: a call's median, 99th percentile, worst", shown, "99% under 5 ms", most < 5)
        redis.config_set(*(part for pair in before.items() for part in pair))
