"""What a guest leaves in its project folder, and what one that has replaced its runner could hand back."""

import gzip
import io
import itertools
import os
import stat
import tarfile
import zipfile

import pytest

from guestyard_vmpool.link import transfer
from guestyard_vmpool.runner import scanning
from guestyard_vmpool.runner.archive import header

LIMITS = {"job_mb": 1, "job_files": 50}


def file(path, content=b"x"):
    return header(path, size=len(content), executable=False) + content


@pytest.fixture
async def yard(deploy):
    return await deploy(files=LIMITS).serve()


@pytest.fixture
def hand_back(yard, monkeypatch):
    """Runs a job on the project `work`, whose guest answers with these pieces when asked for its files."""

    async def run(pieces):
        async def fetch_archive(*_):
            for piece in pieces:
                yield piece

        with monkeypatch.context() as patch:
            patch.setattr(transfer, "fetch_archive", fetch_archive)
            return await yard.run(script="true", project="work")

    return run


async def test_no_link_is_followed_no_hook_is_run_and_what_is_left_out_is_named(
    yard, unzipped, tmp_path, monkeypatch
):
    secret, trap = tmp_path / "secret", tmp_path / "trap"
    secret.write_text("of the host")
    (tmp_path / ".gitconfig").write_text(f'[core]\nfsmonitor = "touch {trap}"\n[nonsense')
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("GIT_OBJECT_DIRECTORY", str(trap))
    script = f"""
        ln -s {secret} link; ln -s / root; mkfifo pipe; echo ok > good
        mkdir -p .git/hooks sub/.GiT; printf '#!/bin/sh\\ntouch {trap}' > .git/hooks/post-commit
        chmod +x .git/hooks/*; printf '[core]\\nfsmonitor = touch {trap}' | tee .git/config sub/.GiT/config
    """
    job = await yard.run(script=script)

    links = {"link": str(secret).encode(), "root": b"/"}
    assert (await unzipped(yard, job), trap.exists()) == ({"good": b"ok\n", **links}, False)
    assert (await yard.http().get(f"/v1/jobs/{job.id}/files/link")).content == links["link"]
    assert (await yard.http().get(f"/v1/jobs/{job.id}/files/root{secret}")).status_code == 404
    assert "pipe (a device, pipe or socket); sub/.GiT (a name that is git's own)" in job.files_note


async def test_names_that_could_do_harm_are_left_out_and_shown_as_text(yard, unzipped):
    job = await yard.run(script=r"touch good $'\e[2J' $'a\nb' $'\xff' '..\up' 'git~1' '.git .'")

    assert await unzipped(yard, job) == {"good": b""}
    assert (job.reason, job.files_note.isprintable()) == ("save_failed", True)
    for part in ("control character", "leads out of its folder", "git's own", "and 1 more"):
        assert part in job.files_note


@pytest.mark.slow
async def test_what_breaks_a_limit_is_left_out_and_the_work_beside_it_is_kept(yard, unzipped):
    await yard.run(script="echo small > grows", project="work")
    script = """
        truncate -s 900M grows; mkdir -p litter src/__pycache__ node_modules env; (cd litter; touch $(seq 60))
        touch src/a.py src/__pycache__/a.pyc node_modules/x env/pyvenv.cfg
    """
    job = await yard.run(script=script, project="work")

    assert await unzipped(yard, job) == {"grows": b"small\n", "src/a.py": b""}
    for part in (
        "grows (it would take the job's files over 1 MiB)",
        "over 50 files",
        "env (installed packages)",
    ):
        assert part in job.files_note
    job = await yard.run(script="touch $(seq 60)", project="work")
    assert (job.reason, "(it would take the job over 50 files)" in job.files_note) == ("save_failed", True)
    assert {"grows", "src/a.py"} < set(await unzipped(yard, job))


@pytest.mark.slow
async def test_what_is_new_gives_way_to_what_the_project_has(yard, unzipped):
    await yard.run(script="truncate -s 700K old; mkdir had; cd had; touch $(seq 30)", project="work")
    script = "truncate -s 500K new; touch small; mkdir more; cd more; touch $(seq 20)"

    job = await yard.run(script=script, project="work")
    assert {path.partition("/")[0] for path in await unzipped(yard, job)} == {"old", "had", "small"}


@pytest.mark.slow
async def test_paths_that_lead_elsewhere_are_left_out(yard, hand_back, unzipped, tmp_path):
    target = tmp_path / "escaped"
    paths = [
        "../../../escaped",
        str(target),
        "a/../../b",
        "C:\\x",
        ".git/hooks/x",
        "a/.g\u200cit/config",
        "a//b",
        "",
    ]
    job = await hand_back([gzip.compress(b"".join(map(file, [*paths, "good", "x" * 300])))])

    assert await unzipped(yard, job) == {"good": b"x"}
    assert "../../../escaped (its name leads out of its folder)" in job.files_note
    assert "(its name is an absolute path)" in job.files_note
    assert list(tmp_path.rglob("escaped")) == []


