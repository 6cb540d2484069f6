"""Deleting a job, an owner's usage, another owner's projects, and forgetting an owner."""

import asyncio
from contextlib import closing

import pytest

from guestyard import ApiError
from guestyard.blobs import Blobs, BlobStoreError, Shelf
from guestyard.saves.projects import Projects
from tests.rig.basics import processes_with, unique_sleep
from tests.rig.deployment import secret
from tests.rig.receiver import Receiver
from tests.rig.searching import all_in_redis, all_on_disk
from tests.worker.saves.looking import stored


async def run(yard, client, script, **fields):
    job = await yard.final(await client.submit(script=script, **fields))
    assert job.state == "done", job.report
    return job


async def test_only_its_owner_or_an_admin_deletes_a_job_and_only_once_it_has_ended(deploy):
    api = await deploy().serve(worker=False)
    job = await api.client().submit(script="true", confirm="required")
    path = f"/v1/jobs/{job.id}"
    token = (await api.http().post(f"{path}/link")).json()["token"]
    assert (await api.http().delete(path)).status_code == 409
    await api.client().cancel(job.id)

    tries = [await api.http(key).delete(path) for key in ("bob", "author", "admin", "alice")]

    assert [each.status_code for each in tries] == [404, 403, 204, 404]
    assert (await api.http(None).get(f"{path}?view={token}")).status_code == 404
    assert (await api.client().jobs()).jobs == []


async def test_only_an_admin_sees_others_usage_and_forgets_an_owner(deploy):
    api = await deploy().serve(worker=False)
    for client in (api.client(), api.client("chat", "a/b é")):
        await client.submit(script="true", confirm="required")

    async def listed(key, **options):
        return [(each.owner, each.jobs) for each in (await api.client(key).usage(**options)).owners]

    assert await listed("admin") == [("alice", 1), ("chat/a/b é", 1)]
    assert [await listed("alice"), await listed("bob")] == [[("alice", 1)], [("bob", 0)]]
    assert await listed("admin", owner="alice", storage=False) == [("alice", 1)]
    for path in ("usage?owner=alice", "projects?owner=alice", "projects?all_owners=true"):
        assert (await api.http("bob").get(f"/v1/{path}")).status_code == 403
    for key, path in (("alice", "owners/alice"), ("bob", "projects/shop?owner=alice")):
        assert (await api.http(key).delete(f"/v1/{path}")).status_code == 403
    assert [(await api.client("admin").forget(name)).jobs for name in ("chat", "chat/a/b é")] == [0, 1]
    assert await listed("admin") == [("alice", 1)]


@pytest.mark.slow
async def test_a_deleted_job_takes_its_own_files_and_leaves_those_of_projects_and_followers(deploy):
    yard = await deploy().serve()
    client, admin = yard.client(), yard.client("admin")
    first = await run(yard, client, "echo one > a")
    on_project = await run(yard, client, "echo two > b", project="shop")
    alone = await run(yard, client, "echo whisper | tee c")
    link = (await client.get(alone.id)).files_url
    follower = await client.submit(script="cat a", follows=first.id, confirm="required")
    assert (await client.usage()).owners[0].storage_bytes == sum(stored(yard).values())

    for job in (first, on_project, alone):
        await client.delete(job.id)

    assert "whisper" not in await all_in_redis(yard) + all_on_disk(yard.settings.data_dir / "blobs")
    assert (await yard.http(None).get(link)).status_code == 404
    await client.answer(follower.id, follower.question.id, decision="run")
    assert (await yard.final(follower)).report == "one"
    assert (await run(yard, client, "cat b", project="shop")).report == "two"
    (used,) = (await client.usage()).owners
    assert (used.jobs, used.guest_seconds > 0, used.storage_bytes) == (5, True, sum(stored(yard).values()))

    assert (await admin.projects()).projects == []
    listed = (await admin.projects(all_owners=True)).projects
    assert [(each.owner, each.name) for each in listed] == [("alice", "shop")]
    await admin.delete_project("shop", owner="alice")
    for job in (await client.jobs()).jobs:
        await client.delete(job.id)
    assert stored(yard) == {}


@pytest.mark.slow
async def test_deleting_a_job_keeps_a_save_that_had_yet_to_become_its_projects_head(deploy, monkeypatch):
    yard = await deploy().serve()
    await run(yard, yard.client(), "echo one > a", project="shop")
    advance, is_cut_off = Projects.advance, True

    async def died_before_moving_the_head(self, project, save_id):
        return is_cut_off or await advance(self, project, save_id)

    async def not_yet(self):
        pass

    monkeypatch.setattr(Projects, "advance", died_before_moving_the_head)
    monkeypatch.setattr(Projects, "advance_leftovers", not_yet)
    job = await run(yard, yard.client(), "echo two > a", project="shop")
    is_cut_off = False

    await yard.client().delete(job.id)

    assert (await run(yard, yard.client(), "cat a", project="shop")).report == "two"


@pytest.fixture
def failing_receiver():
    with closing(Receiver()) as receiver:
        receiver.statuses = [500]
        yield receiver


