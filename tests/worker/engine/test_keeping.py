"""Kept jobs from end to end, on real sandboxes."""

import pytest

from guestyard import ApiError
from guestyard.types.jobs import JudgedResult, Outcome
from guestyard.types.spec import JobSpec, Limits
from guestyard_worker.engine.keeping import is_kept
from tests.rig.basics import processes_with, unique_sleep, until
from tests.rig.chat import Chat
from tests.rig.model_server import may_call, repeat_result, say, shell
from tests.rig.receiver import Receiver
from tests.worker.agent.rig import last_said


@pytest.mark.parametrize(
    ("state", "reason", "acceptance", "kept_when"),
    [
        ("done", "completed", "accepted", ["always"]),
        ("done", "completed", "unaccepted", ["on_failure", "always"]),
        ("done", "step_limit", "unchecked", ["on_failure", "always"]),
        ("failed", "setup_failed", "unchecked", ["on_failure", "always"]),
        ("failed", "save_failed", "accepted", ["on_failure", "always"]),
        ("failed", "start_failed", "unchecked", []),
        ("done", "asked_to_finish", "unchecked", []),
        ("cancelled", "declined", "unchecked", []),
    ],
)
def test_which_endings_are_kept(state, reason, acceptance, kept_when):
    outcome = Outcome(state=state, reason=reason, report="", judgement=JudgedResult(acceptance=acceptance))
    spec = JobSpec(kind="task", image="ubuntu", limits=Limits(seconds=1, steps=1))
    choices = ("never", "on_failure", "always")
    assert [when for when in choices if is_kept(spec.model_copy(update={"keep": when}), outcome)] == kept_when


async def kept(client, *arguments, **fields):
    job = await client.wait((await client.submit(*arguments, **fields)).id)
    assert job.is_kept, job.report
    return job


@pytest.mark.slow
async def test_a_failed_script_is_readable_at_once_and_its_guest_runs_on_until_finish(deploy):
    receiver = Receiver()
    yard = await deploy(keys=receiver.key("alice")).serve()
    client, (forever, marker) = yard.client(), unique_sleep()
    passed = await client.wait((await client.submit(script="true", keep="on_failure")).id)
    assert passed.state == "done"

    script = f"echo log > app.log; nohup {forever} >/dev/null 2>&1 & echo broke; exit 3"
    job = await kept(client, script=script, keep="on_failure", unattended=True)
    assert (job.state, job.ends_as, job.reason, job.exit_code) == ("waiting", "failed", "script_failed", 3)
    assert [file.path for file in (await client.files(job.id)).files] == ["app.log"]
    await until(lambda: processes_with(marker))
    assert "guestyard_kept_jobs 1.0" in (await yard.http("admin").get("/metrics")).text
    with pytest.raises(ApiError, match="kept; finish it first"):
        await client.submit(script="true", follows=job.id)

    await client.finish(job.id)
    end = await client.wait(job.id)
    assert (end.state, end.reason, end.report, end.seconds) == ("failed", job.reason, job.report, job.seconds)
    assert not processes_with(marker)
    await until(lambda: len(receiver.received) == 3)
    receiver.close()
    sent = {each.verified()["type"]: each.verified()["data"] for each in receiver.received}
    assert (sent["job.question"]["question"]["kind"], sent["job.question"]["report"]) == ("kept", job.report)
    assert sent["job.failed"]["id"] == job.id


@pytest.mark.slow
async def test_a_job_that_nobody_uses_ends_and_what_changed_meanwhile_is_in_its_project(deploy, tmp_path):
    yard = await deploy(limits={"keep_seconds": 6}).serve()
    client = yard.client()
    script = "echo a > first; (sleep 1; echo b > later) >/dev/null 2>&1 &"
    job = await kept(client, script=script, project="site", keep="always")
    following = await client.submit(script="ls", project="site")

    assert (await yard.final(job)).state == "done"
    assert (await yard.final(following)).report.split() == ["first", "later"]


@pytest.mark.slow
async def test_a_message_sends_a_task_that_ran_out_of_steps_back_to_work_in_its_guest(yard, model):
    def step(request):
        return shell("echo x >> /tmp/marks; wc -l < /tmp/marks") if may_call(request) else say("So far.")

    task = model.script(step, step, step, step, repeat_result)
    client = yard.client()
    job = await kept(client, task, keep="on_failure", limits={"steps": 2})
    assert (job.ends_as, job.reason) == ("done", "step_limit")

    await client.tell(job.id, "Go on.")
    end = await client.wait(job.id)
    assert (end.state, end.reason, end.report, end.steps) == ("done", "completed", "Saw: 3", 4)
    told = last_said(model.requests_for(task)[3])
    assert "Go on." in told
    assert "limits start afresh" in told
    assert (await yard.final(await client.replay(job.id))).state == "done"


@pytest.mark.slow
async def test_a_message_runs_the_setup_command_that_failed_again_and_no_other(yard, model):
    setup = ["echo once >> ran", "test -e /tmp/tried || { touch /tmp/tried; exit 1; }"]
    task = model.script(shell("cat ran"), repeat_result)
    job = await kept(yard.client(), task, setup=setup, keep="on_failure")
    assert job.reason == "setup_failed"

    await yard.client().tell(job.id, "Try again.")
    assert (await yard.final(job)).report == "Saw: once"


@pytest.mark.slow
async def test_the_chat_tool_gives_a_kept_jobs_report_and_passes_more_work_on(yard, model):
    job = await kept(yard.client("chat", "u1"), model.script(say("First."), say("Second.")), keep="always")
    chat = Chat(yard, user="u1")

    said = await chat.call(session_id=job.id)
    assert said.startswith("FINISHED")
    assert "First." in said
    assert "machine is kept" in said
    assert "Second." in await chat.call(session_id=job.id, answer="And more.")
    assert (await chat.call(session_id=job.id, cancel=True)).startswith(
        "ALREADY OVER: The job had already ended as done"
    )
