import pytest

from tests.rig.model_server import call, calls, repeat_result, say, shell
from tests.worker.agent.rig import extends, last_said, or_report, statuses


async def test_the_agent_only_reads_until_its_plan_is_approved(yard, model):
    early = calls(
        ("shell", {"command": "touch early"}),
        ("write_file", {"path": "early", "content": ""}),
        (
            "delegate",
            {"task": model.script(call("write_file", path="early", content=""), say("Hm.")), "write": True},
        ),
        ("shell", {"command": "ls /usr"}),
    )
    task = model.script(early, say("Plan A."), say("Plan B."), shell("touch late; ls"), repeat_result)
    client = yard.client()
    job = await yard.reaches(await client.submit(task, plan=True), "waiting")
    assert (job.question.kind, job.question.text, job.question.options) == (
        "ask",
        "Plan A.",
        ["approve", "cancel"],
    )
    assert await statuses(yard, job) == ["refused", "refused", "refused", "ok", "ok"]

    await client.answer(job.id, job.question.id, "Yes, but smaller.")
    job = await client.wait(job.id)
    assert job.question.text == "Plan B."
    assert last_said(model.requests[-1]).startswith("Yes, but smaller.")
    await client.answer(job.id, job.question.id, decision="run")

    assert (await yard.final(job)).report == "Saw: late"
    assert extends(model.requests[-1], model.requests[0])


@pytest.mark.slow
async def test_a_job_whose_plan_is_not_approved_is_never_done(yard, model):
    declined = await yard.reaches(
        await yard.client().submit(model.script(say("A plan.")), plan=True), "waiting"
    )
    await yard.client().answer(declined.id, declined.question.id, "Cancel")
    limited = await yard.run(model.script(or_report(shell("ls"))), plan=True, limits={"steps": 1})

    assert ((await yard.final(declined)).state, limited.state, limited.reason) == (
        "cancelled",
        "failed",
        "step_limit",
    )
    assert limited.report.endswith("No plan was approved, so nothing was changed.")
