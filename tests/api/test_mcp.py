import asyncio
import subprocess
import sys

import pytest

from guestyard_api.chat_tool.description import DESCRIPTION
from tests.rig.basics import free_port, until
from tests.rig.chat import session_id
from tests.rig.model_server import HANG, call, repeat_result, say

BOTH_ERAS = pytest.mark.parametrize("mode", ["auto", "legacy"])


@pytest.fixture(scope="module")
def mcp():
    """Imported late, because collecting would cost every test process a second."""
    from tests.rig import mcp_client

    return mcp_client


async def two_replicas(yard):
    await yard.serve()
    yard.configure(api={"port": free_port()})
    await yard.serve(worker=False)
    return yard.url, f"http://127.0.0.1:{yard.settings.api.port}"


async def jobs(yard):
    return (await yard.client("admin").jobs()).jobs[::-1]


@BOTH_ERAS
async def test_the_one_tool_runs_a_job_and_bad_arguments_say_what_to_send(mcp, yard, model, mode):
    async with mcp.connect(yard.url, mode=mode, headers={"Host": "guestyard:8400"}) as user:
        (tool,) = (await user.client.list_tools()).tools
        assert (tool.name, tool.description) == ("vm_agent", DESCRIPTION)
        assert tool.input_schema["properties"]["os"]["enum"] == ["ubuntu"]

        for arguments, fix in [({}, "Send task"), ({"task": ["a"]}, "task: "), ({"task": "a\0"}, "NUL")]:
            said = await user.call(**arguments)
            assert (said[:15], fix in said, user.result.is_error) == ("CANNOT DO THAT:", True, True), said
        assert "Ran." in await user.call(task=model.script(say("Ran.")), os="ubuntu")
        assert not user.result.is_error


@pytest.mark.slow
@BOTH_ERAS
async def test_a_job_is_run_rejoined_and_cancelled_across_two_api_processes(mcp, deploy, model, mode):
    yard = deploy(tool={"abandon_seconds": 0.1})
    one, two, _ = await asyncio.gather(yard.start_api(), yard.start_api(free_port()), yard.serve_worker())
    async with mcp.connect(one.url, two.url, query="?wait=0.5", mode=mode) as user:
        said = await user.call(task=model.script(HANG), os="ubuntu")
        assert said.startswith("STILL WORKING")
        await until(lambda: model.hanging)
        user.ports.clear()
        for _ in range(2):
            assert session_id(await user.call(session_id=session_id(said))) == session_id(said)
        assert len(set(user.ports)) == 2
        assert (1, "Waiting for the model") in user.progress

        stopped = await user.call(session_id=session_id(said), cancel=True)
        assert stopped.startswith(("STOPPED BY THE USER", "STILL STOPPING"))
        assert (await yard.final((await jobs(yard))[0])).reason == "user"

        said = await user.call(task=model.script(say("Ran.")), os="ubuntu")
        async with asyncio.timeout(60):
            while said.startswith("STILL WORKING"):
                said = await user.call(session_id=session_id(said))
        assert "Ran." in said
    assert [record for api in (one, two) for record in api.records() if record["level"] == "error"] == []


@pytest.mark.slow
@BOTH_ERAS
async def test_progress_comes_while_the_call_waits_and_leaving_abandons_the_job(mcp, deploy, model, mode):
    yard = await deploy(tool={"abandon_seconds": 0.1}).serve()
    async with mcp.connect(yard.url, mode=mode) as user:
        calling = asyncio.create_task(user.call(task=model.script(HANG), os="ubuntu"))
        await until(lambda: user.progress and user.progress[-1][1] == "Waiting for the model")
        calling.cancel()
        await asyncio.wait([calling])

    assert [number for number, _ in user.progress] == list(range(1, len(user.progress) + 1))
    assert (await yard.final((await jobs(yard))[0])).reason == "abandoned"


async def test_forms_confirm_an_edited_task_and_answer_the_agent_across_replicas(mcp, deploy, model):
    yard = deploy()
    edited = model.script(call("ask_user", question="Tea?\x1b[2J", options=["green"]), repeat_result)
    person = mcp.Person(edited, "green")
    async with mcp.connect(*await two_replicas(yard), person=person) as user:
        user.ports.clear()
        said = await user.call(task="Make some coffee.", os="ubuntu", project="kitchen")

    assert (said.startswith("FINISHED"), "Saw: green" in said, edited in said) == (True, True, True)
    assert len(set(user.ports[:2])) == 2
    confirmation, question = person.forms
    assert confirmation.requested_schema["properties"]["text"]["default"] == "Make some coffee."
    assert "Tea?\\x1b[2J\n- green" in question.message
    old, new = await jobs(yard)
    assert (old.reason, old.guest, new.task, new.project) == ("change_requested", None, edited, "kitchen")


@pytest.mark.slow
async def test_only_an_accepted_form_runs_the_job(mcp, yard, model):
    task = model.script(say("Ran."))
    person = mcp.Person({"action": "decline"}, "In C.", {"action": "cancel"}, {"action": "accept"})
    async with mcp.connect(yard.url, person=person) as user:
        assert (await user.call(task=task, os="ubuntu")).startswith("STOPPED BY THE USER")
        said = await user.call(task=task, os="ubuntu")
        assert (said[:7], "In C." in said) == ("NOT YET", True)
        said = await user.call(task=task, os="ubuntu")
        assert said.startswith("NOT CONFIRMED")
        assert (await user.call(session_id=session_id(said), answer="run")).startswith("CANNOT DO THAT")
        assert model.requests == []
        assert "Ran." in await user.call(session_id=session_id(said))


