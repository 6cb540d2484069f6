"""The runner's half: archives in and out of a guest."""

import os

import pytest

from guestyard.saves.workspace import Workspace, remove_abandoned
from guestyard_vmpool.link import transfer
from guestyard_vmpool.link.transfer import fetch_archive, send_archive
from tests.rig.deployment import sandboxes


@pytest.mark.slow
async def test_a_restore_that_comes_again_or_late_changes_nothing(yard, monkeypatch):
    await yard.run(script="echo old > a", project="work")
    sent = []

    async def whole(archive):
        yield archive

    async def remembering(runner, pieces, *rest):
        sent.append((runner, b"".join([piece async for piece in pieces]), rest))
        return await send_archive(runner, whole(sent[0][1]), *rest)

    monkeypatch.setattr(transfer, "send_archive", remembering)
    script = "echo new > a; echo ready; until [ -e go ]; do sleep 0.02; done; cat a; ls /tmp"
    job = await yard.client().submit(script=script, project="work")
    await yard.prints(job, "ready")
    ((runner, archive, rest),) = sent
    await send_archive(runner, whole(archive), *rest)
    await runner.channel.write("/project/go", b"")

    assert (await yard.final(job)).report.split() == ["ready", "new"]


@pytest.mark.slow
async def test_only_what_changed_leaves_the_guest(yard, monkeypatch):
    await yard.run(script="head -c 300000 /dev/urandom > large", project="work")
    moved = []

    async def counting(*arguments):
        async for piece in fetch_archive(*arguments):
            moved.append(len(piece))
            yield piece

    monkeypatch.setattr(transfer, "fetch_archive", counting)
    job = await yard.run(script="touch large small", project="work")
    assert (job.saved.files, sum(moved) < 200) == (2, True)


@pytest.mark.slow
async def test_a_guest_that_has_lost_its_baseline_is_saved_whole(yard, unzipped):
    await yard.run(script="echo 1 > stays; touch goes", project="work")

    job = await yard.run(script="rm -r goes /run/guestyard/*/baselines", project="work")
    assert await unzipped(yard, job) == {"stays": b"1\n"}
    job = await yard.run(script="rm -r stays /run/guestyard/*/baselines", project="work")
    assert await unzipped(yard, job) == {}


@pytest.mark.slow
async def test_a_full_disk_does_not_stop_a_save_and_does_stop_a_start(deploy, tmp_path):
    yard = await deploy(instances={"local": sandboxes(ubuntu={"disk_mb": 2})}).serve()
    job = await yard.run(script="touch a b; cat /dev/zero > a; cat /dev/zero > b")
    assert (job.saved.size > 2**20, job.files_note) == (True, None)

    files = [tmp_path / "first", tmp_path / "large"]
    for file in files:
        file.write_bytes(os.urandom(3 * 2**19))
    job = await yard.run(script="true", files=files)
    assert (job.reason, "large: No space left" in job.report) == ("start_failed", True)


async def test_the_folder_of_a_killed_worker_is_removed_and_that_of_a_live_one_is_not(deploy):
    settings = deploy().settings
    live, dead = Workspace(settings), settings.data_dir / "work/dead"
    dead.mkdir()
    for folder in (live.folder, dead):
        os.utime(folder, (0, 0))

    remove_abandoned(settings)
    assert list(dead.parent.iterdir()) == [live.folder]
    live.close()


@pytest.mark.slow
async def test_files_and_projects_work_on_s3(deploy, s3_server, tmp_path):
    yard, data = await deploy(blobs=s3_server.settings()).serve(), os.urandom(6 * 2**20)
    (tmp_path / "in").write_bytes(data)
    await yard.run(script="mv in out; touch empty", files=[tmp_path / "in"], project="work")
    job = await yard.run(script="touch more", project="work")

    for name, content in {"out": data, "empty": b""}.items():
        assert (await yard.http().get(f"/v1/jobs/{job.id}/files/{name}")).content == content
    assert (await yard.http().delete("/v1/projects/work")).status_code == 204
    assert (await yard.http().get("/v1/projects")).json() == {"projects": []}
