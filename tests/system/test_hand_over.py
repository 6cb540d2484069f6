"""Real processes die, freeze and restart in mid-job."""

import asyncio
import signal

import httpx
import pytest

from tests.rig.basics import free_port, processes_with, until
from tests.rig.chat import Chat, session_id
from tests.rig.gate import Gate
from tests.rig.model_server import HANG, repeat_result, say, shell

LEASE = 3


async def start_job(yard, model):
    gate = Gate()
    job = await yard.client().submit(model.script(shell(gate.command), repeat_result))
    await yard.prints(job, "begun")
    return await yard.store.jobs.get(job.id), gate


async def assert_ran_once(yard, model, job, attempts):
    done = await yard.final(job)
    assert (done.state, done.report) == ("done", "Saw: begun\nruns: 1")
    assert (done.guest.id, done.attempts, done.steps, len(model.requests)) == (job.guest.id, attempts, 2, 2)
    assert "".join(event["text"] for event in await yard.events(job, "output")) == "begun\nruns: 1\n"
    assert [len(await yard.events(job, kind)) for kind in ("tool_call", "tool_result")] == [1, 1]
    await yard.settles()


@pytest.mark.slow
async def test_a_killed_workers_job_goes_on_in_the_same_guest(deploy, model):
    yard = deploy(worker={"lease_seconds": LEASE})
    _, first = await yard.start()
    job, gate = await start_job(yard, model)
    second = await yard.start_worker()
    first.kill()

    record = await second.logged("attempt_started")
    assert (record["job"], record["attempt"], record["guest"]) == (job.id, 2, job.guest.id)
    await gate.open()
    await assert_ran_once(yard, model, job, attempts=2)


@pytest.mark.slow
async def test_a_command_that_ends_while_no_worker_lives_still_gives_its_result(deploy, model):
    yard = deploy(worker={"lease_seconds": LEASE})
    _, first = await yard.start()
    job, gate = await start_job(yard, model)
    first.kill()
    await gate.open()
    await yard.start_worker()

    await assert_ran_once(yard, model, job, attempts=2)


@pytest.mark.slow
async def test_a_frozen_worker_that_wakes_after_a_take_over_changes_nothing(deploy, model):
    yard = deploy(worker={"lease_seconds": LEASE})
    _, stale = await yard.start()
    job, gate = await start_job(yard, model)
    fresh = await yard.start_worker()
    stale.signal(signal.SIGSTOP)
    await fresh.logged("attempt_started")

    # The stale worker wakes to a finished command, while the job's real holder cannot act on it yet.
    fresh.signal(signal.SIGSTOP)
    await gate.open()
    before = await yard.events(job)
    stale.signal(signal.SIGCONT)
    await until(lambda: stale.records("attempt_dropped") + stale.records("attempt_lost_job"))
    after, guests = await yard.events(job), await yard.guests()
    fresh.signal(signal.SIGCONT)

    assert (after, len(guests["local"])) == (before, 1)
    await assert_ran_once(yard, model, job, attempts=(await yard.final(job)).attempts)
    assert (await yard.run(script="echo well")).report == "well"


@pytest.mark.slow
async def test_a_frozen_workers_late_model_reply_runs_nothing(deploy, model):
    yard = deploy(worker={"lease_seconds": LEASE})
    _, stale = await yard.start()
    gate = Gate()

    def first_step(_):
        if len(model.requests) > 1:
            return shell(gate.command)
        stale.signal(signal.SIGSTOP)
        return shell("echo stale >> runs")

    job = await yard.client().submit(model.script(first_step, repeat_result))
    await until(lambda: model.requests)
    await yard.start_worker()
    await yard.prints(job, "begun")
    stale.signal(signal.SIGCONT)
    await until(lambda: stale.records("attempt_dropped") + stale.records("attempt_lost_job"))
    await gate.open()

    assert (await yard.final(job)).report == "Saw: begun\nruns: 1"
    assert "stale" not in (await yard.client().transcript(job.id)).model_dump_json()


