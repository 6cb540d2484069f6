"""A write that comes late, from a process that was frozen or a request that timed out, loses no work."""

import asyncio
from contextlib import suppress
from pathlib import Path
from types import SimpleNamespace

import pytest

from guestyard.blobs import Blobs, BlobStoreError, Shelf
from guestyard.saves.expiry import remove_job
from guestyard.saves.stores import Stores
from guestyard.store.attempt import Attempt
from guestyard.types.errors import ConflictError, LeaseLostError
from guestyard.types.masks import Masks
from guestyard.types.spec import JobSpec, ProjectRef
from guestyard_vmpool.link import transfer
from guestyard_worker.saves import history
from guestyard_worker.saves.starting import Start
from tests.rig.model_server import call, say, shell
from tests.worker.saves.looking import as_source, cloned, fetched, saves_of

WORK = ProjectRef(owner="alice", name="work")


async def names_in(yard, project):
    job = await yard.run(script="ls -A", project=project)
    return job.report.split()


def freeze_at(monkeypatch, owner, method):
    """The first call sets `frozen`, and waits for `thaw` before it does anything."""
    original, gate = getattr(owner, method), SimpleNamespace(frozen=asyncio.Event(), thaw=asyncio.Event())

    async def waiting(*arguments, **options):
        if not gate.frozen.is_set():
            gate.frozen.set()
            await gate.thaw.wait()
        return await original(*arguments, **options)

    monkeypatch.setattr(owner, method, waiting)
    return gate


def let_a_minute_pass(monkeypatch):
    earlier = history.time
    monkeypatch.setattr(history, "time", SimpleNamespace(time=lambda: earlier.time() + 60))


@pytest.mark.slow
async def test_a_pack_that_lands_after_the_next_try_does_not_damage_the_save(yard, monkeypatch):
    await yard.run(script="touch first", project="work")
    put, late = Shelf.put, []

    async def times_out_once(shelf, name, content, **options):
        if isinstance(content, Path) and not late:
            late.append((shelf, name, content.read_bytes()))
            let_a_minute_pass(monkeypatch)
            raise BlobStoreError("The blob store is not available.")
        await put(shelf, name, content, **options)

    monkeypatch.setattr(Shelf, "put", times_out_once)
    job = await yard.run(script="echo work > a", project="work")
    await put(*late[0])

    assert await fetched(yard, f"/v1/jobs/{job.id}/files/a") == b"work\n"
    assert ((await cloned(yard, "/v1/projects/work/bundle")) / "a").read_text() == "work\n"


@pytest.mark.slow
async def test_a_job_ends_with_its_last_save_though_redis_has_gone_back_to_an_earlier_one(
    yard, model, monkeypatch, unzipped
):
    save, finish, saves = Attempt.save, Attempt.finish, []

    async def noting(attempt, base, saved, *rest):
        saves.append(saved)
        await save(attempt, base, saved, *rest)

    async def after_a_fail_over(attempt, outcome):
        await yard.redis.hset(yard.key("job", attempt.job.id), "saved", saves[0].model_dump_json())
        await finish(attempt, outcome)

    monkeypatch.setattr(Attempt, "save", noting)
    monkeypatch.setattr(Attempt, "finish", after_a_fail_over)
    job = await yard.run(model.script(shell("touch a"), call("commit"), shell("touch b"), say("Done.")))

    assert (job.state, list(await unzipped(yard, job))) == ("done", ["a", "b"])


@pytest.mark.slow
async def test_a_cancelled_job_ends_with_its_last_save_though_redis_has_lost_it(yard, monkeypatch):
    end = Attempt.end_last_save

    async def after_a_fail_over(attempt, lost):
        await yard.redis.hdel(yard.key("job", attempt.job.id), "saved")
        await end(attempt, lost)

    monkeypatch.setattr(Attempt, "end_last_save", after_a_fail_over)
    job = await yard.client().submit(script="echo work > a; echo ready; sleep 999")
    await yard.prints(job, "ready")
    await yard.client().cancel(job.id)

    await yard.reaches(job, "cancelled")
    assert await fetched(yard, f"/v1/jobs/{job.id}/files/a") == b"work\n"


