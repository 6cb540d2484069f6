"""Calls into jobs that are not manual, and who may make a call."""

import asyncio

import pytest

from guestyard import ApiError
from guestyard_worker.engine import phases
from tests.rig.basics import processes_with, unique_sleep, until
from tests.rig.deployment import secret
from tests.rig.model_server import call, repeat_result, say, shell

pytestmark = pytest.mark.slow

WAIT_FOR_THE_OWNER = "echo begun; until [ -s note ]; do sleep .05; done; cat note"


async def test_a_call_runs_beside_a_script(yard):
    job = await yard.client().submit(script=f"{WAIT_FOR_THE_OWNER}; until [ -e end ]; do sleep .05; done")
    guest = yard.client().guest_of(job.id)
    await guest.write("note", "from outside")
    await yard.prints(job, "from outside")
    # The script may end under this call, which is then answered too.
    assert (await guest.call("exec", command="touch end")).status in ("ok", "interrupted")
    assert (await yard.final(job)).report == "begun\nfrom outside"


async def test_an_agent_is_told_of_a_call_but_neither_its_model_nor_a_replay_gets_it(yard, model):
    task = model.script(shell(WAIT_FOR_THE_OWNER), call("ask_user", question="More?"), say("Done."))
    client = yard.client()
    job = await client.submit(task)
    await yard.prints(job, "begun")
    await client.guest_of(job.id).run("echo hello > note # the owner's own words")
    await client.answer(job.id, (await yard.reaches(job, "waiting")).question.id, "No.")

    assert (await yard.final(job)).steps == 3
    first, *_, last = (str(request["messages"]) for request in model.requests_for(task))
    assert ("hello" in last, "own words" in last) == (True, False)
    assert ("used this machine" in first, "used this machine" in last) == (False, True)
    assert [(event["way"], event["by"]) for event in await yard.events(job, "visit")] == [
        ("command", "alice")
    ]
    replay = await client.replay(job.id)
    assert [each.arguments["command"] for each in await yard.store.jobs.recorded_calls(replay.id)] == [
        WAIT_FOR_THE_OWNER
    ]


async def test_a_parked_guest_wakes_for_a_call_and_is_paused_again(yard, model, monkeypatch):
    monkeypatch.setattr(phases, "QUIET_SECONDS", 0.3)
    task = model.script(call("ask_user", question="Logged in?"), shell("cat /tmp/login"), repeat_result)
    client = yard.client()
    job = await yard.reaches(await client.submit(task), "waiting")

    async def is_paused():
        return (await client.get(job.id)).guest.state == "paused"

    await until(is_paused)
    assert (await client.guest_of(job.id).run("sleep 1; echo yes | tee /tmp/login")).stdout == "yes\n"
    await until(is_paused)
    await client.answer(job.id, job.question.id, "Yes.")
    assert (await yard.final(job)).report == "Saw: yes"


@pytest.mark.parametrize("kind", [{"script": "echo why > /tmp/log; false"}, {"manual": True}])
async def test_a_kept_jobs_log_can_be_read_and_what_a_call_changes_is_saved(yard, kind):
    client, setup = yard.client(), ["echo why > /tmp/log; false"] if "manual" in kind else []
    job = await client.wait((await client.submit(**kind, setup=setup, keep="on_failure")).id)
    guest = client.guest_of(job.id)

    assert (job.is_kept, await guest.read("/tmp/log")) == (True, b"why\n")
    await guest.write("fix", "x")
    await client.finish(job.id)
    assert (await yard.final(job)).state == "failed"
    assert [file.path for file in (await client.files(job.id)).files] == ["fix"]


async def test_only_the_owner_and_an_admin_get_in(deploy, model):
    scopes = {"member": ["jobs:run", "agents:run:lent"], "narrow": ["agents:run:plain"]}
    scopes["author"] = ["jobs:run", "agents:write"]
    keys = {name: {"secret": secret(name), "scopes": each} for name, each in scopes.items()}
    yard = await deploy(keys=keys).serve()
    await yard.client("author").save_agent(
        "lent", instructions="Go.", secrets={"A": "b" * 9}, run_as_author=True
    )
    await yard.client("author").save_agent("plain", instructions="Go.")
    asking = model.script(call("ask_user", question="Which?"))
    lent, plain = (
        await yard.client("member").run_agent("lent", asking),
        await yard.client("narrow").run_agent("plain", asking),
    )
    own = await yard.client().submit(manual=True)
    result = await yard.client().guest_of(own.id).call("exec", command="seq 99999")
    link = (await yard.http().post(f"/v1/jobs/{own.id}/link")).json()["token"]

    async def statuses(http, job):
        one, body = (
            f"/v1/jobs/{job.id}/calls/{result.call_id}",
            {"name": "exec", "arguments": {"command": ">in"}},
        )
        requests = [
            http.post(f"/v1/jobs/{job.id}/calls", json=body),
            http.post(f"/v1/jobs/{job.id}/keep-alive"),
            http.post(f"{one}/cancel"),
            *(http.get(one + rest) for rest in ("", "/streams/stdout", "/picture")),
        ]
        return {reply.status_code for reply in await asyncio.gather(*requests)}

    assert await statuses(yard.http("bob"), own) == {404}
    assert await statuses(yard.http(None, Authorization=f"Bearer {link}"), own) == {401}
    assert await statuses(yard.http("member"), lent) == await statuses(yard.http("narrow"), plain) == {403}
    assert (await yard.client("admin").guest_of(lent.id).run("ls")).stdout == ""
    assert (await yard.client("admin").guest_of(own.id).run("ls")).stdout == ""
    assert [event["by"] for event in await yard.events(own, "visit")] == ["admin"]

    await yard.client("admin").hold(own.id)
    with pytest.raises(ApiError, match="holds this job"):
        await yard.client().guest_of(own.id).run("true")
    await yard.client("admin").release(own.id)
    assert (await yard.client().guest_of(own.id).run("echo on")).stdout == "on\n"


async def test_a_command_keeps_a_kept_guest_only_while_its_caller_waits(deploy, monkeypatch):
    monkeypatch.setattr(phases, "QUIET_SECONDS", 0.3)
    yard = await deploy(limits={"keep_seconds": 6}).serve()
    client, (forever, marker) = yard.client(), unique_sleep()
    job = await client.wait((await client.submit(script="true", keep="always")).id)
    assert (await client.guest_of(job.id).run("sleep 8; echo over")).stdout == "over\n"
    # The attempt stays for a call, although its caller looks less often than QUIET_SECONDS.
    assert (await client.get(job.id)).attempts <= job.attempts + 1

    body = {"name": "exec", "arguments": {"command": f"touch made; {forever}", "timeout_seconds": 1e9}}
    assert (await yard.http().post(f"/v1/jobs/{job.id}/calls?wait=0", json=body)).status_code == 202
    end = await yard.final(job)
    assert (end.state, end.saved.files, processes_with(marker)) == ("done", 1, [])
