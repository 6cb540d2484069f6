import asyncio

import pytest

from tests.rig.basics import processes_with, until
from tests.rig.gate import Gate
from tests.rig.model_server import call, repeat_result, shell
from tests.worker.agent.rig import refusal


def is_stopped(marker):
    with open(f"/proc/{processes_with(marker)[0]}/stat") as stat:
        return stat.read().split()[2] == "T"


async def test_a_hold_freezes_the_guest_until_an_admin_releases_it(yard, model):
    gate, admin, owner = Gate(), yard.client("admin"), yard.client()
    job = await owner.submit(model.script(shell(gate.command), repeat_result))
    await until(lambda: processes_with(gate.marker))
    assert await refusal(owner.hold(job.id)) == 403

    held = await admin.hold(job.id, "Odd traffic.")
    assert (held.state, held.guest.state, held.question.kind) == ("waiting", "paused", "operator")
    assert held.question.text.endswith("Odd traffic.")
    await until(lambda: is_stopped(gate.marker))
    assert await yard.redis.xlen(yard.key("ready")) == 0
    assert await refusal(owner.answer(job.id, held.question.id, "go", decision="run")) == 409
    assert await refusal(owner.finish(job.id)) == 409
    assert await refusal(owner.release(job.id)) == 403
    told = (await yard.http().post("/tools/vm_agent", json={"session_id": job.id})).json()
    assert told.startswith("ON HOLD")

    await admin.release(job.id)
    await until(lambda: not is_stopped(gate.marker))
    await gate.open()
    assert (await yard.final(job)).report == "Saw: begun\nruns: 1"
    assert await refusal(admin.hold(job.id)) == 409


@pytest.mark.slow
async def test_a_hold_that_comes_early_lets_nothing_run_and_one_on_a_question_gives_it_back(yard, model):
    admin = yard.client("admin")
    job = await yard.client().submit(
        model.script(call("ask_user", question="Hm?"), repeat_result), confirm="required"
    )
    await admin.hold(job.id)
    await yard.client().answer(job.id, job.question.id, decision="run")
    assert ((await yard.reaches(job, "waiting")).question.kind, model.requests) == ("operator", [])

    await admin.release(job.id)
    asked = (await yard.reaches(job, "waiting")).question
    await admin.hold(job.id)
    assert await refusal(yard.client().answer(job.id, asked.id, "Early.")) == 409
    await admin.release(job.id)
    assert (await yard.reaches(job, "waiting")).question.id == asked.id
    await yard.client().answer(job.id, asked.id, "Yes.")
    assert (await yard.final(job)).report == "Saw: Yes."


@pytest.mark.slow
async def test_holds_and_releases_in_quick_turns_leave_the_guest_as_last_wanted(yard):
    gate, admin = Gate(), yard.client("admin")
    job = await yard.client().submit(script=gate.command)
    await until(lambda: processes_with(gate.marker))
    for pause in range(8):
        await admin.hold(job.id)
        await admin.release(job.id)
        await asyncio.sleep(pause / 400)
    await admin.hold(job.id)

    async def has_settled():
        return not await yard.redis.zcard(yard.key("chores")) and is_stopped(gate.marker)

    await until(has_settled)
    assert (await yard.final(await yard.client().cancel(job.id))).state == "cancelled"


async def test_a_hold_that_nobody_releases_ends_the_job(deploy):
    yard = await deploy(limits={"hold_seconds": 0.2}).serve()
    job = await yard.client().submit(script="sleep 1000")
    await yard.client("admin").hold(job.id)

    job = await yard.final(job)
    assert (job.reason, job.report) == ("unanswered", "No admin released the job in time.")
