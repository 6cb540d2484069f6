import asyncio
import re
import time

import pytest

from guestyard.links import Links
from guestyard.types.spec import JobSpec, Limits, PastMessage, ProjectRef
from tests.rig.basics import until

READABLE = {"", "/report", "/events", "/screenshot", "/files", "/files.zip", "/files/{path}"}


async def token_for(yard, job):
    made = (await yard.http().post(f"/v1/jobs/{job.id}/link")).json()
    assert made["url"] == f"{yard.url}/#/jobs/{job.id}?view={made['token']}"
    return made["token"]


async def test_a_link_opens_its_own_job_for_reading_and_nothing_else(deploy):
    yard = await deploy().serve(worker=False)
    job, other = [await yard.client().submit(script="true") for _ in range(2)]
    await yard.client().cancel(job.id)
    view, nobody = {"view": await token_for(yard, job)}, yard.http(None)

    opened = set()
    for path, methods in (await nobody.get("/openapi.json")).json()["paths"].items():
        for method in methods if "security" in next(iter(methods.values())) else ():
            own, others = [
                await nobody.request(method, re.sub(r"{\w+}", each.id, path), params=view)
                for each in (job, other)
            ]
            assert others.status_code in (401, 403), path
            if own.status_code != 401:
                assert own.status_code in (200, 404), path
                opened.add((method, path))
    assert opened == {("get", "/v1/jobs/{job_id}" + rest) for rest in READABLE}


async def test_a_link_that_is_altered_or_old_is_refused(deploy):
    yard = await deploy(files={"link_seconds": 0.1}).serve(worker=False)
    job = await yard.client().submit(script="true")
    token, nobody = await token_for(yard, job), yard.http(None)

    async def refusal(token):
        reply = await nobody.get(f"/v1/jobs/{job.id}", params={"view": token})
        return reply.json()["detail"] if reply.status_code == 403 else ""

    assert "not valid" in await refusal(f"9{token}")
    assert "expired" in await until(lambda: refusal(token))


@pytest.mark.slow
async def test_no_download_link_outlasts_the_link_that_showed_it(yard, monkeypatch):
    job = await yard.run(script="echo kept > kept.txt")
    with monkeypatch.context() as patched:
        patched.setattr(Links, "_expiry", lambda *_: int(time.time()) + 600)
        view = {"view": await token_for(yard, job)}

    seen, listed = [
        (await yard.http(None).get(f"/v1/jobs/{job.id}{rest}", params=view)).json() for rest in ("", "/files")
    ]

    urls = [seen["files_url"], listed["zip_url"], listed["files"][0]["url"]]
    assert {re.search(r"token=(\d+)", url)[1] for url in urls} == {view["view"].partition("-")[0]}
    assert (await yard.http(None).get(urls[2])).text == "kept\n"


async def test_a_stream_and_a_wait_end_when_their_link_expires(deploy):
    yard = await deploy(files={"link_seconds": 0.1}).serve(worker=False)
    job, nobody = await yard.client().submit(script="true"), yard.http(None)

    async def read_to_the_end(rest):
        params = {"view": await token_for(yard, job)} | ({} if rest else {"wait": 3600})
        return (await nobody.get(f"/v1/jobs/{job.id}{rest}", params=params)).status_code == 200

    # A link this short may expire before it is opened, so each is tried until one has been.
    async with asyncio.timeout(30):
        await asyncio.gather(until(lambda: read_to_the_end("/events")), until(lambda: read_to_the_end("")))
    assert (await yard.client().get(job.id)).state == "queued"


async def test_a_link_picks_no_confirmation_up_and_shows_no_earlier_conversation(deploy):
    yard = await deploy().serve(worker=False)
    spec = JobSpec(
        kind="task",
        task="Go on.",
        image="ubuntu",
        confirm="required",
        limits=Limits(seconds=9, steps=9),
        instructions="private",
        conversation="private",
        starts_from=ProjectRef(owner="private", name="private"),
        run_as="private",
        owner_email="private@example.org",
        history=[PastMessage(role="user", text="private")],
    )
    job = await yard.store.jobs.submit("alice", spec)
    view, nobody = {"view": await token_for(yard, job)}, yard.http(None)

    async with nobody.stream("GET", f"/v1/jobs/{job.id}/events", params=view) as events:
        await anext(events.aiter_lines())
    seen = await nobody.get(f"/v1/jobs/{job.id}", params=view)

    assert seen.json()["question"]["seen"] is False
    assert "private" not in seen.text
    assert (await yard.client().get(job.id)).history == spec.history
