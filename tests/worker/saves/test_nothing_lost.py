"""Work survives a cancel, an outage, a limit and a restored Redis, or the job says what did not."""

import asyncio
import errno
import os
from types import SimpleNamespace

import pytest

from guestyard.blobs import Blobs, BlobStoreError, Shelf
from guestyard.saves.expiry import remove_job
from guestyard.saves.pack import PackWriter
from guestyard.saves.stores import Stores
from guestyard.types.masks import Masks
from guestyard.types.spec import JobSpec
from guestyard_vmpool.link import transfer
from guestyard_worker.saves import last_save
from guestyard_worker.saves.history import History
from tests.rig.basics import until
from tests.rig.deployment import sandboxes
from tests.rig.model_server import call, say, shell
from tests.worker.saves.looking import as_source, cloned, fetched, git, saves_of, stored

BUSY = "echo work > a; echo ready; sleep 999"


async def busy(yard, script=BUSY, **fields):
    job = await yard.client().submit(script=script, **fields)
    await yard.prints(job, "ready")
    return job


async def names_in(yard, project):
    return (await yard.run(script="ls -A; echo .", project=project)).report.split()[:-1]


async def test_a_cancel_stops_the_commands_and_then_saves(yard, monkeypatch):
    counts, fetch = [], transfer.fetch_archive

    async def watched(runner, packing):
        for _ in range(2):
            counts.append(await runner.channel.read("/project/count", 2**20))
            await asyncio.sleep(0.2)
        async for piece in fetch(runner, packing):
            yield piece

    monkeypatch.setattr(transfer, "fetch_archive", watched)
    count = "while :; do echo >> count; sleep 0.01; done"
    job = await busy(yard, f"echo > count; setsid sh -c '{count}' & echo ready; {count}")
    await yard.client().cancel(job.id)

    job = await yard.reaches(job, "cancelled")
    assert counts == [await fetched(yard, f"/v1/jobs/{job.id}/files/count")] * 2
    assert (job.guest.state, job.files_note) == ("stopped", None)


@pytest.mark.slow
async def test_a_cancelled_jobs_work_enters_its_project_only_when_it_is_followed(yard):
    await yard.run(script="touch first", project="work")
    job = await busy(yard, project="work")
    await yard.redis.set(yard.key("cancel", job.id), 1)
    await yard.reaches(job, "cancelled")
    assert await names_in(yard, "work") == ["first"]

    after = await yard.run(script="touch b", follows=job.id, project="work")
    for each in (job, after):
        await remove_job(Blobs(yard.settings), each.id)
    assert (after.files_note, await names_in(yard, "work")) == (None, ["a", "b", "first"])


@pytest.mark.slow
async def test_following_an_older_job_does_not_roll_its_project_back(yard):
    old = await yard.run(script="touch a", project="work")
    await yard.run(script="touch b", project="work")

    job = await yard.run(script="ls; touch c", follows=old.id, project="work")
    assert (job.report.strip(), job.saved.files, "project has moved on" in job.files_note) == ("a", 2, True)
    assert await names_in(yard, "work") == ["a", "b"]


@pytest.mark.slow
async def test_a_hold_that_expires_keeps_the_work(deploy):
    yard = await deploy(limits={"hold_seconds": 0.5}).serve()
    job = await busy(yard)
    await yard.client("admin").hold(job.id)

    assert (await yard.final(job)).reason == "unanswered"
    assert await fetched(yard, f"/v1/jobs/{job.id}/files/a") == b"work\n"


@pytest.mark.slow
async def test_a_job_says_what_was_lost_when_no_last_save_is_made(yard, monkeypatch):
    discarded = await busy(yard)
    await yard.http().post(f"/v1/jobs/{discarded.id}/cancel", json={"discard": True})
    assert (await yard.final(discarded)).saved is None

    async def never(*_):
        await asyncio.Event().wait()

    monkeypatch.setattr(transfer, "stop_commands", never)
    monkeypatch.setattr(last_save, "GUEST_SECONDS", 0.1)
    stubborn = await busy(yard)
    await yard.client().cancel(stubborn.id)
    lost = await busy(yard)
    guest = (await yard.client().get(lost.id)).guest
    await yard.store.guests.surveyed((await yard.store.guests.records())[0], guest.instance, dead=[guest.id])

    jobs = [await yard.final(job) for job in (discarded, stubborn, lost)]
    assert [job.files_note.removeprefix("Any files that the job made were lost. ") for job in jobs] == [
        "It was discarded, as asked.",
        "The guest did not hand it over within 0.1 s.",
        "The guest was lost.",
    ]
    await yard.settles()