@pytest.mark.slow
async def test_a_form_that_drops_the_line_breaks_has_not_edited_the_task(mcp, yard, model):
    task = model.script(say("Ran."), task="Do this.\nThen that.")
    async with mcp.connect(yard.url, person=mcp.Person("Do this.Then that.")) as user:
        assert "Ran." in await user.call(task=task, os="ubuntu")
    assert [job.task for job in await jobs(yard)] == [task]


@pytest.mark.slow
async def test_the_address_can_waive_the_confirmation_unless_the_key_demands_it(mcp, yard, model):
    task, person = model.script(say("Ran.")), mcp.Person({"action": "decline"})
    for key, opening in [("alice", "FINISHED"), ("strict", "STOPPED BY THE USER")]:
        async with mcp.connect(yard.url, key=key, query="?confirm=never", person=person) as user:
            assert (await user.call(task=task, os="ubuntu")).startswith(opening)


@pytest.mark.slow
async def test_questions_go_to_the_model_when_declined_or_past_the_clients_limit_on_forms(
    mcp, yard, model, monkeypatch
):
    monkeypatch.setattr("guestyard_api.chat_tool.mcp_server.MAX_FORMS", 1)
    task = model.script(call("ask_user", question="One?"), call("ask_user", question="Two?"), repeat_result)
    person = mcp.Person({"action": "decline"}, "1")
    async with mcp.connect(yard.url, query="?confirm=never", person=person) as user:
        said = await user.call(task=task, os="ubuntu")
        assert said.startswith("QUESTION FROM THE AGENT: One?")
        assert (await user.call(session_id=session_id(said))).startswith("QUESTION FROM THE AGENT: Two?")
        assert "Saw: 2" in await user.call(session_id=session_id(said), answer="2")


@pytest.mark.slow
@pytest.mark.parametrize(("mode", "has_forms"), [("auto", False), ("legacy", True)])
async def test_a_confirmation_that_cannot_be_shown_waits_in_the_console(mcp, deploy, model, mode, has_forms):
    yard = await deploy(public_url="https://yard.example.org").serve()
    person = mcp.Person() if has_forms else None
    async with mcp.connect(yard.url, key="strict", mode=mode, person=person) as user:
        said = await user.call(task=model.script(say("Ran.")), os="ubuntu")
        (job,) = await jobs(yard)
        assert f"https://yard.example.org/#/jobs/{job.id} " in said
        assert job.question.id not in said

        response = {"session_id": job.id, "question_id": job.question.id, "action": "accept"}
        refused = await user.call(session_id=job.id, answer="run", decision="run", response=response)
        assert refused.startswith("CANNOT DO THAT")
        waiting = asyncio.create_task(user.call(session_id=job.id, response=response))
        await until(lambda: yard.redis.zcard(yard.key("callers", job.id)))
        assert (await jobs(yard))[0].state == "confirming"

        await yard.client("strict").answer(job.id, job.question.id, decision="run")
        assert "Ran." in await waiting


async def test_the_keys_and_owners_are_those_of_the_other_routes(mcp, deploy):
    yard = await deploy().serve(worker=False)
    for key, status in [(None, 401), ("author", 403), ("chat", 400)]:
        assert (await yard.http(key).post("/mcp", json={})).status_code == status
    assert (await yard.http().post("/mcp", content=b" " * 2**21)).status_code == 413
    assert (await yard.http().post("/mcp?wait=soon", json={})).json()["field"] == "wait"
    assert (await yard.http().get("/mcp")).status_code == 405

    job = await yard.client("chat", "ann").submit("Wait for a slot.")
    for name, opening in [("eve", "CANNOT DO THAT"), ("ann", "STOPPED BY THE USER")]:
        async with mcp.connect(yard.url, key="chat", headers={"X-Guestyard-User": name}) as user:
            assert (await user.call(session_id=job.id, cancel=True)).startswith(opening)


@pytest.mark.parametrize("protocol", ["2025-11-25", "2026-07-28"])
async def test_a_page_on_a_foreign_origin_is_refused_even_with_a_key(deploy, protocol):
    yard = deploy(public_url="https://Yard.example.org:443/vms", api={"mcp_origins": "app://desktop"})
    await yard.serve(worker=False)
    meta = {"protocolVersion": protocol, "clientCapabilities": {}}
    params = {"_meta": {f"io.modelcontextprotocol/{name}": value for name, value in meta.items()}}
    body = {"jsonrpc": "2.0", "id": 1, "method": "tools/list", "params": params if protocol > "2026" else {}}
    http = yard.http(Host="foreign.example", MCP_Protocol_Version=protocol, Mcp_Method="tools/list")

    async def status(origin):
        return (await http.post("/mcp", json=body, headers={"Origin": origin} if origin else {})).status_code

    for origin in (None, yard.url, "http://localhost", "https://yard.example.org", "app://desktop"):
        assert await status(origin) == 200, origin
    for origin in ("http://foreign.example", "null", "http://yard.example.org", "http://localhost.example"):
        assert await status(origin) == 403, origin


@pytest.mark.slow
async def test_a_call_that_finds_redis_away_says_so(mcp, deploy, own_redis):
    yard = await deploy(own_redis.url).serve(worker=False)
    own_redis.kill()
    async with mcp.connect(yard.url) as user:
        said = await user.call(task="Count the primes.", os="ubuntu")
    assert (said.startswith("FAILED: The service is not available"), user.result.is_error) == (True, True)


@pytest.mark.slow
def test_no_role_loads_the_sdk_at_its_start():
    modules = "guestyard_api.service, guestyard_worker.service, guestyard_cli.main"
    subprocess.run(
        [sys.executable, "-c", f"import sys, {modules}; sys.exit('mcp' in sys.modules)"], check=True
    )
