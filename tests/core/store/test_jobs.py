import asyncio
import json

import pytest

from guestyard.store.jobs import Once
from guestyard.types.errors import ConflictError, JobNotFoundError, LeaseLostError, QueueFullError, SetupError
from guestyard.types.jobs import Question
from tests.rig.basics import until


async def job_in(driver, state):
    await driver.configure(limits={"guests": 0 if state == "queued" else 1})
    job = await driver.submit(confirm="required" if state == "confirming" else "never")
    if state in ("running", "waiting"):
        attempt = await driver.begin()
    if state == "waiting":
        await attempt.ask(Question(id="q", kind="ask", text="?"))
    assert await driver.state(job) == state
    return job


@pytest.mark.parametrize("state", ["confirming", "queued", "starting", "running", "waiting"])
async def test_a_sweep_obeys_a_bare_cancel_key_and_the_job_is_final_only_once_its_guest_is_gone(
    driver, state
):
    job = await job_in(driver, state)
    await driver.redis.set(driver.store.backend.key("cancel", job.id), "anything")

    if job.guest:
        assert (await driver.sweep_to(job, "stopping")).reason is None
        await driver.upkeep()
    assert (await driver.sweep_to(job, "cancelled")).reason == "user"


async def test_no_call_is_recorded_once_the_cancel_key_is_set(driver):
    await driver.configure()
    job, attempt = await driver.submit(), await driver.begin()
    await driver.redis.set(driver.store.backend.key("cancel", job.id), "")

    with pytest.raises(LeaseLostError):
        await attempt.record(status="One more")


async def test_cancelling_a_finished_or_unknown_job_changes_nothing(driver):
    await driver.configure()
    job = await driver.submit()
    done = await driver.finish(await driver.begin())
    assert await driver.jobs.cancel(job.id) == done

    with pytest.raises(JobNotFoundError):
        await driver.jobs.cancel("0" * 32)
    assert not any(key.startswith("cancel") for key in await driver.keys())


async def test_an_unconfirmed_stop_frees_the_owner_and_the_project_but_not_the_slot(driver):
    await driver.configure(limits={"stop_seconds": 0.2, "guests_per_owner": 1, "guests": 2})
    stuck, following = await driver.submit(project="shop"), await driver.submit(project="shop")
    await driver.jobs.cancel(stuck.id)

    assert (await driver.sweep_to(stuck, "cancelled")).guest.state == "stop_pending"
    assert await driver.state(following) == "starting"
    await driver.heartbeat()
    assert (await driver.submit("bob")).waiting_for == "deployment_cap"
    await driver.upkeep()
    assert (await driver.jobs.get(stuck.id)).guest.state == "stopped"


async def test_the_start_limit_counts_from_when_a_worker_begins(driver):
    await driver.configure(limits={"start_seconds": 0.1}, confirm={"answer_seconds": 0.3})
    job = await driver.submit()
    await driver.sweep_to(await driver.submit(confirm="required"), "cancelled")
    assert await driver.state(job) == "starting"

    intake = driver.store.intake("w")
    await intake.begin(*await intake.read(1, 1))
    await driver.sweep_to(job, "stopping")
    await driver.upkeep()
    assert (await driver.jobs.get(job.id)).reason == "start_failed"


async def test_the_store_ends_a_job_that_passes_its_time_with_no_worker(driver):
    await driver.configure(worker={"lease_seconds": 1})
    job = await driver.submit(seconds=0.1)
    await driver.begin()
    await driver.sweep_to(job, "stopping")
    await driver.upkeep()
    assert (await driver.jobs.get(job.id)).reason == "time_limit"


async def test_time_spent_waiting_for_an_answer_and_then_for_a_worker_is_not_counted(driver):
    job = await job_in(driver, "waiting")
    before = (await driver.jobs.get(job.id)).seconds
    await asyncio.sleep(0.05)
    await driver.jobs.answer(job.id, "q", None, "yes")
    await asyncio.sleep(0.05)
    assert (await driver.jobs.get(job.id)).seconds == before


async def test_the_first_answer_wins(driver):
    await driver.configure()
    job = await driver.submit(confirm="required")
    answers = [
        driver.jobs.answer(job.id, job.question.id, decision, None) for decision in ("run", "cancel") * 3
    ]

    results = await asyncio.gather(*answers, return_exceptions=True)
    assert sum(isinstance(result, ConflictError) for result in results) == 5


async def test_an_idempotency_key_gives_one_job_for_each_owner_and_body(driver):
    await driver.configure()
    jobs = await asyncio.gather(*(driver.submit(once=Once("key", "body")) for _ in range(5)))
    assert len({job.id for job in jobs}) == 1
    assert (await driver.submit("bob", once=Once("key", "body"))).id != jobs[0].id
    with pytest.raises(ConflictError):
        await driver.submit(once=Once("key", "another body"))

    await driver.finish(await driver.begin())
    assert (await driver.submit(once=Once("key", "body"))).state == "done"


async def test_full_queues_refuse_and_unconfirmed_jobs_count(driver):
    await driver.configure(limits={"guests": 0, "queued_per_owner": 2, "queued": 3})
    await driver.submit()
    await driver.submit(confirm="required")
    with pytest.raises(QueueFullError, match="You already have 2"):
        await driver.submit()
    await driver.submit("bob")
    with pytest.raises(QueueFullError, match="full, at 3"):
        await driver.submit("cat")