@pytest.mark.slow
async def test_a_cancelled_guest_does_not_wait_for_a_slow_blob_store(yard, monkeypatch):
    put, is_back = Shelf.put, asyncio.Event()

    async def stalled(*arguments, **options):
        stalling.append(True)
        await is_back.wait()
        await put(*arguments, **options)

    async def once_fetched(tasks, timeout=None):
        return await (
            until(lambda: stalling) if timeout == last_save.GUEST_SECONDS else wait(tasks, timeout=timeout)
        )

    stalling, wait = [], asyncio.wait
    monkeypatch.setattr(Shelf, "put", stalled)
    monkeypatch.setattr(asyncio, "wait", once_fetched)
    job = await busy(yard)
    await yard.client().cancel(job.id)
    await yard.settles()

    assert (await yard.client().get(job.id)).state == "stopping"
    is_back.set()
    assert (await yard.reaches(job, "cancelled")).saved.files == 1


@pytest.mark.slow
@pytest.mark.parametrize("fault", ["blob store", "disk"])
async def test_a_job_whose_work_cannot_be_saved_fails_and_leaves_nothing(deploy, monkeypatch, fault):
    yard, put, tries = await deploy(files={"save_seconds": 1}).serve(), Shelf.put, []

    async def no_manifest(shelf, name, *arguments, **options):
        if name.endswith(".json.gz"):
            tries.append(await yard.guests())
            raise BlobStoreError("The blob store is not available.")
        await put(shelf, name, *arguments, **options)

    def full(_):
        tries.append(None)
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(
        *((Shelf, "put", no_manifest) if fault == "blob store" else (PackWriter, "finish", full))
    )
    job = await yard.run(script="touch a; echo Made it.", project="work")

    assert (job.state, job.reason, job.saved) == ("failed", "save_failed", None)
    assert job.report.startswith("Made it.")
    assert (fault in job.report, len(tries) > 1, {"local": []} in tries) == (True, True, False)
    assert (stored(yard), list(yard.settings.data_dir.glob("work/*"))) == ({}, [])


@pytest.mark.slow
@pytest.mark.parametrize("project", [None, "work"])
async def test_a_worker_that_thaws_in_a_failed_save_leaves_its_successors_save(yard, monkeypatch, project):
    first = await yard.run(script="touch first", project=project)
    job = await yard.run(script="echo work > a", project=project)
    began = SimpleNamespace(
        job=job.model_copy(update={"base": None, "saved": None}), guest=job.guest, masks=Masks()
    )
    frozen = History(began, saves_of(yard), yard.settings.files)
    parent = await frozen.snapshot(job.saved if project else None)

    async def failing(*_):
        raise BlobStoreError("The blob store is not available.")

    monkeypatch.setattr(Stores, "put", failing)
    plan = frozen.plan(await frozen.place_after(parent), parent)
    with pytest.raises(BlobStoreError):
        await frozen.make(plan, None, lambda draft: draft.seal("Late\n"))
    await frozen.tidy()
    frozen.drop_workspace()

    await remove_job(Blobs(yard.settings), first.id)
    await yard.http().delete("/v1/projects/work")
    assert await fetched(yard, f"/v1/jobs/{job.id}/files/a") == b"work\n"


@pytest.mark.slow
async def test_no_removal_is_sent_for_a_save_that_is_tried_again(yard, monkeypatch):
    """A removal that timed out could still arrive, after the next try."""
    put, tries, removed = Stores.put, [], []

    async def fails_once(stores, save):
        tries.append(save.manifest.id)
        if len(tries) == 1:
            raise BlobStoreError("The blob store is not available.")
        await put(stores, save)

    async def discard(_, save_id):
        removed.append(save_id)

    monkeypatch.setattr(Stores, "put", fails_once)
    monkeypatch.setattr(Stores, "discard", discard)
    job = await yard.run(script="touch a")

    assert (len(tries), tries[-1], job.saved.id in removed) == (2, job.saved.id, False)


@pytest.mark.slow
async def test_a_save_that_was_stored_and_never_recorded_goes_with_its_job(yard, monkeypatch):
    blobs, first = Blobs(yard.settings), await yard.run(script="touch a", project="work")
    # As after a restore from a backup that was taken in the middle of that save.
    await (
        saves_of(yard).stores.unaccepted(first.id).put(first.saved.id, b'{"owner": "alice", "name": "work"}')
    )
    await remove_job(blobs, first.id)
    before = stored(yard)

    async def never_recorded(*_):
        """To the blob store and to Redis, this is a worker that was killed here."""

    with monkeypatch.context() as patch:
        patch.setattr(History, "record", never_recorded)
        job = await yard.run(script="git init -q; git commit -q --allow-empty -m b", project="work")
    assert sum(name.endswith(".pack") for name in stored(yard).keys() - before) == 2

    await remove_job(blobs, job.id)
    assert (stored(yard), await names_in(yard, "work")) == (before, ["a"])