@pytest.mark.slow
async def test_the_files_of_a_message_that_come_again_do_not_replace_later_work(
    yard, model, monkeypatch, tmp_path
):
    send, sent = transfer.send_archive, []

    async def whole(archive):
        yield archive

    async def remembering(runner, pieces, *rest):
        sent.append((runner, b"".join([piece async for piece in pieces]), rest))
        return await send(runner, whole(sent[-1][1]), *rest)

    monkeypatch.setattr(transfer, "send_archive", remembering)
    (tmp_path / "a").write_text("sent\n")
    edit = "sed -i s/sent/work/ a; echo edited; until [ -e go ]; do sleep 0.02; done"
    job = await yard.client().submit(
        model.script(call("ask_user", question="Ready?"), shell(edit), say("Done."))
    )
    job = await yard.reaches(job, "waiting")
    await yard.client().tell(job.id, "Use this.", files=[tmp_path / "a"])
    await yard.client().answer(job.id, job.question.id, "Yes")
    await yard.prints(job, "edited")
    ((runner, archive, rest),) = sent
    await send(runner, whole(archive), *rest)
    await runner.channel.write("/project/go", b"")

    assert (await yard.final(job)).state == "done"
    assert await fetched(yard, f"/v1/jobs/{job.id}/files/a") == b"work\n"


async def test_a_late_drop_of_a_history_leaves_the_store_of_a_later_drop(yard, monkeypatch):
    job, saves = await yard.run(script="touch a", project="work"), saves_of(yard)
    head = await saves.head(WORK)
    gate = freeze_at(monkeypatch, Stores, "held_by")
    late = asyncio.create_task(saves.drop_history(WORK, head))
    await gate.frozen.wait()
    assert (await yard.http().delete("/v1/projects/work/history")).status_code == 204
    gate.thaw.set()
    with suppress(ConflictError):
        await late

    await remove_job(Blobs(yard.settings), job.id)
    assert await names_in(yard, "work") == ["a"]


@pytest.mark.slow
@pytest.mark.parametrize("step", [(Shelf, "remove"), (Stores, "let_go")], ids=["heads", "stores"])
async def test_a_late_removal_of_a_project_leaves_a_new_one_of_its_name(yard, monkeypatch, step):
    await yard.run(script="touch old", project="work")
    gate = freeze_at(monkeypatch, *step)
    late = asyncio.create_task(saves_of(yard).projects.remove(WORK))
    await gate.frozen.wait()
    assert (await yard.http().delete("/v1/projects/work")).status_code == 204
    let_a_minute_pass(monkeypatch)
    job = await yard.run(script="touch new", project="work")
    gate.thaw.set()
    await late

    await remove_job(Blobs(yard.settings), job.id)
    assert await names_in(yard, "work") == ["new"]


@pytest.mark.slow
async def test_a_late_head_of_a_removed_project_does_not_replace_a_new_one_of_its_name(yard, monkeypatch):
    projects = saves_of(yard).projects
    await yard.run(script="touch first", project="work")
    head = await projects.head(WORK)
    old = await yard.run(script="touch old", project="work")
    await yard.http().delete("/v1/projects/work")
    let_a_minute_pass(monkeypatch)
    await yard.run(script="touch new", project="work")

    await projects.replace(WORK, head, await saves_of(yard).stores.manifest(old.saved.id))
    assert await names_in(yard, "work") == ["new"]


@pytest.mark.slow
async def test_a_late_head_does_not_bring_a_removed_project_back(yard):
    saves = saves_of(yard)
    await yard.run(script="touch first", project="work")
    head = await saves.head(WORK)
    job = await yard.run(script="touch second", project="work")
    await yard.client().delete_project("work")

    assert not await saves.projects.replace(WORK, head, await saves.stores.manifest(job.saved.id))
    assert (await yard.client().projects()).projects == []


@pytest.mark.slow
async def test_a_late_start_does_not_let_a_restored_job_roll_its_project_back(yard, monkeypatch, tmp_path):
    (tmp_path / "source").mkdir()
    (tmp_path / "source/a").touch()
    job = await yard.run(script="touch b", source=await as_source(yard, tmp_path / "source"), project="work")
    await yard.run(script="touch precious", project="work")

    # It was frozen just after it had found that the job had no first save.
    async def refused(*_):
        raise LeaseLostError

    async def not_yet(*_):
        monkeypatch.setattr(Shelf, "has", has)
        return False

    began = job.model_copy(update={"base": None, "saved": None})
    attempt = SimpleNamespace(job=began, guest=job.guest, masks=Masks(), save=refused)
    frozen = history.History(attempt, saves_of(yard), yard.settings.files)
    has = Shelf.has
    monkeypatch.setattr(Shelf, "has", not_yet)
    with pytest.raises(LeaseLostError):
        await Start(frozen, yard.settings).run()
    frozen.drop_workspace()

    await yard.redis.delete(*await yard.redis.keys(yard.key("*", job.id)))
    await yard.final(await yard.store.jobs.submit("alice", JobSpec(**dict(job)), job_id=job.id))
    assert await names_in(yard, "work") == ["a", "b", "precious"]
