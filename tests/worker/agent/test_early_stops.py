import pytest

from guestyard_worker.agent.early_stops import announces_a_step
from tests.rig.model_server import call, say, shell
from tests.worker.agent.rig import extends, last_said


@pytest.mark.parametrize(
    "text",
    [
        "The file is not there. Let me look for it.",
        "I\u2019ll read the log first. That should show the cause.",
        "Next, we need to unpack it:\n\n```sh\ntar xf a.tar\nls\ncat b\n```",
        "The port is wrong.\nNow I am going to change it",
    ],
)
def test_a_reply_that_ends_on_its_next_step_announces_it(text):
    assert announces_a_step(text)


@pytest.mark.parametrize(
    "text",
    [
        "The sum is 12. Let me know if you need more.",
        "It needs a password. Once you send it, I will go on.",
        "I will not delete the backups, since they are the only copy.",
        "Let me sum up. The test failed on a typo. I fixed it. All 12 tests pass.",
        "The note reads:\n```\nI will call tomorrow.\n```",
        '{"last_line": "I will call tomorrow."}',
        'The last line is "I will call tomorrow."',
        "The last message is:\n> Let's meet at noon.",
    ],
)
def test_a_report_announces_nothing(text):
    assert not announces_a_step(text)


async def test_an_announcement_and_giving_up_are_not_the_end(deploy, model):
    yard = await deploy(agent={"review": "off"}).serve()
    steps = [say("Let me read it."), call("read_file", path="a"), say("It is missing.")]
    steps += [shell("true"), say("The sum could not be found."), shell("ls b"), say("Neither is there.")]
    job = await yard.run(model.script(*steps))

    assert (job.reason, job.report, job.steps) == ("completed", "Neither is there.", 7)
    assert "no tool call" in last_said(model.requests[1])
    assert ["another way" in last_said(each) for each in model.requests[3:6]] == [True, False, True]
    assert "exit code 0, and printed nothing" in last_said(model.requests[4])
    assert all(map(extends, model.requests[1:], model.requests))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("limits", "steps"), [({}, 3), ({"steps": 1}, 1), ({"tokens": 100}, 1)], ids=["none", "steps", "tokens"]
)
async def test_a_model_that_only_announces_still_ends_with_its_words(yard, model, limits, steps):
    job = await yard.run(model.script(say("I will do it.")), limits=limits)

    assert (job.reason, job.report, job.steps) == ("completed", "I will do it.", steps)


@pytest.mark.slow
@pytest.mark.parametrize(("tool", "steps"), [("shell", 2), ("no_tool_of_ours", 1)])
async def test_a_call_that_is_shown_amid_prose_is_not_run_but_asked_for(yard, model, tool, steps):
    written = f'{{"name": "{tool}", "arguments": {{"command": "ls"}}}}'
    job = await yard.run(model.script(say(f"First:\n```json\n{written}\n```\nIt works now."), say("Done.")))

    assert (job.steps, (await yard.client().transcript(job.id)).finished_calls()) == (steps, [])
