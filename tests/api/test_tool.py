import asyncio
import io
import re
import zipfile

import pytest

from guestyard.types.spec import JobSpec, Limits
from guestyard_api.chat_tool.systems import other_system
from tests.rig.basics import until
from tests.rig.chat import Chat, session_id
from tests.rig.model_server import HANG, Raw, call, repeat_result, say, shell


async def test_the_description_has_one_operation_that_a_small_model_can_read(deploy):
    yard = await deploy().serve(worker=False)
    paths = (await yard.http(None).get("/tools/openapi.json")).json()["paths"]

    assert {path: list(methods) for path, methods in paths.items()} == {"/tools/vm_agent": ["post"]}
    operation = paths["/tools/vm_agent"]["post"]
    schema = operation["requestBody"]["content"]["application/json"]["schema"]
    assert (operation["operationId"], "parameters" in operation, "required" in schema) == (
        "vm_agent",
        False,
        False,
    )
    assert list(schema["properties"]) == ["task", "os", "project", "session_id", "answer", "cancel"]
    assert schema["properties"]["os"]["enum"] == ["ubuntu"]
    assert len(operation["description"]) < 1500


@pytest.mark.slow
async def test_a_finished_job_gives_its_report_then_the_check_the_link_and_the_effort(yard, model):
    task = model.script(shell("echo 42"), repeat_result)
    said = await Chat(yard).call(
        task=task, os=" Ubuntu ", project="", session_id=None, answer="", cancel=False
    )

    positions = [
        said.index(part) for part in ("FINISHED", "Saw: 42", "did not check", "no link", "(2 steps, ")
    ]
    assert positions == sorted(positions)
    assert positions[0] == 0


@pytest.mark.slow
async def test_a_job_that_kept_files_gives_one_link_that_works_even_if_it_failed(yard, model):
    for ending, opening in [(say("Written."), "FINISHED"), (Raw(b"no such model", 400), "FAILED")]:
        said = await Chat(yard).call(task=model.script(shell("echo 42 > answer.txt"), ending), os="ubuntu")
        (link,) = re.findall(r"http://\S+", said)
        archive = zipfile.ZipFile(io.BytesIO((await yard.http(None).get(link)).content))
        assert (said.startswith(opening), [archive.read(name) for name in archive.namelist()]) == (
            True,
            [b"42\n"],
        )


@pytest.mark.slow
async def test_a_report_is_capped_and_holds_no_image(yard, model):
    report = "data:image/png;base64,AAAA and ![x](DATA:image/gif;base64,BBBB) " + "word " * 3000
    said = await Chat(yard).call(task=model.script(say(report)), os="ubuntu")

    assert "data:image" not in said.lower()
    assert "characters left out" in said
    assert len(said) < 5000


async def test_a_question_comes_back_and_its_answer_resumes_the_job(yard, model):
    chat, task = (
        Chat(yard),
        model.script(call("ask_user", question="Tea?", options=["green", "black"]), repeat_result),
    )
    said = await chat.call(task=task, os="ubuntu")
    assert "Tea?\nOptions: green; black" in said
    assert await chat.call(session_id=session_id(said)) == said

    assert "Saw: green" in await chat.call(session_id=session_id(said), answer="green")
    late = await chat.call(session_id=session_id(said), answer="black")
    assert "Saw: green" in late
    assert "was not passed on" in late


@pytest.mark.slow
async def test_a_model_cannot_approve_a_plan_but_can_answer_a_question_that_looks_like_one(yard, model):
    chat, asks = Chat(yard), call("ask_user", question="May I?", options=["approve", "cancel"])
    body = {"task": model.script(asks, say("Wipe\x1b[2J it.")), "plan": True}
    session = (await chat.http.post("/v1/jobs", json=body)).json()["id"]
    assert (await chat.call(session_id=session)).startswith("QUESTION FROM THE AGENT: May I?")

    shown = await chat.call(session_id=session, answer="approve")
    refused = await chat.call(session_id=session, answer="approve")

    assert shown.startswith("NOT APPROVED: The agent's plan:\n\nWipe\\x1b[2J it.")
    assert refused.startswith("CANNOT DO THAT")
    assert all(f"{yard.url}/#/jobs/{session} " in said for said in (shown, refused))
    assert (await yard.store.jobs.get(session)).question.plan


