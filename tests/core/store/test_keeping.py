"""Kept jobs, and visits to a job that waits: each way in which they race with the rest."""

from contextlib import nullcontext

import pytest

from guestyard.types.errors import ConflictError, LeaseLostError
from guestyard.types.jobs import JudgedResult, Message, Outcome, Question, Usage
from guestyard.types.transcript import Reply

ASK = Question(id="q", kind="ask", text="Which?")
KEPT = Question(id="k", kind="kept", text="Kept.")
DONE = Outcome(state="done", reason="completed", report="Did it.", judgement=JudgedResult(result=7))
FAILED = Outcome(state="failed", reason="script_failed", report="No.", exit_code=3)


async def working(driver, **fields):
    await driver.configure(limits={"keep_seconds": 50}, worker={"lease_seconds": 1000})
    job = await driver.submit(**fields)
    return job, await driver.begin()


async def kept(driver, outcome=DONE, **fields):
    job, attempt = await working(driver, keep="always", **fields)
    await attempt.ask(KEPT, kept=outcome)
    return job


async def parked(driver):
    job, attempt = await working(driver)
    await attempt.ask(ASK)
    await driver.upkeep()
    return job


async def next_attempt(driver):
    intake = driver.store.intake("w1")
    (delivery,) = await intake.read(5, 1)
    return await intake.begin(delivery)


async def visited(driver, job):
    await driver.store.steering.visit(job.id)
    return await next_attempt(driver)


async def standing(driver, job):
    """Its state, its guest's, and how many workers it needs."""
    seen = await driver.jobs.get(job.id)
    return seen.state, seen.guest.state, await driver.redis.xlen(driver.store.backend.key("ready"))


async def reach_deadline(driver, job):
    key = driver.store.backend.key
    assert await driver.redis.zadd(key("timers"), {f"state:{job.id}": 0}, xx=True, ch=True)
    await driver.redis.hdel(key("meta"), "swept_at")
    await driver.store.sweep()


async def lose_worker(driver):
    ready = driver.store.backend.key("ready")
    (entry,) = await driver.redis.xpending_range(ready, "workers", "-", "+", 1)
    await driver.redis.xclaim(ready, "workers", entry["consumer"], 0, [entry["message_id"]], idle=10**7)
    intake, delivery = await driver.take_over("w2")
    return await intake.begin(delivery)


async def ended(driver, job):
    await driver.upkeep()
    seen = await driver.jobs.get(job.id)
    assert (seen.ends_as, seen.question) == (None, None)
    return seen.state, seen.reason, seen.report, seen.exit_code


async def test_a_kept_job_has_its_report_and_holds_its_guest_and_its_project_but_no_worker(driver):
    job = await kept(driver, project="site")
    await driver.heartbeat()
    behind = await driver.submit(project="site")

    seen = await driver.jobs.get(job.id)
    assert (seen.ends_as, seen.report, seen.result, seen.has_ended) == ("done", "Did it.", 7, False)
    assert (round(seen.question.deadline - seen.question.asked_at), seen.question.on_silence) == (50, "end")
    assert await standing(driver, job) == ("waiting", "running", 0)
    assert await driver.upkeep() == []
    assert (behind.obstacle, behind.waiting_for) == ("kept_job", "project")
    with pytest.raises(ConflictError, match="is kept"):
        await driver.jobs.answer(job.id, "k", None, "Yes.")


