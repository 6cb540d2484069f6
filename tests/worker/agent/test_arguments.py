import pytest

from guestyard_worker.tools.files import EditFile
from guestyard_worker.tools.screen import TakeScreenshot
from tests.rig.model_server import call, calls, repeat_result, say, shell
from tests.worker.agent.rig import said, statuses


async def test_an_unknown_argument_is_refused_with_the_right_names_and_nothing_runs(yard, model):
    task = model.script(
        calls(
            ("write_file", {"path": "log", "content": "first"}),
            ("edit_file", {"path": "log", "old": "first", "new": "second", "dry_run": True}),
            ("shell", {"cmd": "rm log"}),
            ("read_file", {"path": "log", "encoding": None}),
        ),
        say("Done."),
    )
    job = await yard.run(task)

    assert await statuses(yard, job) == ["ok", "invalid_arguments", "invalid_arguments", "ok"]
    assert said(model.requests[-1], "tool")[1:] == [
        "Error: Nothing ran. dry_run: there is no such argument. edit_file takes path, old, new.",
        "Error: Nothing ran. cmd: there is no such argument; command: this argument is required. "
        "shell takes command, cwd, timeout_seconds.",
        "first",
    ]


@pytest.mark.slow
async def test_a_write_that_asks_to_append_never_replaces_the_file(yard, model):
    first, second = (call("write_file", path="log", content=text, append=True) for text in ("one", "two"))
    job = await yard.run(
        model.script(shell("printf kept > log"), first, second, shell("cat log"), repeat_result)
    )

    assert job.report == "Saw: keptonetwo"


@pytest.mark.slow
async def test_appending_makes_a_missing_file_and_keeps_an_encoding(yard, model):
    writes = calls(
        *(("write_file", {"path": path, "content": "é", "append": True}) for path in ("a/b", "wide"))
    )
    reads = calls(*(("read_file", {"path": path}) for path in ("a/b", "wide")))
    await yard.run(model.script(shell(r"printf '\377\376a\0' > wide"), writes, reads, say("Done.")))

    assert said(model.requests[-1], "tool")[-2:] == ["é", "aé"]


def test_an_argument_may_have_any_of_its_spellings_but_only_one():
    assert EditFile.unknown_among(["path", "old_string", "new_str"]) == []
    assert EditFile.unknown_among(["path", "old_text", "old", "new"]) == ["old_text"]
    assert TakeScreenshot.unknown_among(["region"]) == ["region"]


async def test_a_submitted_call_with_an_unknown_argument_fails_its_job_and_does_not_run(yard):
    job = await yard.run(calls=[{"name": "shell", "arguments": {"command": "echo ran", "user": "root"}}])

    assert (job.state, await statuses(yard, job)) == ("failed", ["invalid_arguments"])
    assert "user: there is no such argument. shell takes command, cwd, timeout_seconds." in job.report


@pytest.mark.slow
async def test_a_call_that_an_earlier_version_ran_with_an_extra_argument_still_replays(
    yard, model, monkeypatch
):
    with monkeypatch.context() as earlier_version:
        earlier_version.setattr("guestyard_worker.tools.tool.Tool.unknown_among", lambda given: [])
        recorded = await yard.run(model.script(shell("echo ran", description="Say it"), say("Done.")))
    job = await yard.final(await yard.client().replay(recorded.id))

    assert (job.state, job.report.split()[-1]) == ("done", "ran")


async def test_a_call_that_an_earlier_version_started_goes_on_despite_an_extra_argument(
    yard, model, monkeypatch
):
    with monkeypatch.context() as earlier_version:
        earlier_version.setattr("guestyard_worker.tools.tool.Tool.unknown_among", lambda given: [])
        task = model.script(call("ask_user", question="Colour?", urgent=True), repeat_result)
        job = await yard.reaches(await yard.client().submit(task), "waiting")
    await yard.client().answer(job.id, job.question.id, "blue")

    assert (await yard.final(job)).report == "Saw: blue"