async def test_pages_cover_each_job_once_newest_first(driver):
    await driver.configure(limits={"guests": 1})
    ids = [(await driver.submit("ann" if n % 3 else "bob")).id for n in range(9)]
    seen, cursor = [], None
    for _ in range(3):
        page = await driver.jobs.page(owner="ann", before=cursor and int(cursor), limit=2)
        seen, cursor = seen + [job.id for job in page.jobs], page.next

    assert (seen, cursor) == ([each for n, each in enumerate(ids) if n % 3][::-1], None)
    assert [job.id for job in (await driver.jobs.page(state="starting")).jobs] == ids[:1]


async def test_each_event_is_on_the_stream_and_on_pub_sub_with_its_text_intact(driver):
    await driver.configure()
    async with driver.redis.pubsub() as subscriber:
        await subscriber.psubscribe(driver.store.backend.key("events", "*"))
        await subscriber.get_message(timeout=5)
        job, text = await driver.submit(), 'é 🌍 \u2028 "%s" \\ / \x1b'
        attempt = await driver.begin()
        await attempt.record(events=[("message", {"text": text, "list": [], "big": 2**60})], status=text)
        await driver.finish(attempt)

        batch = await driver.jobs.events(job.id, 0)
        published = [await subscriber.get_message(timeout=5) for _ in batch.events]
    assert [json.loads(message["data"]) for message in published] == batch.events
    assert {message["channel"] for message in published} == {f"{driver.namespace}:events:{job.id}"}
    assert [event["id"] for event in batch.events] == [1, 2, 3, 4, 5, 6, 7]
    message, status = batch.events[3:5]
    assert (message["text"], message["list"], message["big"], status["text"]) == (text, [], 2**60, text)
    assert batch.complete
    assert (await driver.jobs.events(job.id, 5)).events == batch.events[5:]


async def test_a_caller_that_drops_starts_the_clock_and_one_that_returns_stops_it(driver):
    await driver.configure(tool={"abandon_seconds": 0.3}, limits={"guests": 0}, worker={"lease_seconds": 1})
    left, returned, replied, died, shared = [await driver.submit() for _ in range(5)]
    for job in (left, returned, replied, died, shared):
        await driver.jobs.caller(job.id, "first", "attached")
    await driver.jobs.caller(replied.id, "first", "replied")
    await driver.jobs.caller(returned.id, "first", "dropped")
    await driver.jobs.caller(returned.id, "second", "attached")
    for caller, change in (("second", "attached"), ("second", "dropped"), ("first", "attached")):
        await driver.jobs.caller(shared.id, caller, change)
    # The first caller of this one never speaks again, as when its API process was killed.
    await driver.jobs.caller(left.id, "second", "attached")
    await driver.jobs.caller(left.id, "second", "dropped")

    assert (await driver.sweep_to(left, "cancelled")).reason == "abandoned"
    assert [await driver.state(job) for job in (returned, replied, died, shared)] == ["queued"] * 4


async def test_finished_jobs_expire_and_leave_no_key(driver):
    await driver.configure(retention={"job_seconds": 1})
    before = await driver.keys()
    job = await driver.submit("gate/we:ird é", project="shop", chat="c", once=Once("k", "b"))
    await driver.jobs.caller(job.id, "caller", "attached")
    attempt = await driver.begin()
    await attempt.record(events=[("output", {"text": "x"})])
    await driver.jobs.cancel(job.id)
    await driver.upkeep()
    own = [key for key in await driver.keys() if job.id in key]
    assert len(own) == 4
    assert all([await driver.redis.pttl(f"{driver.namespace}:{key}") != -1 for key in own])

    lasting = before | {"metrics", "owners", "usage:gate/we:ird é"}

    async def is_clean():
        return await driver.keys() == lasting | {"expired"}

    await driver.sweep_until(is_clean)
    assert await driver.store.expired(await driver.store.expired([])) == []
    assert await driver.keys() == lasting
    with pytest.raises(JobNotFoundError):
        await driver.jobs.get(job.id)


async def test_data_of_a_newer_format_is_refused_untouched(driver):
    await driver.configure()
    meta = driver.store.backend.key("meta")
    assert await driver.redis.hget(meta, "format") == "2"
    await driver.redis.hset(meta, "format", "3")

    for action in (driver.submit, driver.store.configure, driver.store.sweep):
        with pytest.raises(SetupError, match="format 3"):
            await action()
    assert await driver.redis.hget(meta, "format") == "3"


async def test_rules_are_written_at_a_start_or_when_missing_and_never_on_a_timer(driver):
    await driver.configure(limits={"guests": 1})
    old_process = driver.store
    await driver.configure(limits={"guests": 2})
    await old_process.sweep()
    await old_process.backend.repair()
    before = await driver.guests.status()
    assert before.max_guests == 2

    await driver.redis.delete(*(f"{driver.namespace}:{key}" for key in await driver.keys()))
    await until(old_process.rules)
    after = await driver.guests.status()
    assert (after.max_guests, after.instances[0].healthy) == (1, False)
    assert after.deployment != before.deployment