@pytest.mark.parametrize("how", ["finish", "disuse", "cancel", "guest dies", "held too long"])
async def test_whatever_ends_a_kept_job_it_ends_as_it_would_have(driver, how):
    job, steering = await kept(driver, FAILED), driver.store.steering
    if how in ("finish", "disuse"):
        await (steering.finish(job.id) if how == "finish" else reach_deadline(driver, job))
        assert (await driver.jobs.get(job.id)).question is None
        for late in (steering.visit(job.id), steering.tell(job.id, Message(text="Wait."))):
            with pytest.raises(ConflictError, match="ending or over"):
                await late
        await (await next_attempt(driver)).end_keeping()
    elif how == "cancel":
        await driver.jobs.cancel(job.id)
    elif how == "guest dies":
        await driver.survey("local", dead=[(await driver.jobs.get(job.id)).guest.id])
    else:
        await steering.hold(job.id, "Why.")
        await reach_deadline(driver, job)

    (guest,) = (await driver.guests.records())[1]
    assert guest.wants_last_save == (how in ("cancel", "held too long"))
    assert await ended(driver, job) == ("failed", "script_failed", "No.", 3)
    assert ("guest was lost" in ((await driver.jobs.get(job.id)).files_note or "")) == (how == "guest dies")


async def test_a_job_that_is_asked_to_finish_as_it_reports_is_not_kept(driver):
    job, attempt = await working(driver, keep="always")
    await attempt.messages(0, "now")
    await driver.store.steering.finish(job.id)
    with pytest.raises(LeaseLostError):
        await attempt.ask(KEPT, kept=DONE, stay=True)
    assert await ended(driver, job) == ("done", "completed", "Did it.", None)


@pytest.mark.parametrize("stay", [False, True])
async def test_if_it_had_visitors_then_what_they_did_during_its_last_save_is_saved_too(driver, stay):
    job, attempt = await working(driver, keep="always")
    await attempt.messages(0, "now")
    await driver.store.steering.visit(job.id)
    await driver.store.steering.finish(job.id)
    with pytest.raises(LeaseLostError) if stay else nullcontext():
        await attempt.ask(KEPT, kept=DONE, stay=stay)

    saving = await next_attempt(driver)
    assert (saving.job.state, saving.job.ends_as, saving.job.question) == ("running", "done", None)
    await saving.end_keeping()
    assert await ended(driver, job) == ("done", "completed", "Did it.", None)


async def test_the_retry_of_a_message_to_a_kept_job_does_not_answer_its_next_question(driver):
    job = await kept(driver)
    await driver.store.steering.tell(job.id, Message(text="More."), "once")
    await (await next_attempt(driver)).ask(ASK)
    assert (await driver.jobs.answer(job.id, "q", None, "More.", "once")).question.id == "q"


async def test_a_message_sends_a_kept_job_back_to_work_with_its_limits_afresh(driver):
    job, attempt = await working(driver, keep="always")
    await attempt.record([Reply(text="Did it.", usage=Usage(total_tokens=40, cost=0.5))])
    await attempt.messages(0, "now")
    await attempt.ask(KEPT, kept=DONE)
    await driver.redis.hset(driver.store.backend.key("job", job.id), "ran_ms", 99_000)

    for _retry in range(2):
        told = await driver.store.steering.tell(job.id, Message(text="More."), "once")
    assert (told.state, told.report, told.result, told.ends_as) == ("running", None, None, None)
    again = await next_attempt(driver)
    assert (again.round, again.steps, again.usage, round(again.seconds_left())) == (1, 0, Usage(), 100)
    assert (again.job.steps, again.job.usage.total_tokens, again.guest.id) == (1, 40, attempt.guest.id)
    await driver.jobs.cancel(job.id)
    assert (await ended(driver, job))[:2] == ("cancelled", "user")


async def test_a_hold_shuts_visitors_out_and_a_release_keeps_the_job_again(driver):
    job, steering = await kept(driver), driver.store.steering
    hosting = await visited(driver, job)
    await steering.hold(job.id, "Why.")
    assert await standing(driver, job) == ("waiting", "paused", 0)
    with pytest.raises(LeaseLostError):
        await hosting.visits()
    for refused in (steering.visit(job.id), steering.finish(job.id)):
        with pytest.raises(ConflictError, match="operator holds"):
            await refused

    assert (await steering.end_hold(job.id)).is_kept
    resuming = await next_attempt(driver)
    assert resuming.guest.maybe_paused
    await resuming.end_visits(1)
    assert await standing(driver, job) == ("waiting", "running", 0)

    await steering.hold(job.id, "Why.")
    await steering.tell(job.id, Message(text="More."))
    assert await standing(driver, job) == ("waiting", "paused", 0)
    assert (await steering.end_hold(job.id)).state == "running"