@pytest.mark.parametrize("agent", [None, "reviewer"])
async def test_an_edit_in_a_dialog_sheds_none_of_the_rules_that_a_job_was_submitted_with(deploy, agent):
    yard = await deploy(tool={"wait_seconds": 0.05}).serve(worker=False)
    rules = {"plan": True, "checks": ["true"], "limits": Limits(seconds=9, steps=3), "model": "default"}
    spec = JobSpec(kind="task", task="Tidy up.", image="ubuntu", confirm="required", agent=agent, **rules)
    old = await yard.store.jobs.submit("alice", spec)
    edit = {
        "session_id": old.id,
        "question_id": old.question.id,
        "action": "accept",
        "text": "Tidy the logs.",
    }

    await yard.http().post("/tools/vm_agent/live", json={"response": edit})

    new = [job for job in (await yard.store.jobs.page()).jobs if job.id != old.id]
    assert (await yard.store.jobs.get(old.id)).reason == "change_requested"
    assert [{name: getattr(job, name) for name in rules} for job in new] == ([] if agent else [rules])


async def test_what_cannot_be_done_says_what_to_send_and_queues_nothing(deploy):
    yard = await deploy().serve(worker=False)
    chat, task = Chat(yard), "Count the primes."
    for arguments, fix in [
        ({}, "Send task"),
        ({"task": "too short", "os": "ubuntu"}, "Send task"),
        ({"task": task}, "one of: ubuntu"),
        ({"task": task, "os": "data:image/png;base64,AA"}, "one of: ubuntu"),
        ({"task": task, "os": "ubuntu", "project": "My Project"}, "2 to 31 lower-case"),
        ({"task": task, "os": "ubuntu", "project": "x-"}, "2 to 31 lower-case"),
        ({"session_id": "0" * 32}, "exact id"),
        ({"session_id": "made-up", "task": task, "os": "ubuntu"}, "leave it out"),
        ({"answer": "yes"}, "session_id"),
        ({"cancel": True, "task": task, "os": "ubuntu"}, "session_id"),
    ]:
        said = await chat.call(**arguments)
        assert (said.startswith("CANNOT DO THAT: "), fix in said, "data:" in said) == (True, True, False), (
            said
        )
    assert (await yard.client("admin").jobs()).jobs == []


@pytest.mark.slow
async def test_a_task_for_the_other_system_is_queried_once(yard, model):
    chat, task = Chat(yard), model.script(say("Written."), task="Write cleanup.ps1 that empties the bin.")

    assert "Ask the user which system" in await chat.call(task=task, os="ubuntu")
    assert (await yard.client("admin").jobs()).jobs == []
    assert "Written." in await chat.call(task=task, os="ubuntu")


@pytest.mark.parametrize(
    ("task", "chosen", "belongs"),
    [
        ("Write a PowerShell module", "linux", "windows"),
        ("Write backup.sh", "windows", "linux"),
        ("Port cleanup.ps1 to bash", "linux", None),
        ("Draw two windows and call cursor.execute", "linux", None),
        ("Write cleanup.ps1", "windows", None),
    ],
)
def test_only_plain_signs_of_the_other_system_count(task, chosen, belongs):
    assert (other_system(task, chosen) or (None, None))[1] == belongs


@pytest.mark.slow
async def test_a_job_that_breaks_or_cannot_start_says_failed(deploy, model):
    yard = await deploy(limits={"queued_per_owner": 1}).serve()
    said = await Chat(yard).call(task=model.script(Raw(b'{"error": "no such model"}', 400)), os="ubuntu")
    assert said.startswith("FAILED: The model server answered 400: no such model")

    await yard.client("chat", "ann").submit(script="true", confirm="required")
    assert (await Chat(yard).call(task="One job too many.", os="ubuntu")).startswith("FAILED: ")


