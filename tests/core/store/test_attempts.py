import asyncio

import pytest

from guestyard.store.intake import Delivery
from guestyard.types.errors import LeaseLostError, SetupError, StoreUnavailableError
from guestyard.types.jobs import Outcome, Question
from guestyard.types.transcript import Prompt, Reply
from tests.rig.basics import until
from tests.rig.deployment import sandboxes

SHORT_LEASE = {"lease_seconds": 1}


async def test_the_ready_stream_holds_exactly_the_jobs_that_need_a_worker(driver):
    await driver.configure(limits={"guests": 1})
    ready = driver.store.backend.key("ready")
    job, queued, _confirming = (
        await driver.submit(),
        await driver.submit(),
        await driver.submit(confirm="required"),
    )
    assert await driver.redis.xlen(ready) == 1
    attempt = await driver.begin()
    assert await driver.redis.xlen(ready) == 1

    await attempt.ask(Question(id="q", kind="ask", text="Which?"))
    assert await driver.redis.xlen(ready) == 0
    await driver.jobs.answer(job.id, "q", None, "That one.")
    assert await driver.redis.xlen(ready) == 1
    attempt = await driver.begin()
    assert attempt.answers == {"q": "That one."}

    await driver.finish(attempt)
    assert [fields["job"] for _, fields in await driver.redis.xrange(ready)] == [queued.id]
    await driver.jobs.cancel(queued.id)
    assert await driver.redis.xlen(ready) == 0


async def test_after_a_take_over_the_old_token_changes_nothing(driver):
    await driver.configure(worker=SHORT_LEASE)
    job = await driver.submit()
    stale = await driver.begin("old")
    intake, delivery = await driver.take_over("new")

    for write in (
        lambda: stale.record([Prompt(role="user", text="late")]),
        lambda: stale.finish(Outcome.failed("crashed", "late")),
        lambda: stale.ask(Question(id="q", kind="ask", text="late")),
        lambda: stale.guest_lost("late"),
        lambda: driver.guests.intend(stale.guest.id, stale.token, "late"),
    ):
        with pytest.raises(LeaseLostError):
            await write()
    assert await driver.store.intake("old").renew([stale], 1) == [stale.token]
    await driver.store.intake("old").leave()

    fresh = await intake.begin(delivery)
    assert (fresh.guest.id, fresh.job.attempts, fresh.job.state) == (stale.guest.id, 2, "running")
    assert (await driver.jobs.transcript(job.id)).entries == []


async def test_silence_alone_does_not_cost_the_token_and_renewal_prevents_a_claim(driver):
    await driver.configure(worker=SHORT_LEASE)
    await driver.submit()
    attempt, ready = await driver.begin("w1"), driver.store.backend.key("ready")

    async def is_overdue():
        return (await driver.redis.xpending_range(ready, "workers", "-", "+", 1))[0][
            "time_since_delivered"
        ] > 1000

    await driver.sweep_until(is_overdue)
    await attempt.record(status="Still here")
    assert await driver.store.intake("w1").renew([attempt], 1) == []
    assert await driver.store.intake("w2").claim(5) == []


async def test_a_delivery_that_was_claimed_away_cannot_begin(driver):
    await driver.configure(worker=SHORT_LEASE)
    await driver.submit()
    await driver.begin("silent")
    slow, delivery = await driver.take_over("slow")
    await driver.take_over("quick")

    with pytest.raises(LeaseLostError):
        await slow.begin(delivery)


async def test_a_write_or_a_begin_whose_reply_was_lost_can_be_sent_again(driver, monkeypatch):
    await driver.configure()
    job, backend = await driver.submit(), driver.store.backend
    run = backend.run

    async def twice(script, **arguments):
        await run(script, **arguments)
        return await run(script, **arguments)

    await driver.redis.xreadgroup("workers", "w", {backend.key("ready"): ">"})
    ((entry, _),) = await driver.redis.xrange(backend.key("ready"))
    monkeypatch.setattr(backend, "run", twice)
    attempt = await driver.store.intake("w").begin(Delivery(entry))
    await attempt.record([Reply(text="once")], [("message", {"text": "once"})])

    job = await driver.jobs.get(job.id)
    assert (job.attempts, job.steps, len((await driver.jobs.transcript(job.id)).entries)) == (1, 1, 1)
    assert [event["type"] for event in (await driver.jobs.events(job.id, 0)).events].count("message") == 1


