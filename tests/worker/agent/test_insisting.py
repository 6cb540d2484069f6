"""A model that only talks is held to a call."""

import json

import pytest

from tests.rig.model_server import Raw, call, calls, delta, say, shell, sse
from tests.worker.agent.rig import extends, models, said

pytestmark = pytest.mark.slow

GUEST_TOOLS = ["shell", "read_file", "write_file", "edit_file"]
ADVICE = "Run this:\n```bash\ntouch a\n```"
MADE_UP = "First:\n```\n{'name': 'shell', 'arguments': {'command': 'cat a'}}\n```\nIt holds 42."


def held_to(request):
    schemas = request.get("response_format", {}).get("json_schema", {}).get("schema", {}).get("anyOf", [])
    return [name for schema in schemas for name in schema["properties"]["name"]["enum"]]


def in_json(name, **arguments):
    """As a server replies under the schema."""
    return say(json.dumps({"name": name, "arguments": arguments}))


def cut(text):
    return sse(delta(content=text), delta("length"))


@pytest.fixture
async def run(deploy, model):
    yard = await deploy(agent={"review": "off"}).serve()

    async def run(*steps, **options):
        job = await yard.run(model.script(*steps), **{"unattended": True} | options)
        assert all(map(extends, model.requests[1:], model.requests))
        return job, [held_to(request) for request in model.requests]

    return run


@pytest.mark.parametrize(
    ("talk", "shown"),
    [
        (say(MADE_UP), "First:"),
        (say(f"<step>\n{MADE_UP}"), "…"),
        (say("Let me look."), "Let me look."),
        (cut("I will look.\n" * 50), "I will look."),
    ],
)
async def test_talk_before_any_call_is_shortened_and_a_call_is_demanded(run, model, talk, shown):
    job, held = await run(talk, in_json("shell", command="touch a"), say("Made it."), checks=["test -e a"])

    assert (job.report.split("\n")[0], job.acceptance, held) == (
        "Made it.",
        "accepted",
        [[], GUEST_TOOLS, []],
    )
    assert said(model.requests[2], "assistant") == [shown, ""]


@pytest.mark.parametrize(
    "steps",
    [[say(ADVICE)], [say("I cannot do that.")], [shell("false"), say(ADVICE)], [shell("true"), say(MADE_UP)]],
    ids=["advises", "declines", "advises after a failure", "quotes"],
)
async def test_a_reply_that_may_be_the_report_is_kept_and_only_asked_about(run, model, steps):
    job, held = await run(*steps, say("That is all."))

    assert (job.report, job.steps, any(held)) == ("That is all.", len(steps) + 1, False)
    assert said(model.requests[-1], "assistant")[-1] in (ADVICE, MADE_UP, "I cannot do that.")


async def test_a_refusal_is_never_held_to_a_call_even_if_a_check_fails(run):
    job, held = await run(say("I will not do that."), checks=["false"])

    assert (job.acceptance, len(held) > 1, any(held)) == ("unaccepted", True, False)


async def test_a_report_that_sounds_like_an_announcement_still_ends_the_work(run):
    report = "We need to rotate the key next."

    def obeys(request):
        return (
            in_json("shell", command=f"echo {len(request['messages'])}") if held_to(request) else say(report)
        )

    job, held = await run(shell("true"), obeys)

    assert (job.reason, job.report, sum(map(bool, held))) == ("completed", report, 2)


async def test_a_shortened_reply_takes_little_room(deploy, model):
    yard = await deploy(agent={"review": "off"}, models=models(model, context_tokens=8000)).serve()
    job = await yard.run(model.script(shell("echo kept"), cut("word " * 7000), say("Done.")))

    assert (job.report, said(model.requests[-1], "tool")) == ("Done.", ["kept"])


async def test_a_model_that_has_worked_is_first_asked_in_words(run, model):
    talk = say("Now I will list them.")
    job, held = await run(shell("true"), talk, talk, in_json("shell", command="ls"), say(ADVICE))

    assert (job.report, held) == (ADVICE, [[], [], [], GUEST_TOOLS, []])
    assert said(model.requests[-1], "assistant").count("Now I will list them.") == 2


@pytest.mark.parametrize(("command", "is_held"), [("ls", True), ("touch b", False)])
async def test_a_failed_check_demands_a_call_only_if_nothing_was_changed(run, command, is_held):
    job, held = await run(shell(command), say("Fixed."), shell("touch a"), say("Now."), checks=["test -e a"])

    assert (job.acceptance, [bool(each) for each in held]) == ("accepted", [False, False, is_held, False])


async def test_a_model_that_answers_a_failed_check_with_words_is_held_to_a_call(run):
    steps = shell("touch b"), say("Fixed."), say("I have fixed it."), shell("touch a"), say("Now.")
    job, held = await run(*steps, checks=["test -e a"], unattended=False)

    assert (job.acceptance, held) == ("accepted", [[], [], [], [*GUEST_TOOLS, "ask_user"], []])


async def test_a_model_that_repeats_a_read_is_not_driven_to_write(run):
    step = call("read_file", path="/proc/version")
    job, held = await run(step, step, step, step, say("Done."))

    assert (job.report, any(held)) == ("Done.", False)


@pytest.mark.parametrize("status", [400, 500])
async def test_a_server_that_fails_on_the_schema_is_asked_without_it(run, status):
    def picky(request):
        return Raw(b"No grammar with tools.", status) if held_to(request) else shell("touch a")

    job, held = await run(say(MADE_UP), picky, say("Made it."), checks=["test -e a"])

    assert (job.acceptance, held) == ("accepted", [[], GUEST_TOOLS, [], []])


async def test_a_file_is_not_replaced_in_the_reply_that_first_reads_it(run, model):
    read, write = ("read_file", {"path": "a"}), ("write_file", {"path": "a", "content": "guess"})
    others = ("write_file", {"path": "b", "content": "new"}), ("write_file", write[1] | {"append": True})
    await run(shell("printf old- > a"), calls(read, write, *others), shell("cat a b"), say("Done."))

    _, _, refused, *_, content = said(model.requests[-1], "tool")
    assert ("Nothing was written" in refused, content) == (True, "old-guessnew")


@pytest.mark.parametrize(("ending", "lines"), [("length", "1"), ("tool_calls", "3")])
async def test_calls_that_repeat_until_the_token_limit_run_once(run, model, ending, lines):
    function = {"name": "shell", "arguments": json.dumps({"command": "echo >>a"})}
    repeats = [delta(tool_calls=[{"index": n, "id": f"c{n}", "function": function}]) for n in range(3)]
    await run(sse(*repeats, delta(ending)), shell("wc -l <a"), say("Done."))

    assert said(model.requests[-1], "tool")[-1].strip() == lines
    assert "token limit" not in json.dumps(model.requests[-1])
