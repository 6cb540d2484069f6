import re

import pytest

from tests.rig.deployment import secret
from tests.rig.model_server import call

OPEN = {"/healthz", "/readyz", "/metrics", "/tools/openapi.json"}
LINKS = "/v1/links/"


async def routes(yard):
    paths = (await yard.http(None).get("/openapi.json")).json()["paths"]
    return [(method.upper(), path) for path, methods in paths.items() for method in methods]


async def test_every_route_but_health_and_descriptions_needs_a_key_with_the_scope(deploy):
    yard = await deploy().serve(worker=False)
    wrong = yard.http(None, Authorization=f"Bearer {secret('alice')}x")
    odd = yard.http(None, Authorization=b"Bearer \xff\xfe")

    for method, path in await routes(yard):
        url = re.sub(r"{\w+}", "0" * 32, path)
        lacking = yard.http("alice" if path.startswith("/v1/agents") else "author")
        replies = [await http.request(method, url, content="{") for http in (yard.http(None), wrong, odd)]
        replies.append(await lacking.request(method, url, content="{}"))
        # A link wants its signature, and no key stands in for that.
        refusals = [403] * 4 if path.startswith(LINKS) else [401, 401, 401, 403]
        assert [reply.status_code for reply in replies] == ([200] * 4 if path in OPEN else refusals), path


@pytest.mark.parametrize(
    ("owner", "stranger"),
    [
        (("alice", None), ("bob", None)),
        (("chat", "ann"), ("chat", "eve")),
        (("chat", "ann"), ("other-chat", "ann")),
        (("alice", None), ("chat", "alice")),
    ],
)
async def test_nobody_can_see_answer_or_cancel_anothers_job_by_any_route(yard, model, owner, stranger):
    def http(key, user):
        return yard.http(key, X_OpenWebUI_Chat_Id="c1", **({"X_Guestyard_User": user} if user else {}))

    mine, theirs = http(*owner), http(*stranger)
    task = model.script(call("ask_user", question="Secret question?"))
    submitted = await yard.client(*owner).submit(task, idempotency_key="same")
    job = await yard.reaches(submitted, "waiting")

    by_id = [(method, path) for method, path in await routes(yard) if "{job_id}" in path]
    assert len(by_id) >= 6
    for method, path in by_id:
        body = {"question_id": job.question.id, "text": "mine now"} if method == "POST" else None
        theirs_reply, unknown = [
            await theirs.request(method, re.sub(r"{\w+}", "a", path.replace("{job_id}", each)), json=body)
            for each in (job.id, "0" * 32)
        ]
        assert (theirs_reply.status_code, theirs_reply.text) == (
            403 if path.startswith(LINKS) else 404,
            unknown.text,
        ), path
    for more in ({}, {"answer": "mine now"}, {"cancel": True}):
        said = (await theirs.post("/tools/vm_agent", json={"session_id": job.id, **more})).json()
        assert said.startswith("CANNOT DO THAT: No job has")
    assert (await theirs.get("/v1/jobs")).json()["jobs"] == []
    assert job.id not in (await theirs.get("/v1/pool")).text
    assert (await yard.client(*stranger).submit(task, idempotency_key="same")).id != job.id

    assert job.id in (await mine.get("/v1/pool")).text
    assert (await mine.get(f"/v1/jobs/{job.id}")).json()["question"]["id"] == job.question.id
    assert (await yard.client("admin").cancel(job.id)).owner == job.owner


async def test_a_gateway_must_name_its_user_and_other_keys_cannot(deploy):
    yard, body = await deploy().serve(worker=False), {"script": "true"}
    for path in ("/v1/jobs", "/tools/vm_agent"):
        refused = await yard.http("chat").post(path, json=body)
        assert (refused.status_code, "X-OpenWebUI-User-Id" in refused.text) == (400, True)

    async def owner(key, **headers):
        return (await yard.http(key, **headers).post("/v1/jobs", json=body)).json()["owner"]

    assert (
        await owner("chat", X_OpenWebUI_User_Id="u-1")
        == await owner("chat", X_Guestyard_User="u-1")
        == "chat/u-1"
    )
    assert await owner("chat", X_Guestyard_User="Zoë".encode()) == "chat/Zoë"
    assert await owner("alice", X_Guestyard_User="bob") == "alice"


async def test_a_key_can_force_confirmation(deploy):
    yard = await deploy().serve(worker=False)
    job = await yard.client("strict").submit(script="true", confirm="never")
    assert (job.state, job.confirm) == ("confirming", "required")


async def test_only_an_admin_sees_what_a_provider_said_about_an_instance(deploy):
    yard = await deploy().serve(worker=False)
    deployment, _ = await yard.store.guests.records()
    cause = "Proxmox at https://pve.example.org:8006 does not answer."

    async def health(key):
        [instance] = (await yard.client(key).pool()).instances
        return instance.healthy, instance.problem

    await yard.store.guests.surveyed(deployment, "local", problem=cause)
    assert await health("admin") == (False, cause)
    assert await health("alice") == (False, "This instance is not available. An admin can see why.")
    await yard.store.guests.surveyed(deployment, "local", strangers=0)
    assert await health("alice") == (True, None)