async def test_five_crashes_in_a_row_fail_a_job_but_a_step_resets_the_count(driver):
    await driver.configure()
    job = await driver.submit()
    for _ in range(4):
        await (await driver.begin()).crashed("boom")
    attempt = await driver.begin()
    await attempt.record([Reply(text="a step")])
    await attempt.crashed("boom")
    for _ in range(4):
        assert await driver.state(job) == "running"
        await (await driver.begin()).crashed("boom")

    await driver.upkeep()
    job = await driver.jobs.get(job.id)
    assert (job.state, job.reason) == ("failed", "crashed")
    assert (await driver.guests.status()).guests == []


async def test_a_take_over_counts_as_a_crash(driver):
    await driver.configure(worker=SHORT_LEASE)
    job = await driver.submit()
    for _ in range(4):
        await (await driver.begin()).crashed("boom")
    await driver.begin("doomed")
    await driver.take_over("next")
    await driver.upkeep()
    assert (await driver.jobs.get(job.id)).reason == "crashed"


async def test_drains_are_not_crashes_and_hand_over_without_waiting_for_the_lease(driver):
    await driver.configure()
    job = await driver.submit()
    for number in range(7):
        await driver.begin(f"w{number}")
        await driver.store.intake(f"w{number}").leave()

    assert (await driver.finish(await driver.begin())).state == "done"
    assert (await driver.jobs.get(job.id)).attempts == 8


async def test_after_an_outage_deadlines_and_take_overs_wait_one_lease(driver):
    await driver.configure(worker=SHORT_LEASE, confirm={"answer_seconds": 0.5})
    await driver.submit()
    await driver.begin("w1")
    unconfirmed = await driver.submit(confirm="required")
    await driver.store.sweep()

    # To the store, an outage is a time in which nobody sweeps.
    await asyncio.sleep(1.2)
    back = asyncio.get_running_loop().time()
    assert await driver.store.intake("w2").claim(5) == []
    await driver.sweep_to(unconfirmed, "cancelled")
    assert asyncio.get_running_loop().time() - back >= 0.99


async def test_a_guest_lost_before_the_start_is_replaced_and_one_lost_later_ends_the_job(driver):
    await driver.configure()
    job = await driver.submit()
    await driver.survey("local", dead=[job.guest.id])
    attempt = await driver.begin()
    assert attempt.guest.id != job.guest.id

    await driver.survey("local", dead=[attempt.guest.id])
    await driver.upkeep()
    assert (await driver.jobs.get(job.id)).reason == "guest_lost"
    assert (await driver.guests.status()).guests == []


async def test_a_pause_that_comes_after_the_answer_is_refused(driver):
    await driver.configure()
    job = await driver.submit()
    await (await driver.begin()).ask(Question(id="q", kind="ask", text="?"))
    (guest,) = await driver.guests.take_upkeep("late", 1, [])
    await driver.jobs.answer(job.id, "q", None, "yes")

    with pytest.raises(LeaseLostError):
        await driver.guests.report(guest.id, "late", "paused")
    assert (await driver.begin()).guest.maybe_paused


async def test_upkeep_goes_to_another_worker_when_its_keeper_falls_silent(driver):
    await driver.configure(worker=SHORT_LEASE)
    job = await driver.jobs.cancel((await driver.submit()).id)
    assert len(await driver.guests.take_upkeep("dead", 9, [])) == 1
    assert await driver.upkeep() == []

    await until(driver.upkeep)
    assert await driver.state(job) == "cancelled"


async def test_a_dead_worker_is_forgotten(driver):
    await driver.configure(worker=SHORT_LEASE)
    intake = driver.store.intake("dead")
    await intake.renew([], 3)
    assert [(worker.name, worker.max_jobs) for worker in (await driver.guests.status()).workers] == [
        ("dead", 3)
    ]

    async def is_forgotten():
        return not {"workers", "worker-load"} & await driver.keys()

    await driver.sweep_until(is_forgotten)