@pytest.mark.slow
async def test_a_file_and_a_folder_of_one_name_leave_a_project_that_can_be_restored(yard, hand_back):
    await hand_back(
        [gzip.compress(file("a") + file("a/b") + file("a/b", b"last") + header("", unchanged=["never-seen"]))]
    )

    assert (await yard.run(script="grep -r . .", project="work")).report.strip() == "./a/b:last"


@pytest.mark.slow
async def test_an_archive_that_is_a_bomb_or_no_archive_is_refused_and_the_project_stays(yard, hand_back):
    before = await yard.run(script="touch mine", project="work")
    zeros, thousand = gzip.compress(bytes(2**20)), gzip.compress(file("f", b"") * 1000)
    for why, pieces in (
        ("more than 1 MiB", [gzip.compress(header("bomb", size=500 * 2**20)), *[zeros] * 500]),
        ("more than 1 MiB", [gzip.compress(file("a", bytes(600_000)) + file("b", bytes(600_000)))]),
        ("more than 1 MiB", itertools.repeat(os.urandom(2**16))),
        ("more than 50", [thousand] * 1000),
        ("more than 50", [gzip.compress(file("deep/" * 60 + "f"))]),
        ("names are too long", [gzip.compress(header("x" * 30_000) * 80)]),
        ("not an archive", [zeros] * 500),
        ("not an archive", [b"nonsense"]),
        ("not an archive", [gzip.compress(file("cut", b"x" * 100)[:-50])]),
        ("not an archive", [gzip.compress(header("a", size=-1))]),
        ("not an archive", [gzip.compress(header("null", left_out="make it a device"))]),
        ("not an archive", [gzip.compress(b'{"path": 1}\n')]),
        ("not an archive", [gzip.compress(header("a", link=1))]),
        ("not an archive", [gzip.compress(header("", unchanged="a"))]),
        ("not an archive", [gzip.compress(header("", unchanged=[["a"]]))]),
        ("more than 50", [gzip.compress(header("", unchanged=["a"] * 2000))]),
        ("not an archive", [gzip.compress(header("a", link="x" * 5000))]),
        ("not an archive", [gzip.compress(header("", repository=True, size=2, adds=True) + b"{}")]),
    ):
        job = await hand_back(pieces)
        assert (job.reason, job.saved.commit, why in job.files_note) == (
            "save_failed",
            before.saved.commit,
            True,
        ), why
    assert list(yard.settings.data_dir.glob("work/*")) == []


@pytest.mark.slow
async def test_a_guest_that_never_hands_its_files_over_holds_the_job_only_so_long(deploy):
    yard = await deploy(files={"save_seconds": 0.5}).serve()

    once_read = "until ls -l /proc/*/fd 2>/dev/null | grep -q /project/slow; do :; done"
    job = await yard.run(script=f"truncate -s 500M slow; ({once_read}; kill -STOP -1) >/dev/null 2>&1 &")
    assert (job.reason, "longer than files.save_seconds" in job.files_note) == ("save_failed", True)


@pytest.mark.slow
async def test_a_builds_litter_costs_none_of_the_work_in_the_folder_around_it(yard, unzipped):
    script = """
        mkdir -p app/src app/target/debug; touch app/src/main.rs app/.guestyard-notes
        cd app/target/debug; touch $(seq 60)
    """
    job = await yard.run(script=script)

    assert set(await unzipped(yard, job)) == {"app/src/main.rs", "app/.guestyard-notes"}
    assert job.files_note == "Not saved: app/target/debug (it would take the job over 50 files)."


@pytest.mark.slow
async def test_a_device_is_left_out_and_no_archive_can_describe_one(yard, hand_back):
    assert scanning._look_at(os.devnull).kind == "special"

    device, tar = tarfile.TarInfo("null"), io.BytesIO()
    device.type, device.devmajor, device.devminor = tarfile.CHRTYPE, 1, 3
    with tarfile.open(fileobj=tar, mode="w:gz") as archive:
        archive.addfile(device)
    job = await hand_back([tar.getvalue()])
    assert (job.saved, "not an archive" in job.files_note) == (None, True)

    disguised = header("disguised", size=0, mode=stat.S_IFCHR | 0o4777, device=[1, 3])
    job = await hand_back([gzip.compress(header("null", left_out="special") + disguised)])
    assert job.files_note == "Not saved: null (a device, pipe or socket)."
    with zipfile.ZipFile(io.BytesIO((await yard.http().get(f"/v1/jobs/{job.id}/files.zip")).content)) as made:
        modes = {member.filename: member.external_attr >> 16 for member in made.infolist()}
    assert modes == {"disguised": stat.S_IFREG | 0o644}
