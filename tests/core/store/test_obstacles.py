"""A job's status, obstacle and report name what is really in its way."""

import pytest

from tests.rig.deployment import sandboxes

NO_WORKER = ("no_worker", "instance")
FULL = ("workers_full", "turn")
UNCONFIRMED = "The cancel was not confirmed: when the job ended, its guest was not known to be off."


async def told(driver, job):
    job = await driver.jobs.get(job.id)
    return job.status, job.obstacle, job.waiting_for


async def fall_silent(driver, job):
    """As if the job's worker, w1, had died long ago."""
    await driver.redis.zadd(driver.store.backend.key("workers"), {"w1": 1})
    await driver.redis.hset(driver.store.backend.key("job", job.id), "renewed_at", 1)


async def reach_deadline(driver, job):
    await driver.redis.zadd(driver.store.backend.key("timers"), {f"state:{job.id}": 1})


async def test_with_no_worker_no_job_claims_to_start_or_blames_a_cap(driver):
    await driver.configure(instances={"a": sandboxes(1)})
    first, second = await driver.submit(), await driver.submit()
    assert await told(driver, first) == ("Waiting for a worker: none is running", *NO_WORKER)
    assert await told(driver, second) == ("Queued, waiting for a worker: none is running", *NO_WORKER)

    await driver.heartbeat()
    assert await told(driver, first) == ("Starting the guest", None, None)
    assert await told(driver, second) == ("Queued, waiting for a free guest", "instance_cap", "instance_cap")


async def test_full_workers_are_named_by_the_jobs_that_they_hold_up(driver):
    await driver.configure(instances={"a": sandboxes(2)})
    await driver.heartbeat(max_jobs=1)
    running, placed, queued = [await driver.submit() for _ in range(3)]
    await driver.begin()
    assert await told(driver, running) == ("Working", None, None)
    assert await told(driver, placed) == ("Waiting for a worker: all of them are full", *FULL)
    assert await told(driver, queued) == ("Queued, waiting for a worker: all of them are full", *FULL)

    await driver.heartbeat("w2", max_jobs=1)
    assert [(await told(driver, job))[1] for job in (placed, queued)] == [None, "instance_cap"]


async def test_a_job_whose_worker_died_stops_repeating_its_last_status(driver):
    await driver.configure()
    await driver.heartbeat()
    job = await driver.submit()
    await (await driver.begin()).record(status="Running: make")
    assert await told(driver, job) == ("Running: make", None, None)

    await fall_silent(driver, job)
    assert await told(driver, job) == ("Waiting for a worker: none is running", *NO_WORKER)
    await driver.heartbeat("w2")
    assert (await told(driver, job))[1:] == ("take_over", "turn")


async def test_a_deadline_that_passes_with_no_worker_says_so(driver):
    await driver.configure()
    job, intake = await driver.submit(), driver.store.intake("w1")
    await intake.begin(*await intake.read(1, 1))
    await fall_silent(driver, job)
    await reach_deadline(driver, job)
    await driver.sweep_to(job, "stopping")
    assert await told(driver, job) == ("Stopping, waiting for a worker: none is running", *NO_WORKER)

    await driver.upkeep()
    report = (await driver.jobs.get(job.id)).report
    assert report.endswith("It had lost its worker, and no other had taken it over.")


async def test_an_instance_is_named_as_drained_or_down_and_never_by_its_problem(driver):
    await driver.configure(surveyed=False)
    await driver.heartbeat()
    job = await driver.submit()
    assert (await told(driver, job))[1:] == ("instance", "instance")

    await driver.survey("local", problem="https://pve.internal does not answer.")
    assert (await told(driver, job))[1:] == ("instance_down", "instance")
    assert "pve.internal" not in (await driver.jobs.get(job.id)).model_dump_json()

    await driver.store.backend.run("lever", lever="drain", instance="local")
    await driver.survey("local", strangers=0)
    drained = "Queued, waiting for an admin to resume a drained instance"
    assert await told(driver, job) == (drained, "drained", "instance")
    assert (await driver.submit(image="removed")).obstacle == "no_image"


@pytest.mark.parametrize("how", ["deadline", "released"])
async def test_a_cancel_that_is_not_confirmed_says_so(driver, how):
    await driver.configure()
    job = await driver.submit()
    guest = (await driver.begin()).guest
    await driver.jobs.cancel(job.id)
    if how == "deadline":
        await reach_deadline(driver, job)
    else:
        await driver.store.backend.run("lever", lever="free_slot", guest=guest.id)

    job = await driver.sweep_to(job, "cancelled")
    assert job.report == f"{UNCONFIRMED} Its commands may have kept running."
    assert job.status == "Cancelled, but the guest is not confirmed off"
    assert (await driver.jobs.events(job.id, 0)).events[-1]["report"] == job.report


async def test_a_confirmed_cancel_has_no_doubt(driver):
    await driver.configure()
    job = await driver.submit()
    await driver.jobs.cancel(job.id)
    await driver.upkeep()

    job = await driver.jobs.get(job.id)
    assert (job.status, job.report, job.obstacle) == ("Cancelled", "The job was cancelled.", None)
