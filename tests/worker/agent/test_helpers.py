import json

import pytest

from guestyard_worker.tools.read_only import LINUX_READERS, WINDOWS_READERS
from tests.rig.basics import until
from tests.rig.model_server import HANG, call, calls, delta, repeat_result, say, shell, sse
from tests.worker.agent.rig import Held, models, offered, or_report, said, statuses


def delegating(model, *steps, **arguments):
    return call("delegate", task=model.script(*steps), **arguments)


def commands(*texts):
    return calls(*(("shell", {"command": text}) for text in texts))


async def test_a_helper_works_in_the_same_folder_with_a_fresh_context_on_the_parents_bill(deploy, model):
    yard = await deploy(models=models(model, max_concurrent=1)).serve()
    helper = delegating(model, shell("grep -c 'a|b; $x' note"), repeat_result)
    job = await yard.run(model.script(shell("echo 'a|b; $x' > note"), helper, repeat_result))

    assert (job.report, job.steps, job.usage.total_tokens) == ("Saw: Saw: 1", 5, 550)
    first = model.requests[2]
    assert (len(first["messages"]), offered(first)) == (2, ["shell", "read_file"])
    assert LINUX_READERS.guidance() in json.dumps(first["tools"])
    _, parent, own = await yard.events(job, "tool_call")
    assert (own["helper"], "helper" in parent) == (parent["call_id"], False)


@pytest.mark.slow
async def test_a_helper_that_reads_can_change_nothing_and_never_asks_or_delegates(yard, model):
    tries = commands("ls && touch x", "find . -delete", "git log --output=x", "touch x")
    others = calls(
        ("write_file", {"path": "x", "content": ""}),
        ("ask_user", {"question": "?"}),
        ("delegate", {"task": "Go."}),
    )
    helper = delegating(model, tries, others, say("Could not."))
    job = await yard.run(model.script(shell("touch kept"), helper, shell("ls"), repeat_result))

    assert job.report == "Saw: kept"
    assert await statuses(yard, job) == ["ok", *["refused"] * 7, "ok", "ok"]


@pytest.mark.slow
async def test_write_adds_the_file_tools_that_the_parent_has_and_no_others(yard, model):
    helper = delegating(model, call("write_file", path="x", content="made"), say("Written."), write=True)
    task = model.script(helper, shell("cat x"), repeat_result)
    assert (await yard.run(task)).report == "Saw: made"
    assert offered(model.requests[1]) == ["shell", "read_file", "write_file", "edit_file", "commit"]

    model.requests.clear()
    await yard.http("author").put(
        "/v1/agents/a", json={"instructions": "Hi.", "tools": ["delegate", "read_file"]}
    )
    run = await yard.http("admin").post("/v1/agents/a/runs", json={"message": task})
    await yard.client("admin").wait(run.json()["id"])
    assert offered(model.requests[1]) == ["read_file"]


@pytest.mark.parametrize(
    "command",
    [
        "ls; rm x",
        "ls\nrm x",
        "cat a > b",
        "ls | sh",
        "ls $(touch x)",
        "ls `touch x`",
        "find . -exec rm {} +",
        "find . '-delete'",
        "find . -fprint x",
        "git log --outp=x",
        "git log -p --ext-diff",
        "git -c core.pager=sh log",
        "git checkout .",
        "diff -l a b",
        "./ls",
        "PATH=. ls",
        "ls 'open",
        " ",
    ],
)
def test_a_command_that_could_write_or_run_something_is_refused(command):
    with pytest.raises(ValueError, match=r"no shell|not allowed|not on the list|closing quotation"):
        LINUX_READERS.parse(command)


def test_commands_that_read_keep_their_arguments():
    assert LINUX_READERS.parse('find . -name "*.py" -mtime -1') == [
        "find",
        ".",
        "-name",
        "*.py",
        "-mtime",
        "-1",
    ]
    assert LINUX_READERS.parse("git log -3 --oneline")[-2:] == ["-3", "--oneline"]
    assert WINDOWS_READERS.parse(r'findstr /n x "C:\a b\c" d\e') == [
        "findstr",
        "/n",
        "x",
        r"C:\a b\c",
        r"d\e",
    ]


@pytest.mark.slow
async def test_a_helper_out_of_time_or_steps_gives_a_partial_answer_and_the_parent_says_so(
    deploy, model, leaving
):
    yard = await deploy(agent={"helper_seconds": 400, "helper_steps": 2}).serve()
    slow = delegating(model, leaving(622, shell("tail -f /dev/null")), say("Half of it."))
    busy = delegating(model, or_report(shell("ls"), "Some of it."))
    job = await yard.run(model.script(leaving(1000, slow), busy, say("Done.")), limits={"seconds": 1000})

    late, long = said(model.requests[-1], "tool")
    assert late.startswith("PARTIAL ANSWER: the helper did not finish.\nHalf of it.")
    assert "Some of it.\n\nThe helper reached its limit of 2 steps." in long
    assert await statuses(yard, job) == ["timeout", "timeout", "ok", "ok", "failed"]
    assert job.report == "Done.\n\nA helper had not finished its task."


@pytest.mark.slow
async def test_a_helper_with_no_text_has_failed_and_a_job_has_only_so_many(deploy, model):
    yard = await deploy(agent={"helpers_per_job": 1}).serve()
    job = await yard.run(model.script(*[delegating(model, sse(delta("stop", content="")))] * 2, say("Done.")))

    silent, refused = said(model.requests[-1], "tool")
    assert await statuses(yard, job) == ["failed", "refused"]
    assert ("gave no answer" in silent, "at most 1 helpers" in refused) == (True, True)


@pytest.mark.slow
async def test_a_helper_spends_the_parents_tokens(yard, model):
    job = await yard.run(model.script(delegating(model, shell("ls"))), limits={"tokens": 300})

    assert (job.reason, len(model.requests)) == ("token_limit", 3)


@pytest.mark.slow
async def test_past_the_deployments_cap_a_helper_is_refused_and_does_not_wait(deploy, model):
    yard = await deploy(agent={"helpers": 1}).serve()
    held = Held(say("Found."))
    first = await yard.client().submit(model.script(delegating(model, held), repeat_result))
    await until(lambda: held.asked)
    second = model.script(delegating(model, say("Found too.")), repeat_result)

    assert "All helpers are busy" in (await yard.run(second)).report
    held.release()
    assert (await yard.final(first)).report == "Saw: Found."
    assert (await yard.run(second)).report == "Saw: Found too."


@pytest.mark.parametrize("ending", ["finish", "cancel"])
async def test_a_parent_that_ends_with_a_helper_unfinished_says_so(yard, model, ending):
    job = await yard.client().submit(model.script(or_report(delegating(model, HANG))))
    await until(lambda: model.hanging)
    await getattr(yard.client(), ending)(job.id)

    assert (await yard.final(job)).report.endswith("A helper had not finished its task.")
