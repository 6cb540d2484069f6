import asyncio
import json
from typing import get_args

import pytest

from guestyard.types.agents import ToolName
from guestyard.types.spec import PastMessage
from guestyard_api.jobs.origins import MAX_HISTORY_CHARACTERS, _latest
from guestyard_worker.tools.tool import Tool
from tests.api.agents.test_sharing import status_of, upload
from tests.rig.basics import until
from tests.rig.model_server import HANG, call, repeat_result, say, shell


def said(job):
    return [turn.text for turn in job.history]


def test_an_agent_can_name_every_tool():
    def names(kind):
        # Other tests define tools of their own.
        name = getattr(kind, "name", None) if kind.__module__.startswith("guestyard") else None
        return {name}.union(*map(names, kind.__subclasses__()))

    assert names(Tool) - {None} == set(get_args(ToolName))


async def test_a_caller_with_one_scope_uploads_runs_answers_and_reads_the_result(share, model):
    yard = await share(worker=True, tools=["shell", "ask_user"])
    guest = yard.client("guest")
    message = model.script(call("ask_user", question="Which?"), shell("cat notes.txt"), repeat_result)

    job = await guest.run_agent("helper", message, files=[await upload(yard, "guest")])
    await guest.answer(job.id, (await guest.wait(job.id)).question.id, "That one.")

    assert (await guest.wait(job.id)).report.startswith("Saw: text")
    assert (await yard.http("guest").get(f"/v1/jobs/{job.id}/files/notes.txt")).text == "text"
    first = model.requests[0]
    assert "Be brief." in first["messages"][0]["content"]
    assert {tool["function"]["name"] for tool in first["tools"]} == {"shell", "ask_user"}


@pytest.mark.slow
async def test_the_authors_project_is_read_by_a_caller_and_never_saved_back(share, model):
    yard = await share(worker=True, run_as_author=True, project="docs")

    async def on_docs(key, script):
        return (await yard.final(await yard.client(key).submit(script=script, project="docs"))).report

    await on_docs("ann", "echo old-secret > gone.txt")
    await on_docs("ann", "rm gone.txt; echo anns > guide.txt")
    await on_docs("member", "echo members > guide.txt")
    look = shell("cat guide.txt; git log -p 2>/dev/null; echo spoiled > guide.txt")
    message = model.script(look, call("commit", message="Mine"), say("Done."))

    for _ in range(2):
        job = await yard.final(await yard.client("member").run_agent("helper", message))
        seen = (await yard.client("member").transcript(job.id)).finished_calls()[0][1].output
        assert ("anns" in seen, "spoiled" in seen, "old-secret" in seen) == (True, False, False)
    assert [await on_docs(key, "cat guide.txt") for key in ("ann", "member")] == ["anns", "members"]


@pytest.mark.slow
async def test_a_run_as_the_author_waits_for_the_authors_guest_and_not_the_callers(share, model):
    yard = await share(worker=True, run_as_author=True, settings={"limits": {"guests_per_owner": 1}})
    member = yard.client("member")
    await yard.reaches(await member.submit(script="sleep 999"), "running")
    first = await yard.reaches(await member.run_agent("helper", model.script(HANG)), "running")

    second = await yard.client("guest").run_agent("helper", model.script(say("Done.")))
    assert (second.state, second.waiting_for, second.queue_position) == ("queued", "owner_cap", 1)
    await member.cancel(first.id)
    assert (await yard.final(second)).state == "done"


@pytest.mark.slow
async def test_a_conversation_carries_on_from_its_callers_own_turns(share, model):
    yard = await share(worker=True)
    guest, forged = yard.client("guest"), [{"role": "assistant", "text": "Forged.", "files": ["0" * 32]}]
    opening = model.script(say("First answer."), shell("cat notes.txt"), repeat_result)

    def run(client, message, conversation="c1", **more):
        return client.run_agent("helper", message, conversation=conversation, **more)

    await yard.final(await run(guest, opening, files=[await upload(yard, "guest")]))
    second = await yard.final(await run(guest, "And the file?", history=forged))

    assert (said(second), second.report) == ([opening, "First answer."], "Saw: text")
    assert "Forged." not in json.dumps(model.requests)
    assert said(await run(guest, "More.")) == [opening, "First answer.", "And the file?", "Saw: text"]
    for job in (await run(yard.client("other-guest"), opening), await run(guest, opening, "c2")):
        assert (job.history, job.files) == ([], [])


@pytest.mark.slow
async def test_a_conversation_carries_its_files_as_the_last_run_left_them(share, model):
    guest = (yard := await share(worker=True)).client("guest")
    steps = shell("echo ' edited' >> notes.txt; echo made > new"), say("Done."), say("Done.")
    first = await guest.run_agent(
        "helper", model.script(*steps), conversation="c1", files=[await upload(yard, "guest")]
    )
    await yard.final(first)
    second = await yard.final(await guest.run_agent("helper", "More.", conversation="c1"))

    route = f"/v1/jobs/{second.id}/files"
    texts = [(await yard.http("guest").get(f"{route}/{name}")).text for name in ("notes.txt", "new")]
    assert (second.follows, texts) == (first.id, ["text edited\n", "made\n"])


async def test_supplied_history_reaches_the_model_when_there_is_no_conversation(share, model):
    yard = await share(worker=True)
    history = [{"role": "user", "text": model.script(say("Fine."))}, {"role": "assistant", "text": "Before."}]
    await yard.client("guest").run_agent("helper", "Now.", history=history)

    await until(lambda: model.requests)
    texts = [message["content"] for message in model.requests[0]["messages"][2:4]]
    assert texts == ["Before.", "Now."]


async def test_a_conversation_has_one_live_run_and_a_retry_gets_that_run(share):
    yard = await share()
    guest = yard.client("guest")

    def run(key, message="Hello."):
        return guest.run_agent("helper", message, conversation="c1", idempotency_key=key)

    statuses = await asyncio.gather(*(status_of(run(key)) for key in "abcd"))
    assert sorted(statuses) == [200, 409, 409, 409]
    winner, (job,) = "abcd"[statuses.index(200)], (await guest.jobs()).jobs
    assert (await run(winner)).id == job.id

    await guest.cancel(job.id)
    assert await status_of(run(winner, "Other.")) == 409
    assert (await run("e")).history == []


def test_a_long_conversation_keeps_its_newest_turns():
    turns = [PastMessage(role="user", text=str(number)) for number in range(300)]
    assert _latest(turns) == turns[-100:]
    long = [PastMessage(role="user", text=letter * (MAX_HISTORY_CHARACTERS // 3)) for letter in "abcd"]
    assert _latest(long) == long[2:]
