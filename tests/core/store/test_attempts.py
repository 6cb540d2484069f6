import asyncio

import pytest

from guestyard.types.errors import LeaseLostError, SetupError
from guestyard.types.jobs import Outcome, Question
from guestyard.types.transcript import Prompt, Reply
from tests.rig.basics import until
from tests.rig.deployment import sandboxes

SHORT_LEASE = {"lease_seconds": 1}


async def test_the_ready_stream_holds_exactly_the_jobs_that_need_a_worker(bench):
    await bench.configure(limits={"guests": 1})
    ready = bench.store.backend.key("ready")
    job, queued, _confirming = (
        await bench.submit(),
        await bench.submit(),
        await bench.submit(confirm="required"),
    )
    assert await bench.redis.xlen(ready) == 1
    attempt = await bench.begin()
    assert await bench.redis.xlen(ready) == 1

    await attempt.ask(Question(id="q", kind="ask", text="Which?"))
    assert await bench.redis.xlen(ready) == 0
    await bench.jobs.answer(job.id, "q", None, "That one.")
    assert await bench.redis.xlen(ready) == 1
    attempt = await bench.begin()
    assert attempt.answers == {"q": "That one."}

    await bench.finish(attempt)
    assert [fields["job"] for _, fields in await bench.redis.xrange(ready)] == [queued.id]
    await bench.jobs.cancel(queued.id)
    assert await bench.redis.xlen(ready) == 0


async def test_after_a_take_over_the_old_token_changes_nothing(bench):
    await bench.configure(worker=SHORT_LEASE)
    job = await bench.submit()
    stale = await bench.begin("old")
    intake, delivery = await bench.take_over("new")

    for write in (
        lambda: stale.record([Prompt(role="user", text="late")]),
        lambda: stale.finish(Outcome.failed("crashed", "late")),
        lambda: stale.ask(Question(id="q", kind="ask", text="late")),
        lambda: stale.guest_lost("late"),
        lambda: bench.guests.intend(stale.guest.id, stale.token, "late"),
    ):
        with pytest.raises(LeaseLostError):
            await write()
    assert await bench.store.intake("old").renew([stale], 1) == [stale.token]
    await bench.store.intake("old").leave()

    fresh = await intake.begin(delivery)
    assert (fresh.guest.id, fresh.job.attempts, fresh.job.state) == (stale.guest.id, 2, "running")
    assert (await bench.jobs.transcript(job.id)).entries == []


async def test_silence_alone_does_not_cost_the_token_and_renewal_prevents_a_claim(bench):
    await bench.configure(worker=SHORT_LEASE)
    await bench.submit()
    attempt, ready = await bench.begin("w1"), bench.store.backend.key("ready")

    async def is_overdue():
        return (await bench.redis.xpending_range(ready, "workers", "-", "+", 1))[0][
            "time_since_delivered"
        ] > 1000

    await bench.sweep_until(is_overdue)
    await attempt.record(status="Still here")
    assert await bench.store.intake("w1").renew([attempt], 1) == []
    assert await bench.store.intake("w2").claim(5) == []


async def test_a_delivery_that_was_claimed_away_cannot_begin(bench):
    await bench.configure(worker=SHORT_LEASE)
    await bench.submit()
    slow = bench.store.intake("slow")
    (delivery,) = await slow.read(1, 1)
    await bench.take_over("quick")

    with pytest.raises(LeaseLostError):
        await slow.begin(delivery)


async def test_a_write_or_a_begin_whose_reply_was_lost_can_be_sent_again(bench, monkeypatch):
    await bench.configure()
    job, backend = await bench.submit(), bench.store.backend
    run = backend.run

    async def twice(script, **arguments):
        await run(script, **arguments)
        return await run(script, **arguments)

    monkeypatch.setattr(backend, "run", twice)
    await (await bench.begin()).record([Reply(text="once")], [("message", {"text": "once"})])

    job = await bench.jobs.get(job.id)
    assert (job.attempts, job.steps, len((await bench.jobs.transcript(job.id)).entries)) == (1, 1, 1)
    assert [event["type"] for event in (await bench.jobs.events(job.id, 0)).events].count("message") == 1


async def test_five_crashes_in_a_row_fail_a_job_but_a_step_resets_the_count(bench):
    await bench.configure()
    job = await bench.submit()
    for _ in range(4):
        await (await bench.begin()).crashed("boom")
    attempt = await bench.begin()
    await attempt.record([Reply(text="a step")])
    await attempt.crashed("boom")
    for _ in range(4):
        assert await bench.state(job) == "running"
        await (await bench.begin()).crashed("boom")

    await bench.upkeep()
    job = await bench.jobs.get(job.id)
    assert (job.state, job.reason) == ("failed", "crashed")
    assert (await bench.guests.status()).guests == []


async def test_a_take_over_counts_as_a_crash(bench):
    await bench.configure(worker=SHORT_LEASE)
    job = await bench.submit()
    for _ in range(4):
        await (await bench.begin()).crashed("boom")
    await bench.begin("doomed")
    await bench.take_over("next")
    await bench.upkeep()
    assert (await bench.jobs.get(job.id)).reason == "crashed"