@pytest.mark.slow
async def test_no_limit_drops_the_only_copy_of_a_file(deploy, unzipped):
    yard = await deploy(files={"job_mb": 1, "job_files": 50}).serve()
    await yard.run(
        script="echo 1 > moved; echo 22 > joined; touch goes; echo build > .gitignore", project="work"
    )

    litter = "mkdir build; mv moved build; rm goes; cd build; touch $(seq 60)"
    job = await yard.run(script=litter, project="work")
    assert (job.state, set(await unzipped(yard, job))) == ("done", {".gitignore", "joined", "moved"})

    job = await yard.run(script="mv joined large; truncate -s 2M large; touch small", project="work")
    assert (job.reason, "large (it would take" in job.report) == ("save_failed", True)
    assert set(await unzipped(yard, job)) == {".gitignore", "joined", "moved", "small"}


@pytest.mark.slow
async def test_a_tracked_file_that_outgrows_the_limit_is_lost_work_though_a_gitignore_names_it(deploy):
    yard = await deploy(files={"job_mb": 1}).serve()
    first = await yard.run(
        script="git init -q; echo '*.bin' > .gitignore; echo 1 > a.bin; git add -f .; git commit -qm 1"
    )

    assert (await yard.run(script="truncate -s 2M a.bin", follows=first.id)).reason == "save_failed"
    assert (await yard.run(script="truncate -s 2M b.bin", follows=first.id)).reason == "completed"


@pytest.mark.slow
async def test_an_upload_that_no_save_can_hold_still_reaches_the_guest(deploy, tmp_path, unzipped):
    yard = await deploy(files={"job_mb": 1}).serve()
    (tmp_path / "large").write_bytes(bytes(2**21))

    job = await yard.run(script="wc -c < large > size", files=[tmp_path / "large"])
    assert (job.state, await unzipped(yard, job)) == ("done", {"size": b"2097152\n"})

    job = await yard.run(script="printf x | dd of=large conv=notrunc", files=[tmp_path / "large"])
    assert (job.reason, "Not saved: large" in job.files_note) == ("save_failed", True)


@pytest.mark.slow
async def test_whatever_was_saved_starts_again(deploy):
    yard = await deploy(instances={"local": sandboxes(ubuntu={"disk_mb": 8})}).serve()
    script = "head -c 7M /dev/urandom > full; truncate -s 7M hole1 hole2"
    assert (await yard.run(script=script, project="work")).saved.size == 21 * 2**20

    assert await names_in(yard, "work") == ["full", "hole1", "hole2"]


@pytest.mark.slow
async def test_a_full_history_loses_no_work_and_has_a_way_out(deploy):
    yard = await deploy(files={"history_mb": 1}).serve()
    for _ in range(2):
        await yard.run(script="head -c 600K /dev/urandom > data", project="work")
    job = await yard.run(script="touch new", project="work")
    assert (job.reason, "DELETE /v1/projects/work/history" in job.report) == ("save_failed", True)
    assert await names_in(yard, "work") == ["data"]

    assert (await yard.http().delete("/v1/projects/work/history")).status_code == 204
    assert (await yard.run(script="true", follows=job.id, project="work")).state == "done"
    for each in (await yard.client().jobs()).jobs:
        await remove_job(Blobs(yard.settings), each.id)
    assert sum(stored(yard).values()) < 700_000
    assert git(await cloned(yard, "/v1/projects/work/bundle"), "ls-files").split() == ["data", "new"]


@pytest.mark.slow
async def test_a_job_whose_own_saves_are_over_the_limit_still_gets_its_last(deploy, model):
    yard = await deploy(files={"history_mb": 1}).serve()
    steps = [shell("head -c 600K /dev/urandom > data"), call("commit")] * 2
    job = await yard.run(model.script(*steps, shell("touch last"), say("Done.")))

    notes = [event["note"] for event in await yard.events(job, "saved")]
    assert ["files.history_mb" in (note or "") for note in notes] == [False, True, False]
    assert (job.state, job.saved.files) == ("done", 2)


@pytest.mark.slow
async def test_a_job_that_redis_has_brought_back_does_not_roll_its_project_back(yard):
    first = await yard.run(script="touch a", project="work")
    await yard.run(script="touch precious", project="work")
    await yard.client("admin").pause()
    job = await yard.client().submit(script="touch again", project="work")
    # As in a snapshot that was taken when this job had its project, and the other had not run.
    await yard.redis.hset(yard.key("job", job.id), "saved", first.saved.model_dump_json())
    await yard.redis.hset(yard.key("next-heads"), "alice/work", first.saved.id)
    await yard.client("admin").resume()

    job = await yard.final(job)
    assert (job.saved.files, "is not in the project" in job.files_note) == (2, True)
    assert await names_in(yard, "work") == ["a", "precious"]


