"""An API and its clients beside processes of another version, or with other settings."""

import asyncio
import json

import pytest

from guestyard.store import Store
from guestyard.types.agents import AgentDefinition, RunRequest
from guestyard.types.errors import ApiError
from guestyard.types.requests import JobLimits, JobRequest, RecordedCall
from guestyard.types.spec import JobSpec, Limits
from guestyard_api.jobs.idempotency import fingerprint
from tests.rig.deployment import GUESTYARD, clean_environment, sandboxes, secret

CALLS = [{"name": "shell", "arguments": {"command": "ls"}}]


class LaterLimits(JobLimits):
    disk_mb: int = 100


class LaterCall(RecordedCall):
    retries: int = 0


class LaterRequest(JobRequest):
    climate: str = "mild"
    limits: LaterLimits = LaterLimits()
    calls: list[LaterCall] | None = None


@pytest.fixture
async def api(deploy):
    return await deploy(limits={"guests": 0}).serve(worker=False)


def test_a_later_field_changes_a_fingerprint_only_when_it_is_used():
    body = {"calls": CALLS, "limits": {"steps": 3}}
    assert fingerprint(LaterRequest(**body)) == fingerprint(JobRequest(**body))
    uses = [
        {},
        {"climate": "cold"},
        {"limits": {"steps": 3, "disk_mb": 1}},
        {"calls": [CALLS[0] | {"retries": 1}]},
    ]
    assert len({fingerprint(LaterRequest(**body | each)) for each in uses}) == len(uses)


def test_fingerprints_are_those_that_the_last_release_stored():
    assert fingerprint(JobRequest(calls=CALLS, limits={"seconds": 9})) == "d98791ba39a7cdd2c7ce51ac87be5f9c"
    assert (
        fingerprint("a", RunRequest(message="Hi", history=[{"role": "user", "text": "x"}]))
        == "66273c4c07ef3de213e3e98f66ceb33c"
    )


async def test_a_repeat_gives_its_job_after_its_image_has_left_the_settings(api):
    client = api.client()
    job = await client.submit(script="true", image="ubuntu", idempotency_key="k")
    api.configure(instances={"local": sandboxes(other={})})
    await Store(api.redis, api.settings).configure()

    assert (await client.submit(script="true", image="ubuntu", idempotency_key="k")).id == job.id
    for key, status in (("k", 409), ("new", 422)):
        with pytest.raises(ApiError) as refused:
            await client.submit(script="false", image="ubuntu", idempotency_key=key)
        assert refused.value.status == status


async def test_rules_of_a_later_version_are_obeyed(api):
    rules = json.loads(await api.redis.hget(api.key("meta"), "rules"))
    rules["limits"] |= {"disk_mb": 1, "job_steps": 7}
    await api.redis.hset(api.key("meta"), "rules", json.dumps(rules))
    assert (await api.client().submit(script="true")).limits.steps == 7
    assert (await api.client().pool()).max_guests == 0


async def test_no_job_is_built_from_a_record_whose_fields_would_be_left_out(api):
    class LaterAgent(AgentDefinition):
        climate: str = "mild"
        limits: LaterLimits = LaterLimits()

    class LaterSpec(JobSpec):
        climate: str = "mild"

    for name, climate in (("plain", "mild"), ("closed", "cold")):
        definition = LaterAgent(instructions="Help.", climate=climate)
        await api.store.agents.save(name, definition, "admin", is_admin=False)
    spec = LaterSpec(
        kind="task", image="gone", model="gone", limits=Limits(seconds=9, steps=9), climate="cold"
    )
    job = await api.store.jobs.submit("admin", spec)
    http = api.http("admin")

    assert (await http.get("/v1/jobs")).json()["jobs"][0]["model"] == "gone"
    assert (await http.post("/v1/agents/plain/runs", json={"message": "Hi"})).status_code == 202
    for path, body in (("/v1/agents/closed/runs", {"message": "Hi"}), (f"/v1/jobs/{job.id}/replay", None)):
        response = await http.post(path, json=body)
        assert (response.status_code, "climate" in response.json()["detail"]) == (503, True)


@pytest.mark.slow
async def test_an_unknown_final_state_ends_a_wait_and_is_no_success(api):
    client = api.client()
    job = await client.submit(script="true")
    await api.redis.hset(api.key("job", job.id), "state", "migrating")
    assert not (await client.wait(job.id, timeout=0)).has_ended

    ending = {"state": "evicted", "reason": "preempted", "report": "It gave way."}
    await api.redis.hset(api.key("job", job.id), mapping=ending | {"finished_at": 1, "events": 4})
    events = [{"type": "weather"}, {"type": "state", "state": "migrating"}, {"type": "state", **ending}]
    for number, event in enumerate(events, 2):
        text = json.dumps(event | {"id": number, "job_id": job.id, "at": 1})
        await api.redis.xadd(api.key("events", job.id), {"json": text}, id=f"{number}-0")

    assert (await client.wait(job.id)).model_dump(include=set(ending)) == ending
    environment = clean_environment(GUESTYARD_URL=api.url, GUESTYARD_KEY=secret("alice"))
    pipe = asyncio.subprocess.PIPE
    watch = await asyncio.create_subprocess_exec(
        *GUESTYARD, "watch", job.id, env=environment, stdout=pipe, stderr=pipe
    )
    output, errors = await watch.communicate()
    assert (watch.returncode, output.strip()) == (1, b"It gave way.")
    assert b"evicted (preempted)" in errors
