import asyncio
import json

import pytest

from guestyard import ApiError, Client, UnreachableError
from tests.rig.basics import free_port, until
from tests.rig.deployment import secret
from tests.rig.model_server import HANG, call, repeat_result


def parse_sse(text):
    blocks = [
        dict(line.split(": ", 1) for line in block.split("\n"))
        for block in text.strip().split("\n\n")
        if block
    ]
    return [(int(block["id"]), block["event"], json.loads(block["data"])) for block in blocks]


async def test_a_script_goes_in_and_its_report_comes_back(yard):
    http = yard.http()
    accepted = await http.post(
        "/v1/jobs", json={"script": "echo hi", "image": " Ubuntu ", "labels": {"a": "b"}}
    )
    assert accepted.status_code == 202

    job = (await http.get(accepted.headers["Location"], params={"wait": 60})).json()
    expected = {
        "id": accepted.json()["id"],
        "state": "done",
        "reason": "completed",
        "report": "hi",
        "acceptance": "unchecked",
        "exit_code": 0,
        "question": None,
        "owner": "alice",
        "image": "ubuntu",
        "attempts": 1,
        "steps": 1,
        "queue_position": None,
        "release_url": None,
        "labels": {"a": "b"},
    }
    assert {name: job[name] for name in expected} == expected
    assert job["guest"] == {"id": job["guest"]["id"], "instance": "local", "state": "stopped"}
    assert job["created_at"] <= job["started_at"] <= job["finished_at"]
    entries = (await http.get(f"/v1/jobs/{job['id']}/transcript")).json()["entries"]
    assert [entry["type"] for entry in entries] == ["reply", "call", "result"]


async def test_waiting_returns_at_a_question_or_when_the_time_is_up(yard, model):
    client = yard.client()
    busy = await client.submit(model.script(HANG))
    assert not (await client.wait(busy.id, 0.2)).state.is_final

    asking = await client.submit(model.script(call("ask_user", question="Which?")))
    assert (await client.wait(asking.id)).question.text == "Which?"


async def test_events_stream_live_resume_after_an_id_and_end_with_the_job(yard):
    job = await yard.client().submit(script="echo one; sleep 0.6; printf 'two\\n\\ndata: x\\n'")
    path = f"/v1/jobs/{job.id}/events"
    response = await yard.http().get(path)
    events = parse_sse(response.text)

    assert response.headers["Content-Type"].startswith("text/event-stream")
    assert [(number, kind) for number, kind, _ in events] == [
        (n, e["type"]) for n, (*_, e) in enumerate(events, 1)
    ]
    assert "".join(event["text"] for _, kind, event in events if kind == "output") == "one\ntwo\n\ndata: x\n"
    assert {"state", "status", "tool_call", "tool_result"} < {kind for _, kind, _ in events}
    assert events[-1][2]["state"] == "done"
    assert parse_sse((await yard.http(Last_Event_ID="3").get(path)).text) == events[3:]
    assert [event async for event in yard.client().events(job.id, after=len(events))] == []


@pytest.mark.slow
async def test_many_watchers_share_one_subscriber_and_do_not_depend_on_it(deploy, own_redis):
    yard = await deploy(own_redis.url).serve(worker=False)
    job, http = await yard.client().submit(script="true"), yard.http()
    lines = []
    for _ in range(30):
        response = await http.send(http.build_request("GET", f"/v1/jobs/{job.id}/events"), stream=True)
        lines.append(response.aiter_lines())
        await anext(lines[-1])
    assert len(own_redis.client.client_list("pubsub")) == 1
    assert len(own_redis.client.client_list()) < 20

    # The subscriber is cut off and stays so, while scripts can still publish.
    own_redis.client.execute_command("ACL", "SETUSER", "default", "-psubscribe")
    own_redis.client.client_kill_filter(_type="pubsub")
    await yard.client().cancel(job.id)
    for stream in lines:
        assert '"cancelled"' in "".join([line async for line in stream])


async def test_an_idempotency_key_gives_the_same_job_and_refuses_another_body(deploy):
    http = (await deploy().serve(worker=False)).http(Idempotency_Key="abc")
    first = await http.post("/v1/jobs", json={"script": "true", "project": "shop"})
    again = await http.post("/v1/jobs", json={"project": "shop", "script": "true"})

    assert (again.status_code, again.json()["id"]) == (202, first.json()["id"])
    assert (await http.post("/v1/jobs", json={"script": "false"})).status_code == 409
    assert len((await http.get("/v1/jobs")).json()["jobs"]) == 1


