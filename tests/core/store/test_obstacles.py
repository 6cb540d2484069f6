"""A job's status, obstacle and report name what is really in its way."""

import pytest

from tests.rig.deployment import sandboxes

NO_WORKER = ("no_worker", "instance")
FULL = ("workers_full", "turn")
UNCONFIRMED = "The cancel was not confirmed: when the job ended, its guest was not known to be off."


async def told(bench, job):
    job = await bench.jobs.get(job.id)
    return job.status, job.obstacle, job.waiting_for


async def fall_silent(bench, job):
    """As if the job's worker, w1, had died long ago."""
    await bench.redis.zadd(bench.store.backend.key("workers"), {"w1": 1})
    await bench.redis.hset(bench.store.backend.key("job", job.id), "renewed_at", 1)


async def reach_deadline(bench, job):
    await bench.redis.zadd(bench.store.backend.key("timers"), {f"state:{job.id}": 1})


async def test_with_no_worker_no_job_claims_to_start_or_blames_a_cap(bench):
    await bench.configure(instances={"a": sandboxes(1)})
    first, second = await bench.submit(), await bench.submit()
    assert await told(bench, first) == ("Waiting for a worker: none is running", *NO_WORKER)
    assert await told(bench, second) == ("Queued, waiting for a worker: none is running", *NO_WORKER)

    await bench.heartbeat()
    assert await told(bench, first) == ("Starting the guest", None, None)
    assert await told(bench, second) == ("Queued, waiting for a free guest", "instance_cap", "instance_cap")


async def test_full_workers_are_named_by_the_jobs_that_they_hold_up(bench):
    await bench.configure(instances={"a": sandboxes(2)})
    await bench.heartbeat(max_jobs=1)
    running, placed, queued = [await bench.submit() for _ in range(3)]
    await bench.begin()
    assert await told(bench, running) == ("Working", None, None)
    assert await told(bench, placed) == ("Waiting for a worker: all of them are full", *FULL)
    assert await told(bench, queued) == ("Queued, waiting for a worker: all of them are full", *FULL)

    await bench.heartbeat("w2", max_jobs=1)
    assert [(await told(bench, job))[1] for job in (placed, queued)] == [None, "instance_cap"]


async def test_a_job_whose_worker_died_stops_repeating_its_last_status(bench):
    await bench.configure()
    await bench.heartbeat()
    job = await bench.submit()
    await (await bench.begin()).record(status="Running: make")
    assert await told(bench, job) == ("Running: make", None, None)

    await fall_silent(bench, job)
    assert await told(bench, job) == ("Waiting for a worker: none is running", *NO_WORKER)
    await bench.heartbeat("w2")
    assert (await told(bench, job))[1:] == ("take_over", "turn")


async def test_a_deadline_that_passes_with_no_worker_says_so(bench):
    await bench.configure()
    job, intake = await bench.submit(), bench.store.intake("w1")
    await intake.begin(*await intake.read(1, 1))
    await fall_silent(bench, job)
    await reach_deadline(bench, job)
    await bench.sweep_to(job, "stopping")
    assert await told(bench, job) == ("Stopping, waiting for a worker: none is running", *NO_WORKER)

    await bench.upkeep()
    report = (await bench.jobs.get(job.id)).report
    assert report.endswith("It had lost its worker, and no other had taken it over.")


async def test_an_instance_is_named_as_drained_or_down_and_never_by_its_problem(bench):
    await bench.configure(surveyed=False)
    await bench.heartbeat()
    job = await bench.submit()
    assert (await told(bench, job))[1:] == ("instance", "instance")

    await bench.survey("local", problem="https://pve.internal does not answer.")
    assert (await told(bench, job))[1:] == ("instance_down", "instance")
    assert "pve.internal" not in (await bench.jobs.get(job.id)).model_dump_json()

    await bench.store.backend.run("lever", lever="drain", instance="local")
    await bench.survey("local", strangers=0)
    drained = "Queued, waiting for an admin to resume a drained instance"
    assert await told(bench, job) == (drained, "drained", "instance")
    assert (await bench.submit(image="removed")).obstacle == "no_image"


@pytest.mark.parametrize("how", ["deadline", "released"])
async def test_a_cancel_that_is_not_confirmed_says_so(bench, how):
    await bench.configure()
    job = await bench.submit()
    guest = (await bench.begin()).guest
    await bench.jobs.cancel(job.id)
    if how == "deadline":
        await reach_deadline(bench, job)
    else:
        await bench.store.backend.run("lever", lever="release", guest=guest.id)

    job = await bench.sweep_to(job, "cancelled")
    assert job.report == f"{UNCONFIRMED} Its commands may have kept running."
    assert job.status == "Cancelled, but the guest is not confirmed off"
    assert (await bench.jobs.events(job.id, 0)).events[-1]["report"] == job.report


async def test_a_confirmed_cancel_has_no_doubt(bench):
    await bench.configure()
    job = await bench.submit()
    await bench.jobs.cancel(job.id)
    await bench.upkeep()

    job = await bench.jobs.get(job.id)
    assert (job.status, job.report, job.obstacle) == ("Cancelled", "The job was cancelled.", None)