@pytest.mark.slow
async def test_sigterm_hands_over_without_waiting_for_the_lease(deploy, model):
    yard = deploy(worker={"lease_seconds": 3600})
    _, first = await yard.start()
    job, gate = await start_job(yard, model)
    replies = iter([HANG, say("Thought.")])
    thinking = await yard.client().submit(model.script(lambda _: next(replies)))
    await until(lambda: model.hanging)
    first.signal(signal.SIGTERM)
    assert await first.exited() == 0
    await yard.start_worker()

    assert (await yard.final(thinking)).report == "Thought."
    model.requests[:] = model.requests_for(job.task)
    await gate.open()
    await assert_ran_once(yard, model, job, attempts=2)


@pytest.mark.slow
async def test_a_job_of_several_leases_starts_once(deploy):
    yard = deploy(worker={"lease_seconds": LEASE})
    await yard.start(workers=2)
    job = await yard.run(script=f"sleep {2.5 * LEASE}")
    assert (job.state, job.attempts) == ("done", 1)


@pytest.mark.slow
async def test_redis_away_for_longer_than_the_lease_costs_nothing(deploy, model, own_redis):
    yard = deploy(own_redis.url, worker={"lease_seconds": LEASE})
    processes = await yard.start(workers=2)
    job, gate = await start_job(yard, model)

    async def watch():
        return [event.id async for event in yard.client().events(job.id)]

    watching, waiting = asyncio.create_task(watch()), asyncio.create_task(yard.client().wait(job.id))
    own_redis.kill()
    await gate.open()
    await asyncio.sleep(1.5 * LEASE)
    own_redis.start()

    await assert_ran_once(yard, model, job, attempts=1)
    assert (await waiting).state == "done"
    assert await watching == [event["id"] for event in await yard.events(job)]
    assert [process.popen.poll() for process in processes] == [None] * 3


@pytest.mark.slow
async def test_after_a_flush_the_service_works_again_and_leaves_the_old_guest_alone(deploy, model, own_redis):
    yard = deploy(own_redis.url, worker={"lease_seconds": LEASE})
    _, worker = await yard.start()
    _, gate = await start_job(yard, model)
    own_redis.client.flushall()

    assert (await yard.run(script="echo again")).report == "again"
    await worker.logged("attempt_dropped")
    assert (await yard.client().pool()).instances[0].foreign_guests == 1
    assert processes_with(gate.marker)


@pytest.mark.slow
@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGKILL], ids=["stopped", "killed"])
async def test_a_waiting_caller_re_attaches_after_the_api_restarts(deploy, model, how):
    yard = deploy(tool={"abandon_seconds": 0.1}, worker={"lease_seconds": LEASE})
    api, _ = await yard.start()
    chat, gate = Chat(yard), Gate()
    task = model.script(shell(gate.command), repeat_result)
    calling = chat.start(task, message_id="m1")
    job = await yard.store.jobs.get((await chat.jobs())[0]["id"])
    await yard.prints(job, "begun")
    events = yard.client("admin").events(job.id)
    seen = [(await anext(events)).id]

    api.signal(how)
    if how == signal.SIGTERM:
        again = {"session_id": session_id(await calling)}
    else:
        with pytest.raises(httpx.TransportError):
            await calling
        again = {"task": task, "os": "ubuntu", "message_id": "m1"}
    await api.exited()
    await yard.start_api()
    callers = yard.key("callers", job.id)
    earlier = set(await yard.redis.zrange(callers, 0, -1))
    rejoined = asyncio.create_task(chat.call(**again))

    async def has_a_new_caller():
        return set(await yard.redis.zrange(callers, 0, -1)) - earlier

    await until(has_a_new_caller)
    await gate.open()

    assert "Saw: begun\nruns: 1" in await rejoined
    assert len(await chat.jobs()) == 1
    assert seen + [event.id async for event in events] == [event["id"] for event in await yard.events(job)]


@pytest.mark.slow
async def test_any_replica_serves_any_request(deploy, model):
    yard = deploy()
    (first, _), second = await asyncio.gather(yard.start(), yard.start_api(free_port()))
    calling = Chat(yard, "c1", url=first.url).start(model.script(say("Across.")))
    other = Chat(yard, "c1", url=second.url)

    await other.decide(await other.pick_up(), "run")
    assert "Across." in await calling