async def test_local_guests_bind_a_deployment_to_one_host(driver):
    await driver.configure()
    await driver.store.configure("host-1")
    await driver.submit()

    with pytest.raises(SetupError, match="--forget-host"):
        await driver.store.configure("host-2")
    await driver.store.configure("host-2", forget_host=True)


async def test_a_limit_across_workers_holds_and_a_count_never_repeats(driver):
    await driver.configure()
    shared, inside, most = driver.store.coordination, set(), []

    async def work():
        async with shared.turn("storage", 2):
            inside.add(number := await shared.count("ids"))
            await asyncio.sleep(0.1)
            most.append(len(inside))
            inside.remove(number)
        return number

    assert sorted(await asyncio.gather(*(work() for _ in range(6)))) == [1, 2, 3, 4, 5, 6]
    assert max(most) == 2


async def test_dead_warm_guests_are_not_held_against_the_job(driver):
    await driver.configure(instances={"local": sandboxes(7, ubuntu={"warm": 7})})
    await driver.upkeep()
    job = await driver.submit()
    for _ in range(6):
        await driver.survey("local", dead=[(await driver.jobs.get(job.id)).guest.id])
    assert await driver.state(job) == "starting"


async def test_an_outage_costs_a_running_job_no_time(driver):
    await driver.configure(worker=SHORT_LEASE)
    await driver.submit(seconds=100)
    attempt = await driver.begin()
    await driver.store.sweep()
    before = attempt.seconds_left()
    await asyncio.sleep(1.2)

    await attempt.record()
    assert attempt.seconds_left() > before - 0.6


async def test_an_instance_that_goes_down_under_a_job_keeps_its_address_out_of_the_job(driver):
    await driver.configure()
    job = await driver.submit()
    for _ in range(5):
        await (await driver.begin()).instance_down("Proxmox at https://pve.internal:8006 does not answer.")
    await driver.upkeep()

    job = await driver.jobs.get(job.id)
    assert job.report == "5 attempts in a row ended without a step. The last: its instance was not available."
    assert "pve.internal" not in job.model_dump_json() + str(await driver.jobs.events(job.id, 0))


async def test_a_read_takes_hold_of_its_jobs_in_the_same_round_trip(driver):
    await driver.configure()
    jobs, intake = [await driver.submit() for _ in range(3)], driver.store.intake("w")
    deliveries = await intake.read(2, 1)

    assert [(await driver.jobs.get(job.id)).attempts for job in jobs] == [1, 1, 0]
    deliveries += await intake.read(2, 1)
    attempts = [await intake.begin(delivery) for delivery in deliveries]
    assert [attempt.job.id for attempt in attempts] == [job.id for job in jobs]
    assert len({attempt.token for attempt in attempts}) == 3
    assert await intake.renew(attempts, 3) == await intake.read(2, 0.001) == []


async def test_a_read_whose_reply_was_lost_is_made_up_for_by_the_next(driver, monkeypatch):
    await driver.configure()
    jobs, intake = [await driver.submit() for _ in range(3)], driver.store.intake("w")
    run_after = driver.store.backend.run_after

    async def lose_the_reply(*given, **named):
        await run_after(*given, **named)
        raise StoreUnavailableError("Cut off.")

    monkeypatch.setattr(driver.store.backend, "run_after", lose_the_reply)
    with pytest.raises(StoreUnavailableError):
        await intake.read(2, 1)
    monkeypatch.undo()

    found = [[(await intake.begin(each)).job for each in await intake.read(2, 1)] for _ in range(2)]
    assert [[job.id for job in each] for each in found] == [[jobs[0].id, jobs[1].id], [jobs[2].id]]
    assert {job.attempts for each in found for job in each} == {1}


async def test_a_worker_that_has_read_further_than_a_restored_redis_misses_no_job(driver):
    await driver.configure()
    intake, ready = driver.store.intake("w"), driver.store.backend.key("ready")
    await driver.redis.xadd(ready, {"job": "0" * 32}, id=f"{2**50}-0")
    assert await intake.read(1, 1) == []
    await driver.redis.delete(ready)
    await driver.store.backend.repair()

    for _ in range(2):
        job = await driver.submit()
        assert (await intake.begin(*await intake.read(1, 1))).job.id == job.id