async def test_use_puts_off_the_end_of_keeping_but_not_a_questions_deadline(driver):
    job = await kept(driver)
    timers, timer = driver.store.backend.key("timers"), f"state:{job.id}"
    hosting = await visited(driver, job)
    for use in (driver.store.steering.visit(job.id), hosting.note_use()):
        await driver.redis.zadd(timers, {timer: 0})
        await use
        assert (await driver.jobs.get(job.id)).question.deadline > job.created_at + 49

    asking = await driver.submit()
    await (await driver.begin()).ask(ASK)
    before = (await driver.jobs.get(asking.id)).question
    hosting = await visited(driver, asking)
    await hosting.note_use()
    assert (await driver.jobs.get(asking.id)).question == before
    await reach_deadline(driver, asking)
    assert (await ended(driver, asking))[:2] == ("failed", "unanswered")


async def test_a_parked_guest_is_awake_for_as_long_as_visitors_come(driver):
    job = await parked(driver)
    ran = (await driver.jobs.get(job.id)).seconds
    hosting = await visited(driver, job)
    await driver.store.steering.visit(job.id)
    await hosting.record()
    assert await standing(driver, job) == ("waiting", "running", 1)

    # It has not heard of the second visit.
    await hosting.end_visits(1)
    assert await standing(driver, job) == ("waiting", "running", 1)
    second = await next_attempt(driver)
    await second.end_visits((await second.visits()).count)
    assert await standing(driver, job) == ("waiting", "paused", 0)
    seen = await driver.jobs.get(job.id)
    assert (seen.question.id, seen.seconds, [guest.state for guest in await driver.upkeep()]) == (
        "q",
        ran,
        ["paused"],
    )


async def test_a_visit_that_comes_as_a_job_asks_keeps_the_guest_awake(driver):
    job, attempt = await working(driver)
    await driver.store.steering.visit(job.id)
    await attempt.ask(ASK, visits=0)
    assert await standing(driver, job) == ("waiting", "running", 1)


async def test_an_attempt_that_stays_for_visitors_goes_on_after_the_answer(driver):
    job, attempt = await working(driver)
    await attempt.ask(ASK, stay=True)
    await attempt.visits()
    assert (attempt.job.state, await standing(driver, job)) == ("waiting", ("waiting", "running", 1))

    await driver.jobs.answer(job.id, "q", None, "This.")
    # Its request comes again, as it does after a lost reply.
    attempt._stays -= 1
    await attempt.ask(ASK, stay=True)
    await attempt.visits()
    assert (attempt.job.state, attempt.answers, attempt.job.attempts) == ("running", {"q": "This."}, 1)
    assert await driver.redis.zscore(driver.store.backend.key("timers"), f"state:{job.id}")
    assert (await driver.finish(attempt)).state == "done"


async def test_an_answer_that_comes_as_the_last_visitor_leaves_gets_a_worker(driver):
    job = await parked(driver)
    hosting = await visited(driver, job)
    await driver.jobs.answer(job.id, "q", None, "This.")
    await hosting.end_visits(1)
    assert (await next_attempt(driver)).answers == {"q": "This."}


async def test_no_number_of_failed_visits_fails_a_waiting_job(driver):
    job = await parked(driver)
    for _ in range(6):
        await visited(driver, job)
        await (await lose_worker(driver)).crashed("Because.")
        assert await standing(driver, job) == ("waiting", "paused", 0)


async def test_a_job_that_is_not_confirmed_or_is_over_cannot_be_entered(driver):
    await driver.configure()
    job = await driver.submit(confirm="required")
    with pytest.raises(ConflictError, match="not confirmed"):
        await driver.store.steering.visit(job.id)
    await driver.jobs.cancel(job.id)
    with pytest.raises(ConflictError, match="ending or over"):
        await driver.store.steering.visit(job.id)
