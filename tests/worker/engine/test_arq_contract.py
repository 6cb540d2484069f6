"""What our workers rely on in arq. Read arq's worker again before moving its pin."""

import asyncio
import inspect
import json
from importlib.metadata import version

import pytest
from arq.worker import Worker

from guestyard.common.tasks import background
from guestyard.store.intake import Intake
from guestyard.types.spec import JobSpec, Limits
from guestyard_worker.engine import arq_worker
from guestyard_worker.engine.arq_worker import FollowUpWorker, StreamWorker
from tests.rig.basics import until
from tests.rig.receiver import WEBHOOK_SECRET


def test_arq_has_the_version_and_the_methods_that_we_override():
    def parameters(name):
        return list(inspect.signature(getattr(Worker, name)).parameters)[1:]

    assert version("arq") == "0.28.0"
    assert parameters("main") == []
    assert parameters("run_job") == ["job_id", "score"]
    assert parameters("finish_job")[0] == "job_id"


@pytest.fixture
async def yard(deploy, own_redis):
    ann = {"secret": "x" * 16, "webhook_url": "http://127.0.0.1/", "webhook_secret": WEBHOOK_SECRET}
    yard = deploy(own_redis.url, worker={"lease_seconds": 1}, keys={"ann": ann})
    await yard.store.configure()
    await yard.store.guests.surveyed((await yard.store.guests.records())[0], "local", strangers=0)
    return yard


async def submit(yard):
    return await yard.store.jobs.submit(
        "ann", JobSpec(kind="replay", image="ubuntu", limits=Limits(seconds=99, steps=1))
    )


def worker_for(yard, run, **options):
    return StreamWorker(
        yard.store.backend, yard.store.intake("w"), run, **{"max_jobs": 2, "backstop_seconds": 99, **options}
    )


async def test_arq_runs_each_delivery_up_to_max_jobs_and_keeps_no_key(yard):
    started, tasks, cancelled = [], [], []

    async def run(attempt):
        started.append(attempt)
        tasks.append(asyncio.current_task())
        try:
            await asyncio.Event().wait()
        finally:
            cancelled.append(attempt.job.id)

    jobs, worker = [await submit(yard) for _ in range(3)], worker_for(yard, run)
    async with background(worker.main()):
        await until(lambda: len(started) == 2)
        assert set(worker.job_tasks.values()) == set(tasks)
        assert await yard.redis.keys("arq:*") == []

        worker.abort(started[0].token)
        await until(lambda: len(started) == 3)
        assert cancelled == [started[0].job.id]
    assert {attempt.job.id for attempt in started} <= {job.id for job in jobs}
    assert (len(cancelled), worker.tasks) == (3, {})


@pytest.mark.parametrize("ending", ["error", "backstop"])
async def test_arq_never_ends_a_job_behind_the_store(yard, ending):
    runs = []

    async def run(attempt):
        runs.append(attempt.job.id)
        if ending == "error":
            raise RuntimeError("boom")
        await asyncio.Event().wait()

    job, worker = await submit(yard), worker_for(yard, run, backstop_seconds=0.05)
    async with background(worker.main()):
        await until(lambda: worker.jobs_failed == 2)

    assert runs[:2] == [job.id] * 2
    assert (await yard.store.jobs.get(job.id)).state == "starting"
    assert await yard.redis.xlen(yard.key("ready")) == 1


@pytest.mark.parametrize("wait", ["to begin", "for a turn", "for room in Redis"])
async def test_the_backstop_does_not_count_a_wait(yard, own_redis, monkeypatch, wait):
    backstop, begin, reached = 0.05, Intake.begin, []

    async def begin_late(*arguments):
        await asyncio.sleep(3 * backstop)
        return await begin(*arguments)

    async def run(attempt):
        if wait == "for a turn":
            await attempt.record(clock="stop")
            await asyncio.sleep(3 * backstop)
            await attempt.record(clock="run")
        elif wait == "for room in Redis":
            own_redis.client.config_set("maxmemory", 1)
            asyncio.get_running_loop().call_later(3 * backstop, own_redis.client.config_set, "maxmemory", 0)
            await attempt.record()
        reached.append(attempt.job.attempts)
        await asyncio.Event().wait()

    if wait == "to begin":
        monkeypatch.setattr(Intake, "begin", begin_late)
    await submit(yard)
    worker = worker_for(yard, run, max_jobs=1, backstop_seconds=backstop)
    async with background(worker.main()):
        await until(lambda: worker.jobs_failed)

    assert reached[:1] == [1]


async def test_a_worker_takes_new_jobs_when_every_claim_outlasts_the_pause_between_claims(yard, monkeypatch):
    claim, started = Intake.claim, []

    async def claim_slowly(*arguments):
        await asyncio.sleep(2 * arq_worker.BLOCK_SECONDS)
        return await claim(*arguments)

    async def run(attempt):
        started.append(attempt.job.id)

    monkeypatch.setattr(arq_worker, "BLOCK_SECONDS", 0.05)
    monkeypatch.setattr(Intake, "claim", claim_slowly)
    job = await submit(yard)
    async with background(worker_for(yard, run).main()):
        assert (await until(lambda: started))[0] == job.id


@pytest.mark.parametrize("ending", ["error", "backstop"])
async def test_arq_runs_follow_ups_from_json_and_drops_none_behind_the_store(yard, ending):
    runs, payloads = [], []

    async def run(follow_up):
        runs.append(follow_up)
        if follow_up.tries > 1:
            await yard.store.follow_ups.end(follow_up, "done")
        elif ending == "error":
            raise RuntimeError("boom")
        else:
            await asyncio.Event().wait()

    def note_payload(data):
        payloads.append(json.loads(data))
        return deserialize(data)

    job = await submit(yard)
    await yard.store.jobs.cancel(job.id)
    (guest,) = await yard.store.guests.take_upkeep("keeper", 1, [])
    await yard.store.guests.report(guest.id, "keeper", "gone")
    worker = FollowUpWorker(yard.store.backend, run, per_lane=1, poll_seconds=0.05, backstop_seconds=0.3)
    deserialize, worker.job_deserializer = worker.job_deserializer, note_payload
    async with background(worker.main(), yard.store.keep_sweeping()):
        await until(lambda: len(runs) == 2 and not worker.tasks)

    assert [payload["k"] for payload in payloads] == [each.model_dump() for each in runs]
    assert [(each.job, each.tries) for each in runs] == [(job.id, 1), (job.id, 2)]
    assert await yard.redis.keys("arq:*") == await yard.redis.keys("*follow-up*") == []
