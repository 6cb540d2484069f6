"""A Redis at its `maxmemory` takes no new work, and everything else goes on."""

import pytest

from guestyard.store.backend import connect
from tests.core.store.conftest import StoreDriver
from tests.rig.basics import processes_with, unique_sleep


def fill(server):
    server.client.config_set("maxmemory", 1)


def make_room(server):
    server.client.config_set("maxmemory", 0)


@pytest.fixture
async def driver(own_redis):
    async with connect(own_redis.url) as redis:
        yield StoreDriver(redis)


async def test_a_job_can_be_read_and_cancelled_and_its_work_is_saved(deploy, own_redis):
    yard, (sleep, marker) = await deploy(own_redis.url).serve(), unique_sleep()
    job = await yard.client().submit(script=f"echo kept > a.txt; echo ready; {sleep}")
    await yard.prints(job, "ready")
    fill(own_redis)

    assert (await yard.client().get(job.id)).state == "running"
    await yard.client().cancel(job.id)
    assert (await yard.final(job)).state == "cancelled"

    await yard.settles()
    assert processes_with(marker) == []
    http, base = yard.http(), f"/v1/jobs/{job.id}"
    paths = ["/v1/jobs", "/v1/pool", base, *(f"{base}/{part}" for part in ("transcript", "files", "events"))]
    assert {path: (await http.get(path)).status_code for path in paths} == dict.fromkeys(paths, 200)
    assert (await http.get(f"{base}/files/a.txt")).text == "kept\n"
    assert '"cancelled"' in (await http.get(f"{base}/events")).text
    assert (await http.post("/v1/jobs", json={"script": "true"})).status_code == 503


@pytest.mark.slow
async def test_the_api_and_a_worker_start_and_run_jobs_once_there_is_room(deploy, own_redis):
    fill(own_redis)
    yard = await deploy(own_redis.url).serve()
    assert len((await yard.client("admin").pool()).workers) == 1

    make_room(own_redis)
    assert (await yard.run(script="echo room")).report == "room"


async def test_a_job_is_read_when_nobody_has_swept_for_long(driver, own_redis):
    await driver.configure()
    job, _ = await driver.submit(), await driver.begin()
    own_redis.client.hset(driver.store.backend.key("meta"), "swept_at", 1)
    fill(own_redis)

    assert [(await driver.jobs.get(job.id)).id, (await driver.jobs.page()).jobs[0].id] == [job.id] * 2


async def test_jobs_spend_no_time_meet_no_deadline_and_get_no_guest(driver, own_redis):
    await driver.configure(limits={"guests": 1})
    await driver.submit()
    await driver.begin()
    queued = await driver.submit()
    unconfirmed, key = await driver.submit(confirm="required"), driver.store.backend.key
    await driver.store.sweep()
    own_redis.client.zadd(key("timers"), {f"state:{unconfirmed.id}": 0})
    fill(own_redis)
    await driver.configure(limits={"guests": 2}, surveyed=False)

    def clocks():
        """Redis's time at the last sweep, and the time by which jobs run."""
        swept_at, away = (
            int(own_redis.client.hget(key("meta"), name) or 0) for name in ("swept_at", "away_ms")
        )
        return swept_at, swept_at - away

    async def has_swept():
        return clocks()[0] > swept_at

    swept_at, job_time = clocks()
    await driver.sweep_until(has_swept)
    assert clocks()[1] == job_time
    assert [await driver.state(job) for job in (unconfirmed, queued)] == ["confirming", "queued"]

    make_room(own_redis)
    await driver.sweep_to(queued, "starting")