async def test_drains_are_not_crashes_and_hand_over_without_waiting_for_the_lease(bench):
    await bench.configure()
    job = await bench.submit()
    for number in range(7):
        await bench.begin(f"w{number}")
        await bench.store.intake(f"w{number}").leave()

    assert (await bench.finish(await bench.begin())).state == "done"
    assert (await bench.jobs.get(job.id)).attempts == 8


async def test_after_an_outage_deadlines_and_take_overs_wait_one_lease(bench):
    await bench.configure(worker=SHORT_LEASE, confirm={"answer_seconds": 0.5})
    await bench.submit()
    await bench.begin("w1")
    unconfirmed = await bench.submit(confirm="required")
    await bench.store.sweep()

    # To the store, an outage is a time in which nobody sweeps.
    await asyncio.sleep(1.2)
    back = asyncio.get_running_loop().time()
    assert await bench.store.intake("w2").claim(5) == []
    await bench.sweep_to(unconfirmed, "cancelled")
    assert asyncio.get_running_loop().time() - back >= 0.99


async def test_a_guest_lost_before_the_start_is_replaced_and_one_lost_later_ends_the_job(bench):
    await bench.configure()
    job = await bench.submit()
    await bench.survey("local", dead=[job.guest.id])
    attempt = await bench.begin()
    assert attempt.guest.id != job.guest.id

    await bench.survey("local", dead=[attempt.guest.id])
    await bench.upkeep()
    assert (await bench.jobs.get(job.id)).reason == "guest_lost"
    assert (await bench.guests.status()).guests == []


async def test_a_pause_that_comes_after_the_answer_is_refused(bench):
    await bench.configure()
    job = await bench.submit()
    await (await bench.begin()).ask(Question(id="q", kind="ask", text="?"))
    (guest,) = await bench.guests.take_chores("late", 1, [])
    await bench.jobs.answer(job.id, "q", None, "yes")

    with pytest.raises(LeaseLostError):
        await bench.guests.report(guest.id, "late", "paused")
    assert (await bench.begin()).guest.maybe_paused


async def test_a_chore_goes_to_another_worker_when_its_keeper_falls_silent(bench):
    await bench.configure(worker=SHORT_LEASE)
    job = await bench.jobs.cancel((await bench.submit()).id)
    assert len(await bench.guests.take_chores("dead", 9, [])) == 1
    assert await bench.upkeep() == []

    await until(bench.upkeep)
    assert await bench.state(job) == "cancelled"


async def test_a_dead_worker_is_forgotten(bench):
    await bench.configure(worker=SHORT_LEASE)
    intake = bench.store.intake("dead")
    await intake.renew([], 3)
    assert [(worker.name, worker.max_jobs) for worker in (await bench.guests.status()).workers] == [
        ("dead", 3)
    ]

    async def is_forgotten():
        return not {"workers", "worker-load"} & await bench.keys()

    await bench.sweep_until(is_forgotten)


async def test_local_guests_bind_a_deployment_to_one_host(bench):
    await bench.configure()
    await bench.store.configure("host-1")
    await bench.submit()

    with pytest.raises(SetupError, match="--forget-host"):
        await bench.store.configure("host-2")
    await bench.store.configure("host-2", forget_host=True)


async def test_a_limit_across_workers_holds_and_a_count_never_repeats(bench):
    await bench.configure()
    shared, inside, most = bench.store.coordination, set(), []

    async def work():
        async with shared.turn("storage", 2):
            inside.add(number := await shared.count("ids"))
            await asyncio.sleep(0.1)
            most.append(len(inside))
            inside.remove(number)
        return number

    assert sorted(await asyncio.gather(*(work() for _ in range(6)))) == [1, 2, 3, 4, 5, 6]
    assert max(most) == 2


async def test_dead_warm_guests_are_not_held_against_the_job(bench):
    await bench.configure(instances={"local": sandboxes(7, ubuntu={"warm": 7})})
    await bench.upkeep()
    job = await bench.submit()
    for _ in range(6):
        await bench.survey("local", dead=[(await bench.jobs.get(job.id)).guest.id])
    assert await bench.state(job) == "starting"


async def test_an_outage_costs_a_running_job_no_time(bench):
    await bench.configure(worker=SHORT_LEASE)
    await bench.submit(seconds=100)
    attempt = await bench.begin()
    await bench.store.sweep()
    before = attempt.seconds_left()
    await asyncio.sleep(1.2)

    await attempt.record()
    assert attempt.seconds_left() > before - 0.6


async def test_an_instance_that_goes_down_under_a_job_keeps_its_address_out_of_the_job(bench):
    await bench.configure()
    job = await bench.submit()
    for _ in range(5):
        await (await bench.begin()).instance_down("Proxmox at https://pve.internal:8006 does not answer.")
    await bench.upkeep()

    job = await bench.jobs.get(job.id)
    assert job.report == "5 attempts in a row ended without a step. The last: its instance was not available."
    assert "pve.internal" not in job.model_dump_json() + str(await bench.jobs.events(job.id, 0))