async def test_a_full_queue_is_429_with_retry_after(deploy):
    http = (await deploy(limits={"queued_per_owner": 1}).serve(worker=False)).http()
    first, second = [await http.post("/v1/jobs", json={"script": "true"}) for _ in range(2)]

    assert (first.status_code, first.json()["queue_position"], second.status_code) == (202, 1, 429)
    assert int(second.headers["Retry-After"]) > 0


async def test_redis_away_is_503_and_not_ready_but_alive(deploy, own_redis):
    http = (await deploy(own_redis.url).serve(worker=False)).http()
    own_redis.kill()

    refused = await http.post("/v1/jobs", json={"script": "true"})
    assert (refused.status_code, "Retry-After" in refused.headers) == (503, True)
    assert [(await http.get(path)).status_code for path in ("/healthz", "/readyz")] == [200, 503]
    own_redis.start()
    assert (await http.get("/readyz")).status_code == 200


async def test_a_full_redis_is_503(deploy, own_redis):
    http = (await deploy(own_redis.url).serve(worker=False)).http()
    own_redis.client.config_set("maxmemory", 1)

    assert (await http.post("/v1/jobs", json={"script": "true"})).status_code == 503
    own_redis.client.config_set("maxmemory", 0)
    assert (await http.get("/v1/jobs")).json()["jobs"] == []


async def test_listing_pages_and_filters(deploy):
    client = (await deploy().serve(worker=False)).client()
    ids = [(await client.submit(script="true")).id for _ in range(3)]
    await client.cancel(ids[1])

    first = await client.jobs(limit=2)
    rest = await client.jobs(cursor=first.next)
    assert ([job.id for job in first.jobs + rest.jobs], rest.next) == (ids[::-1], None)
    assert [job.id for job in (await client.jobs(state="cancelled")).jobs] == [ids[1]]


async def test_an_answer_needs_the_open_questions_id_and_the_right_fields(yard, model):
    client = yard.client()
    job = await client.submit(
        model.script(call("ask_user", question="Which?"), repeat_result), confirm="required"
    )

    async def refusal(*arguments, **fields):
        with pytest.raises(ApiError) as caught:
            await client.answer(job.id, *arguments, **fields)
        return caught.value.status, caught.value.field

    assert await refusal("other", decision="run") == (409, None)
    assert await refusal(job.question.id, "yes") == (422, "decision")
    await client.answer(job.id, job.question.id, decision="run")
    asked = (await yard.reaches(job, "waiting")).question
    assert await refusal(job.question.id, decision="run") == (409, None)
    assert await refusal(asked.id, " ") == (422, "text")
    assert await refusal(asked.id, "x" * 20_001) == (422, "text")
    await client.answer(job.id, asked.id, 'Ünï "code"')
    assert (await yard.final(job)).report == 'Saw: Ünï "code"'


async def test_the_pool_shows_caps_guests_and_workers(deploy):
    yard = await deploy(
        instances={"a": {"provider": "sandbox", "max_guests": 2, "images": {"ubuntu": {"warm": 1}}}}
    ).serve()

    async def warm():
        return [guest for guest in (await yard.client().pool()).guests if guest.state == "warm"]

    (guest,) = await until(warm)
    pool = await yard.client().pool()
    assert [(each.name, each.healthy, each.guests, each.max_guests) for each in pool.instances] == [
        ("a", True, 1, 2)
    ]
    assert [worker.max_jobs for worker in pool.workers] == [50]
    assert (await yard.run(script="true")).guest.id == guest.id


async def test_the_synchronous_client_does_the_same(yard):
    def use():
        with Client(yard.url, secret("alice")) as client:
            job = client.submit(script="echo sync")
            assert next(client.events(job.id)).state == "queued"
            return list(client.events(job.id))[-1].state, client.wait(job.id).report

    assert await asyncio.to_thread(use) == ("done", "sync")


def test_a_wrong_address_fails_at_once():
    with Client(f"http://127.0.0.1:{free_port()}", "key") as client, pytest.raises(UnreachableError):
        client.jobs()