@pytest.mark.slow
async def test_when_the_wait_runs_out_the_job_goes_on_and_can_be_rejoined_and_cancelled(deploy, model):
    yard = await deploy(tool={"wait_seconds": 1, "abandon_seconds": 0.1}).serve()
    chat = Chat(yard)
    said = await chat.call(task=model.script(HANG), os="ubuntu")
    assert await chat.call(session_id=session_id(said)) == said, "our own reply must not start the clock"
    assert "without session_id" in await chat.call(
        session_id=session_id(said), task="Something else entirely."
    )

    stopped = await chat.call(session_id=session_id(said), cancel=True)
    assert stopped.startswith(("STOPPED BY THE USER", "STILL STOPPING"))
    await yard.settles()
    assert (await chat.call(session_id=session_id(said), cancel=True)).startswith("ALREADY OVER")
    assert (await chat.call(session_id=session_id(said))).startswith("STOPPED BY THE USER")


async def test_a_cancel_reports_only_what_has_been_confirmed(deploy):
    yard = await deploy(tool={"wait_seconds": 0.2}).serve(worker=False)
    chat = Chat(yard)
    queued = session_id(await chat.call(task="Never gets a slot.", os="ubuntu"))
    assert (await chat.call(session_id=queued, cancel=True)).startswith("STOPPED BY THE USER")

    deployment, _ = await yard.store.guests.records()
    await yard.store.guests.surveyed(deployment, "local", strangers=0)
    leased = session_id(await chat.call(task="Gets a slot and no worker.", os="ubuntu"))
    assert (await chat.call(session_id=leased, cancel=True)).startswith("STILL STOPPING")


@pytest.mark.slow
async def test_a_job_is_cancelled_when_its_last_caller_leaves_and_a_retry_joins_it_while_it_lives(
    deploy, model
):
    yard = await deploy(tool={"abandon_seconds": 0.3}, worker={"lease_seconds": 3}).serve()
    chat, task = Chat(yard), model.script(HANG)
    first, retry = chat.start(task, message_id="m1"), chat.start(task, message_id="m1")
    (listed,) = await chat.jobs()

    async def has_callers(count):
        return await yard.redis.zcard(yard.key("callers", listed["id"])) == count

    await until(lambda: has_callers(2))
    first.cancel()
    await until(lambda: has_callers(1))
    # Past the first caller's own lease, after which only the second can keep the job.
    await asyncio.sleep(3.5)
    job = await yard.store.jobs.get(listed["id"])
    assert not job.state.is_final, "a caller is still attached"

    retry.cancel()
    assert (await yard.final(job)).reason == "abandoned"
    again = chat.start(task, message_id="m1")
    assert len(await chat.jobs(2)) == 2
    again.cancel()


@pytest.mark.slow
async def test_a_retried_answer_does_not_answer_the_next_question(yard, model):
    task = model.script(
        call("ask_user", question="How many?"), call("ask_user", question="Delete all?"), repeat_result
    )
    chat = Chat(yard)
    session = session_id(await chat.call(task=task, os="ubuntu"))

    for _ in range(2):
        assert "Delete all?" in await chat.call(session_id=session, answer=5, message_id="m2")
    assert "Saw: 5" in await chat.call(session_id=session, answer=5, message_id="m3")


async def test_a_caller_that_leaves_while_redis_is_away_still_abandons_its_job(deploy, own_redis):
    yard = await deploy(own_redis.url, tool={"abandon_seconds": 0.1}, worker={"lease_seconds": 1}).serve(
        worker=False
    )
    chat = Chat(yard)
    calling = chat.start("Wait for a slot.")
    job = await yard.store.jobs.get((await chat.jobs())[0]["id"])
    own_redis.kill()
    calling.cancel()
    await asyncio.wait([calling])
    assert (await yard.http().get("/readyz")).status_code == 503
    own_redis.start()

    assert (await yard.final(job)).reason == "abandoned"


async def test_a_job_that_goes_on_has_a_link_to_watch_and_one_on_hold_says_so(deploy, model):
    yard = await deploy(tool={"wait_seconds": 0.1}).serve()
    chat = Chat(yard)
    said = await chat.call(task=model.script(HANG), os="ubuntu")
    job_id, token = re.search(rf"{yard.url}/#/jobs/(\w+)\?view=(\S+)", said).groups()
    assert (await yard.http(None).get(f"/v1/jobs/{job_id}?view={token}")).json()["id"] == session_id(said)

    await until(lambda: model.hanging)
    await yard.reaches(await yard.client("admin").hold(job_id), "waiting")
    assert (await chat.call(session_id=job_id)).startswith("ON HOLD:")
    assert "Only an operator" in await chat.call(session_id=job_id, answer="release")
