"""The owner's calls in the store, with the test in the worker's place."""

import pytest

from guestyard.store.calls import StoredRequest
from guestyard.types.errors import QueueFullError
from guestyard.types.spec import JobSpec, Limits
from tests.core.store.test_needs import Worker

MANUAL = JobSpec(kind="manual", manual=True, image="ubuntu", limits=Limits(seconds=99, steps=1))


async def test_a_worker_of_a_version_without_manual_jobs_leaves_them_alone(driver):
    await driver.configure()
    old = Worker(driver, "old")
    words = old.store.backend.abilities.split()
    old.store.backend.abilities = " ".join(word for word in words if "manual" not in word)
    await old.arrive()
    manual, other = await driver.jobs.submit("ann", MANUAL), await driver.submit()

    assert manual.obstacle == "no_able_worker"
    assert [attempt.job.id for attempt in await old.take()] == [other.id]
    new = await Worker(driver, "new").arrive()
    await driver.sweep_to(manual, "starting")
    assert (await old.take(), [attempt.job.id for attempt in await new.take()]) == ([], [manual.id])


@pytest.mark.parametrize(("is_ready", "status"), [(False, "cancelled"), (True, "interrupted")])
async def test_a_lost_guest_answers_each_call_and_says_whether_it_may_have_run(driver, is_ready, status):
    await driver.configure()
    job, calls = await driver.jobs.submit("ann", MANUAL), driver.store.calls
    attempt = await driver.begin()
    if is_ready:
        await calls.open_manual_job(attempt)
    await calls.submit(job.id, "a", StoredRequest(by="ann", text="{}"), fingerprint="f", size=2)
    # The nudge that had the call itself was lost.
    attempt.call_nudges.put_nowait("")
    assert [call.id for call in await calls.next_calls(attempt, [], [])] == ["a"] * is_ready

    await attempt.guest_lost("It is off.")
    answer = await calls.look(job.id, "a")
    assert (answer.status, answer.problem, "Nothing ran" in answer.output) == (
        status,
        "job_ended",
        not is_ready,
    )


async def test_commands_that_wait_for_input_leave_room_for_it(driver):
    await driver.configure()
    job, request = await driver.jobs.submit("ann", MANUAL), StoredRequest(by="ann", text="{}")

    async def submit(call_id, **how):
        return await driver.store.calls.submit(job.id, call_id, request, fingerprint="f", size=2**19, **how)

    for number in range(64):
        await submit(f"command{number}")
    with pytest.raises(QueueFullError):
        await submit("one more")
    for number in range(16):
        assert await submit(f"input{number}", is_input=True) == (None, True)
    with pytest.raises(QueueFullError):
        await submit("more input", is_input=True)
