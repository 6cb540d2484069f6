"""When a job's files are saved, and what a project's next job finds."""

import asyncio
import os
import subprocess

import pytest

from guestyard.blobs import BlobStoreError, Shelf
from guestyard.saves import git
from guestyard.saves.projects import Projects
from guestyard.store.attempt import Attempt
from guestyard.types.errors import LeaseLostError
from guestyard.types.spec import JobSpec, ProjectRef
from guestyard_worker.saves import saver
from guestyard_worker.saves.history import History
from guestyard_worker.service import WorkerService
from tests.rig.basics import until
from tests.rig.model_server import HANG, Raw, call, repeat_result, say, shell
from tests.worker.saves.looking import cloned, saves_of

WORK = ProjectRef(owner="alice", name="work")


async def contents(yard, project, key="alice"):
    job = await yard.client(key).submit(script="grep -r . . | sort", project=project)
    return [line[2:] for line in (await yard.final(job)).report.splitlines() if line.startswith("./")]


async def subjects(yard, job):
    """The history in a job's bundle, as a plain git reads it."""
    clone = await cloned(yard, f"/v1/jobs/{job.id}/bundle", "admin")
    return subprocess.check_output(["git", "-C", clone, "log", "--format=%s"], text=True).splitlines()


async def has_saved(yard, job):
    return await until(lambda: yard.events(job, "saved"))


async def test_a_project_continues_on_a_fresh_worker_with_an_empty_disk_and_an_empty_redis(deploy, tmp_path):
    shared = {"blobs": {"folder": str(tmp_path / "blobs")}}
    old = await deploy(**shared).serve()
    await old.run(script="echo 1 > stays; echo 1 > changes; echo 1 > goes; echo 1 > a", project="work")
    await old.run(script="echo 2 > changes; rm goes a; mkdir a; echo 2 > a/b", project="work")
    assert await old.redis.exists(old.key("next-heads")) == 0
    assert len(list((tmp_path / "blobs").glob("*/projects/*/work/*.json"))) == 1

    new = deploy(**shared)
    (tmp_path / "blobs" / old.settings.namespace).rename(tmp_path / "blobs" / new.settings.namespace)
    await new.serve()
    assert await contents(new, "work") == ["a/b:2", "changes:2", "stays:1"]
    assert list(new.settings.data_dir.glob("work/*")) == []


@pytest.mark.slow
async def test_an_empty_folder_can_take_a_files_place_and_give_it_back(yard):
    for script, kind in (
        ("touch a", "regular empty file"),
        ("rm a; mkdir a", "directory"),
        ("rmdir a; ln -s b a", "symbolic link"),
    ):
        await yard.run(script=script, project="work")
        assert (await yard.run(script="stat -c %F a", project="work")).report.strip() == kind


@pytest.mark.slow
async def test_two_owners_projects_never_meet_and_two_jobs_on_one_take_turns(yard):
    script = "n=$(cat count 2>/dev/null || echo 0); sleep 0.1; echo $((n + 1)) > count"
    jobs = [await yard.client(key).submit(script=script, project="same") for key in ("alice", "alice", "bob")]
    for job in jobs:
        await yard.final(job)

    assert (await contents(yard, "same"), await contents(yard, "same", "bob")) == (["count:2"], ["count:1"])


@pytest.mark.slow
async def test_a_cancelled_job_keeps_all_its_work_and_its_project_what_it_had_committed(
    deploy, model, unzipped
):
    yard = await deploy().serve()
    steps = shell("echo 1 > a"), call("commit", message="Add a"), shell("echo 2 > a; touch b"), HANG
    job = await yard.client().submit(model.script(*steps), project="work")
    await until(lambda: model.hanging)
    await yard.client().cancel(job.id)

    job = await yard.reaches(job, "cancelled")
    assert (await unzipped(yard, job), await contents(yard, "work")) == ({"a": b"2\n", "b": b""}, ["a:1"])
    assert (await subjects(yard, job), job.files_note) == ([job.task, "Add a"], None)


@pytest.mark.slow
async def test_work_is_saved_on_a_timer_during_a_long_command_and_a_long_model_call(deploy, model, unzipped):
    yard = await deploy(files={"autosave_seconds": 0.2}).serve()
    in_command = await yard.client().submit(script="touch a; sleep 999")
    in_model = await yard.client().submit(model.script(shell("touch a"), HANG))

    for job in (in_command, in_model):
        await has_saved(yard, job)
        await yard.client().cancel(job.id)
        assert await unzipped(yard, await yard.final(job)) == {"a": b""}
        assert len(await yard.events(job, "saved")) == 1