@pytest.mark.slow
async def test_a_job_that_redis_has_brought_back_does_not_put_its_source_in_the_project_again(yard, tmp_path):
    (tmp_path / "source").mkdir()
    (tmp_path / "source/a").touch()
    job = await yard.run(script="touch b", source=await as_source(yard, tmp_path / "source"), project="work")
    await yard.run(script="touch precious", project="work")
    # As in a snapshot that was taken while it was queued.
    await yard.redis.delete(*await yard.redis.keys(yard.key("*", job.id)))
    job = await yard.final(await yard.store.jobs.submit("alice", JobSpec(**dict(job)), job_id=job.id))

    assert "is not in the project" in job.files_note
    assert await names_in(yard, "work") == ["a", "b", "precious"]


@pytest.mark.slow
async def test_a_job_that_runs_again_in_a_new_guest_does_not_replace_what_it_saved_before(yard, tmp_path):
    (tmp_path / "source").mkdir()
    (tmp_path / "source/a").touch()
    job = await yard.run(
        script="touch precious", source=await as_source(yard, tmp_path / "source"), project="work"
    )
    await yard.redis.delete(*await yard.redis.keys(yard.key("*", job.id)))
    again = JobSpec(**dict(job) | {"script": "touch less"})
    job = await yard.final(await yard.store.jobs.submit("alice", again, job_id=job.id))

    assert ("is not in the project" in job.files_note, await names_in(yard, "work")) == (
        True,
        ["a", "precious"],
    )


@pytest.mark.slow
async def test_a_head_whose_write_was_repeated_counts_as_written(yard, monkeypatch):
    create = Shelf.create

    async def twice(*arguments):
        await create(*arguments)
        return await create(*arguments)

    monkeypatch.setattr(Shelf, "create", twice)
    assert (await yard.run(script="touch a", project="work")).files_note is None
    assert (await yard.http().delete("/v1/projects/work/history")).status_code == 204
    assert await names_in(yard, "work") == ["a"]


@pytest.mark.slow
async def test_a_job_goes_on_from_its_own_saves_that_redis_has_lost(yard, model):
    steps = shell("touch a"), call("commit"), shell("touch b"), call("ask_user", question="More?")
    job = await yard.client().submit(model.script(*steps, shell("touch c"), say("Done.")), project="work")
    job = await yard.reaches(job, "waiting")
    earlier = await saves_of(yard).stores.manifest(
        (await saves_of(yard).stores.manifest(job.saved.id)).parent
    )
    await yard.redis.hset(yard.key("job", job.id), "saved", earlier.summary.model_dump_json())
    await yard.client().answer(job.id, job.question.id, "Yes")

    assert ((await yard.final(job)).files_note, await names_in(yard, "work")) == (None, ["a", "b", "c"])


@pytest.mark.slow
async def test_storage_grows_with_what_changed(yard):
    await yard.run(
        script="for n in $(seq 2000); do echo $n > $n; done; head -c 1M /dev/urandom > a", project="work"
    )
    sizes = [sum(stored(yard).values())]
    for script in ("true", "cp a copy; mv 1 one"):
        await yard.run(script=script, project="work")
        sizes.append(sum(stored(yard).values()))

    assert (sizes[1] - sizes[0], sizes[2] - sizes[1] < 100_000) == (0, True)


@pytest.mark.slow
async def test_shared_files_go_with_the_last_that_needs_them(yard):
    blobs, first = Blobs(yard.settings), await yard.run(script="echo 1 > a", project="work")
    await yard.client("admin").pause()
    follower = await yard.client().submit(script="cat a; touch b", follows=first.id, idempotency_key="once")
    await yard.client().submit(script="cat a; touch b", follows=first.id, idempotency_key="once")
    assert (await yard.http().delete("/v1/projects/work")).status_code == 204
    assert await fetched(yard, f"/v1/jobs/{first.id}/files/a") == b"1\n"

    await remove_job(blobs, first.id)
    await yard.client("admin").resume()
    assert (await yard.final(follower)).report.strip() == "1"
    await cloned(yard, f"/v1/jobs/{follower.id}/bundle")
    await remove_job(blobs, follower.id)
    assert stored(yard) == {}


@pytest.mark.slow
async def test_one_download_reads_a_small_part_of_a_large_save(yard, monkeypatch):
    job, spans, chunks = await yard.run(script="seq 3000 | xargs touch; echo x > 1500"), [], Shelf.chunks

    def counted(shelf, name, span=None):
        spans.append(span)
        return chunks(shelf, name, span)

    monkeypatch.setattr(Shelf, "chunks", counted)
    assert await fetched(yard, f"/v1/jobs/{job.id}/files/1500") == b"x\n"
    assert (len(spans), sum(end - start for start, end in spans) < 5000) == (2, True)
