"""Visits to a job that waits, from end to end, on real sandboxes."""

import asyncio
import threading
from itertools import pairwise

import pytest

from guestyard.types.transcript import Visit
from guestyard_worker.engine import phases
from tests.rig.basics import until
from tests.rig.model_server import call, repeat_result, say, shell
from tests.worker.agent.rig import notes

pytestmark = pytest.mark.slow

TOLD = "The user has used this machine, through a command. They may have changed things, so look again."


@pytest.fixture(autouse=True)
def _short_quiet(monkeypatch):
    monkeypatch.setattr(phases, "QUIET_SECONDS", 0.3)


async def lets_go(yard):
    """Until no worker has the job, and its guest has had its upkeep."""

    async def look():
        return not await yard.redis.xlen(yard.key("ready")) + await yard.redis.zcard(yard.key("chores"))

    await until(look, 30, "the worker to let go")


async def test_a_parked_guest_wakes_for_a_visit_is_paused_again_and_the_agent_is_told(yard, model):
    ticking = "(while :; do date +%s.%N >> /tmp/times; sleep 0.02; done) >/dev/null 2>&1 &"
    task = model.script(
        shell(ticking), call("ask_user", question="Log in?"), shell("cat login"), repeat_result
    )
    client = yard.client()
    asking = await client.wait((await client.submit(task)).id)
    guest = client.guest_of(asking.id)
    await lets_go(yard)

    # Two, because the first may have read the clock before the pause.
    ticks = "n=$(wc -l < /tmp/times); until [ $(wc -l < /tmp/times) -ge $((n + 2)) ]; do sleep 0.02; done"
    assert (
        await guest.run(f"echo done > login; touch /tmp/times; {ticks}; : > /tmp/times; {ticks}")
    ).exit_code == 0
    await lets_go(yard)
    parked = await client.get(asking.id)
    assert (parked.guest.state, parked.question, parked.seconds) == (
        "paused",
        asking.question,
        asking.seconds,
    )
    assert [file.path for file in (await client.files(asking.id)).files] == ["login"]

    # Its own processes show that it stood still between the two visits.
    await asyncio.sleep(1)
    times = [float(line) for line in (await guest.run(f"{ticks}; cat /tmp/times")).stdout.split()]
    assert max(later - earlier for earlier, later in pairwise(times)) >= 1

    await client.answer(asking.id, asking.question.id, "I have.")
    assert (await yard.final(asking)).report == "Saw: done"
    assert [notes(request).count(TOLD) for request in model.requests_for(task)] == [0, 0, 1, 1]
    assert {(each.way, each.by) for each in (await client.transcript(asking.id)).every(Visit)} == {
        ("command", "alice")
    }
    assert (await client.replay(asking.id)).labels["stepped_in"] == "yes"


async def test_a_visit_while_the_model_thinks_is_told_even_if_one_came_just_before(yard, model):
    thinking, may_reply = threading.Event(), threading.Event()

    def slowly(_request):
        thinking.set()
        may_reply.wait(60)
        return shell("true")

    task = model.script(shell("until test -e go; do sleep 0.02; done; sleep 0.1"), slowly, say("Done."))
    job = await yard.client().submit(task)
    guest = yard.client().guest_of(job.id)
    await until(lambda: yard.events(job, "tool_call"))
    await guest.run("touch go")
    await until(thinking.is_set)
    await guest.run("true")
    may_reply.set()

    await yard.final(job)
    assert [notes(request).count(TOLD) for request in model.requests_for(task)] == [0, 1, 2]


async def test_a_kept_manual_job_has_its_worker_for_the_whole_of_a_call(yard):
    client = yard.client()
    job = await client.wait((await client.submit(manual=True, setup=["false"], keep="on_failure")).id)
    assert (await client.guest_of(job.id).run("sleep 1; echo slow")).stdout == "slow\n"
    assert (await client.get(job.id)).attempts == job.attempts + 1


async def test_keeping_a_held_job_alive_does_not_cut_its_hold_short(yard):
    client = yard.client()
    job = await client.wait((await client.submit(script="true", keep="always")).id)
    held = await yard.client("admin").hold(job.id)
    await client.guest_of(job.id).keep_alive()
    assert (await client.get(job.id)).question.deadline == held.question.deadline