@pytest.mark.slow
async def test_work_is_saved_before_a_wait_and_is_not_restored_over_after_it(
    deploy, model, tmp_path, unzipped
):
    yard = await deploy().serve()
    await yard.run(script="echo old > kept; echo old > removed", project="work")
    (tmp_path / "input").write_text("old")
    steps = shell("echo new | tee kept input; rm removed"), call("ask_user", question="Go on?")
    task = model.script(*steps, shell("echo later > later"), say("Done."), task="Bring it up to date.")
    job = await yard.client().submit(task, project="work", files=[tmp_path / "input"])

    job = await yard.reaches(job, "waiting")
    assert await unzipped(yard, job) == {"kept": b"new\n", "input": b"new\n"}
    await yard.client().answer(job.id, job.question.id, "Yes")
    job = await yard.reaches(job, "done")
    assert await contents(yard, "work") == ["input:new", "kept:new", "later:later"]
    assert await subjects(yard, job) == [task, task, "Run a script"]


@pytest.mark.slow
async def test_a_hand_over_leaves_the_guests_unsaved_work_alone(deploy):
    yard = await deploy().serve(worker=False)
    async with WorkerService(yard.settings, yard.store).running():
        await yard.run(script="echo old > a", project="work")
        job = await yard.client().submit(script="echo new > a; echo ready; sleep 1", project="work")
        await yard.prints(job, "ready")
    await yard.serve_worker()

    assert ((await yard.final(job)).attempts, await contents(yard, "work")) == (2, ["a:new"])


@pytest.mark.slow
async def test_a_job_that_fails_is_saved_too(deploy, model, unzipped):
    yard = await deploy().serve()
    refusal = Raw(b"no", 401, {})
    jobs = {
        "script_failed": await yard.client().submit(script="touch a; exit 3"),
        "model_error": await yard.client().submit(model.script(shell("touch a"), refusal)),
    }
    for reason, job in jobs.items():
        assert ((await yard.final(job)).reason, await unzipped(yard, job)) == (reason, {"a": b""})


@pytest.mark.slow
async def test_the_time_limit_waits_for_a_slow_last_save(deploy, monkeypatch, unzipped):
    yard, put = await deploy(worker={"lease_seconds": 2}).serve(), Shelf.put

    async def slowly(*arguments, **options):
        await asyncio.sleep(1)
        await put(*arguments, **options)

    monkeypatch.setattr(Shelf, "put", slowly)
    job = await yard.run(script="touch a; sleep 999", limits={"seconds": 1})
    assert (job.reason, job.seconds > 3, await unzipped(yard, job)) == ("time_limit", True, {"a": b""})


@pytest.mark.slow
async def test_a_worker_that_has_lost_its_job_cannot_move_the_head(yard, monkeypatch):
    first = await yard.run(script="echo first > a", project="work")
    frozen, record = [], History.record

    async def freeze(history, saved, *rest):
        if saved != first.saved and not frozen:
            frozen.append((history, saved, *rest))
            await asyncio.Event().wait()
        await record(history, saved, *rest)

    monkeypatch.setattr(History, "record", freeze)
    stale = await yard.client().submit(script="echo stale > a", project="work")
    await until(lambda: frozen)
    await yard.client().cancel(stale.id)
    await yard.final(stale)

    with pytest.raises(LeaseLostError):
        await record(*frozen[0])
    await frozen[0][0].move_head()
    assert await contents(yard, "work") == ["a:first"]


@pytest.mark.slow
async def test_a_save_that_redis_took_counts_though_its_worker_never_moved_the_head(yard, monkeypatch):
    async def forget(*_):
        return True

    with monkeypatch.context() as patch:
        patch.setattr(History, "move_head", forget)
        patch.setattr(Projects, "advance_leftovers", forget)
        first = await yard.run(script="echo 1 > a", project="work")
        second = await yard.run(script="echo 2 >> a", project="work")
        assert await yard.redis.exists(yard.key("next-heads")) == 1
    projects = saves_of(yard).projects
    await projects.advance_leftovers()

    assert await yard.redis.exists(yard.key("next-heads")) == 0
    assert not await projects.advance(WORK, first.saved.id)
    assert (await projects.head(WORK)).save == second.saved.id
    assert await contents(yard, "work") == ["a:1", "a:2"]


@pytest.mark.slow
async def test_a_late_move_leaves_a_new_project_of_a_deleted_ones_name_alone(yard):
    projects = saves_of(yard).projects
    old = [await yard.run(script=f"touch {name}", project="work") for name in "ab"]
    await yard.http().delete("/v1/projects/work")
    job = await yard.run(script="touch c", project="work")

    assert [await projects.advance(WORK, each.saved.id) for each in old] == [False, False]
    assert (await projects.head(WORK)).save == job.saved.id