@pytest.mark.slow
async def test_forgetting_stops_live_jobs_can_be_cut_off_and_leaves_no_trace(
    deploy, failing_receiver, tmp_path, monkeypatch
):
    keys = failing_receiver.key("chat", gateway=True, scopes=["jobs:run", "agents:write"])
    keys["bob"] = {"secret": secret("bob"), "scopes": ["jobs:run", "agents:write", "agents:run:helper"]}
    yard = await deploy(keys=keys).serve()
    leaving, staying = yard.client("chat", "zebedee"), yard.client("chat", "zeb")
    sleep, marker = unique_sleep()
    kept = await run(yard, staying, "echo mine > a", project="shop")
    others = stored(yard)
    (upload := tmp_path / "in.txt").write_text("zebedee's upload")
    first = await run(yard, leaving, "echo zebedee > a", project="shop", files=[upload], idempotency_key="k")
    await run(yard, leaving, "echo zebedee > b", follows=first.id)
    for name in ("helper", "private"):
        await leaving.save_agent(name, instructions="Greet zebedee.")
    live = await leaving.submit(
        script=f"echo zebedee | tee c; {sleep}", project="shop", secrets={"A": "zebedee-1"}
    )
    await leaving.submit(script="echo zebedee", project="shop", priority="high")
    await yard.prints(live, "zebedee")

    async def away(self, names):
        raise BlobStoreError("The blob store is not available.")

    with monkeypatch.context() as outage:
        outage.setattr(Shelf, "remove", away)
        assert (await yard.http("admin").delete("/v1/owners/chat/zebedee")).status_code == 503
    assert processes_with(marker) == []
    with pytest.raises(ApiError, match="An admin is removing"):
        await leaving.submit(script="true")
    await asyncio.gather(*(yard.client("admin").forget("chat/zebedee") for _ in range(2)))

    assert stored(yard) == others
    assert "zebedee" not in await all_in_redis(yard)
    assert await yard.redis.keys(yard.key("once", "*")) == [
        yard.key("once", await yard.redis.hget(yard.key("job", kept.id), "once_key"))
    ]
    assert len(await yard.redis.keys(yard.key("follow-up", "*"))) == 1
    with pytest.raises(ApiError, match="another author's"):
        await yard.client("bob").save_agent("helper", instructions="Mine now.")
    assert (await run(yard, staying, "cat a", project="shop")).report == "mine"
    assert (await run(yard, leaving, "ls | wc -l", project="shop")).report == "0"


@pytest.mark.slow
async def test_with_no_worker_forgetting_answers_soon_and_the_client_asks_again(deploy, monkeypatch):
    monkeypatch.setattr("guestyard_api.jobs.removal.WAIT_SECONDS", 0)
    api = await deploy().serve(worker=False)
    deployment, _ = await api.store.guests.records()
    await api.store.guests.surveyed(deployment, "local", strangers=0)
    job = await api.client().submit(script="true")

    refused = await api.http("admin").delete("/v1/owners/alice")
    assert (refused.status_code, (await api.client().get(job.id)).state) == (409, "stopping")

    forgetting = asyncio.create_task(api.client("admin").forget("alice"))
    await asyncio.sleep(0.3)
    await api.client("admin").release_slot(job.guest.id)
    assert (await forgetting).jobs == 1


async def test_forgetting_an_author_ends_others_runs_that_have_the_authors_secrets(deploy):
    scopes = ["jobs:run", "agents:write", "agents:run:lent", "agents:run:plain"]
    keys = {name: {"secret": secret(name), "scopes": scopes} for name in ("alice", "bob")}
    api = await deploy(keys=keys).serve(worker=False)
    author, caller = api.client(), api.client("bob")
    await author.save_agent("lent", instructions="Go.", run_as_author=True, secrets={"A": "lent-token"})
    await author.save_agent("plain", instructions="Go.")
    runs = [await caller.run_agent(name, "Hello.") for name in ("lent", "plain")]
    assert "lent-token" in await all_in_redis(api)

    await api.client("admin").forget("alice")

    assert [(await caller.get(run.id)).state for run in runs] == ["cancelled", "queued"]
    assert "lent-token" not in await all_in_redis(api)


@pytest.mark.slow
async def test_forgetting_empties_a_folder_or_a_bucket_of_one_owner_whatever_their_name(
    deploy, blob_settings, tmp_path
):
    yard = await deploy(blobs=blob_settings).serve()
    blobs, name = Blobs(yard.settings), "a:b/../%2F *?#é"

    async def all_blobs():
        shelves = (
            blobs.jobs,
            blobs.saves,
            blobs.uploads,
            *(blobs.projects(f"chat/{each}") for each in ("a", name)),
        )
        return [sorted(await shelf.names()) for shelf in shelves]

    await run(yard, yard.client("chat", "a"), "echo mine > a", project="shop")
    others = await all_blobs()
    (upload := tmp_path / "in.txt").write_text("x")
    await run(yard, yard.client("chat", name), "cp in.txt a", project="shop", files=[upload])

    done = await yard.client("admin").forget(f"chat/{name}")

    assert (done.jobs, done.projects, done.uploads) == (1, 1, 1)
    assert await all_blobs() == others
    assert "a:b" not in await all_in_redis(yard)