@pytest.mark.slow
async def test_of_two_saves_with_one_parent_only_one_becomes_the_head(deploy, blob_settings):
    yard = await deploy(blobs=blob_settings).serve()
    saves, job = saves_of(yard), await yard.run(script="touch a", project="work")
    head, manifest = await saves.head(WORK), await saves.stores.manifest(job.saved.id)
    rivals = [manifest.model_copy(update={"id": f"{manifest.id}{number}"}) for number in range(2)]

    assert [await saves.projects.replace(WORK, head, each) for each in rivals] == [True, False]
    assert (await saves.head(WORK)).save == rivals[0].id


async def test_a_save_is_on_the_disk_before_it_becomes_the_head(yard, monkeypatch):
    blobs, flushed = yard.settings.data_dir / "blobs", {}

    def fsync(descriptor):
        flushed.setdefault(os.fstat(descriptor).st_ino, list(blobs.glob("*/projects/*/work/*.json")))

    monkeypatch.setattr(os, "fsync", fsync)
    await yard.run(script="touch a", project="work")
    (store,) = blobs.glob("*/saves/*")
    parts = [store, *store.glob("*.pack"), *store.glob("*.json.gz")]
    assert [flushed[each.stat().st_ino] for each in parts] == [[], [], []]


@pytest.mark.slow
async def test_a_save_that_redis_has_lost_leaves_the_one_before_and_is_told_again(
    deploy, model, monkeypatch, unzipped
):
    yard, save, meanwhile = await deploy().serve(), Attempt.save, []
    calls = iter([save, save, None, save])

    async def lose_the_third(attempt, *arguments):
        if heard := next(calls):
            if arguments[1].files == 3:
                meanwhile.extend(await unzipped(yard, attempt.job))
            await heard(attempt, *arguments)

    monkeypatch.setattr(Attempt, "save", lose_the_third)
    steps = [step for name in "abc" for step in (shell(f"touch {name}"), call("commit"))]
    job = await yard.run(model.script(*steps, say("Done.")))

    assert (meanwhile, list(await unzipped(yard, job))) == (["a", "b"], ["a", "b", "c"])


@pytest.mark.slow
async def test_a_save_rides_out_a_short_outage_of_the_blob_store_and_reports_a_long_one(
    deploy, model, monkeypatch
):
    monkeypatch.setattr(saver, "SHORT_PATIENCE_SECONDS", 0)
    monkeypatch.setattr(saver, "FIRST_PAUSE_SECONDS", 0.001)
    yard, put, failures = await deploy().serve(), Shelf.put, [8]

    async def flaky(*arguments, **options):
        failures[0] -= 1
        if failures[0] >= 0:
            raise BlobStoreError("The blob store is not available.")
        await put(*arguments, **options)

    monkeypatch.setattr(Shelf, "put", flaky)
    assert (await yard.run(script="touch a")).saved.files == 1

    failures[0] = 1
    job = await yard.run(model.script(shell("touch a"), call("commit"), repeat_result))
    assert "could not be saved. The blob store is not available." in job.report
    assert (job.state, job.saved.files, job.files_note) == ("done", 1, None)


async def test_a_worker_with_no_git_says_so(yard, monkeypatch, tmp_path):
    monkeypatch.setattr(git, "PROGRAM", str(tmp_path / "git"))

    job = await yard.run(script="touch a .gitignore")
    assert (job.reason, "Install git" in job.files_note) == ("save_failed", True)


@pytest.mark.slow
async def test_a_lent_project_gives_its_files_and_not_its_past(yard):
    await yard.run(script="echo secret > past", project="lent")
    job = await yard.run(script="rm past; echo 1 > a", project="lent")
    lent = {"project": None, "starts_from": ProjectRef(owner="alice", name="lent"), "script": "echo 2 >> a"}
    spec = JobSpec(**dict(job) | lent)

    job = await yard.final(await yard.store.jobs.submit("bob", spec))
    assert await subjects(yard, job) == ["Run a script", "Start from a project's files"]
    assert await contents(yard, "lent") == ["a:1"]


@pytest.mark.slow
async def test_an_owner_lists_and_deletes_projects_within_a_quota(deploy):
    yard = await deploy(files={"projects_per_owner": 1}).serve()
    http, job = yard.http(), await yard.run(script="echo 1 > a", project="one")
    assert (await http.get("/v1/projects")).json() == {
        "projects": [{"name": "one", "commit": job.saved.commit}]
    }
    assert "already have 1 projects" in (await yard.run(script="true", project="two")).report
    assert (await yard.http("bob").delete("/v1/projects/one")).status_code == 404

    busy = await yard.client().submit(script="sleep 999", project="one")
    assert (await http.delete("/v1/projects/one")).status_code == 409
    await yard.client().cancel(busy.id)
    await yard.final(busy)
    assert (await http.delete("/v1/projects/one")).status_code == 204
    assert (await yard.run(script="true", project="two")).state == "done"
    assert await contents(yard, "one") == []
