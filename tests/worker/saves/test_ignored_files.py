"""Ignored files cost no work, tracked ones reach the diff, and a harmless repository fails no job."""

import pytest

from tests.worker.saves.looking import as_source, fetched, git
from tests.worker.saves.test_repositories import repository

__all__ = ["repository"]

BUILD = "echo target >> .gitignore; mkdir target; head -c 1500K /dev/urandom | split -b 10K - target/"


async def changed(yard, job):
    patch = await fetched(yard, f"/v1/jobs/{job.id}/diff")
    return {line.split()[-1] for line in git(yard.folder, "apply", "--numstat", given=patch).splitlines()}


@pytest.mark.slow
async def test_a_build_leaves_room_for_this_jobs_work_and_the_next(deploy, repository, unzipped):
    yard = await deploy(files={"job_mb": 1}).serve()
    work = "head -c 200K /dev/urandom > {0}; git add {0}"
    script = f"{BUILD}; {work.format('first')}; git commit -qm work"
    first = await yard.run(script=script, source=repository, project="work")
    second = await yard.run(script=f"{work.format('second')}; git log --format=%s", project="work")

    assert (first.state, second.state, second.report.split()) == ("done", "done", ["work", "First"])
    assert {"first", "second", "target/aa"} <= set(await unzipped(yard, second))


@pytest.mark.slow
async def test_work_in_a_flood_is_saved_or_fails_the_job(deploy, tmp_path, unzipped):
    yard, source = await deploy(files={"job_files": 50}).serve(), tmp_path / "source"
    (source / "src").mkdir(parents=True)
    (source / "src/main.c").touch()
    (source / ".gitignore").write_text("*.o\ndata/*\n!data/make.py\n")
    flood = "mkdir data; touch $(seq -f src/%g.o 60) $(seq -f data/%g 60) src/new.c data/make.py"

    job = await yard.run(script=flood, source=source)
    assert (job.state, {"src/new.c", "data/make.py"} <= set(await unzipped(yard, job))) == ("done", True)

    job = await yard.run(script=f"{flood}; mkdir z; touch $(seq -f z/%g 60)", source=source)
    assert (job.reason, job.files_note.startswith("Not saved: z (")) == ("save_failed", True)


async def test_a_file_that_git_is_told_to_track_is_in_the_diff(yard, repository):
    script = "echo 1 | tee new.log > other.log; git add -f new.log; mkdir d; git mv kept.log d"
    job = await yard.run(script=script, source=repository)
    assert await changed(yard, job) - {"kept.log"} == {"new.log", "d/kept.log"}


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.*is a subfolder of a repository")
async def test_what_is_sent_of_a_folder_is_tracked_and_a_tar_made_by_hand_is_not(yard, repository):
    folder = repository / "sub"
    folder.mkdir()
    (folder / ".gitignore").write_text("*.cfg\n")
    (folder / "app.cfg").write_text("a\n")
    git(repository, "add", "-f", "sub")
    script = "echo b | tee -a app.cfg new.cfg seen"

    assert await changed(yard, await yard.run(script=script, source=folder)) == {"app.cfg", "seen"}
    assert await changed(yard, await yard.run(script=script, source=await as_source(yard, folder))) == {
        "seen"
    }


@pytest.mark.slow
async def test_a_fixture_or_a_partial_clone_fails_no_job(yard):
    script = """set -e; mkdir -p fixture/.git; git init -q /tmp/far; cd /tmp/far
        git config uploadpack.allowFilter true
        for n in 1 2; do echo $n > a; git add a; git commit -qm $n; done
        git clone -q --filter=blob:none file:///tmp/far /project/dep"""
    job = await yard.run(script=script)
    assert (job.state, "dep/.git" in job.files_note) == ("done", True)


@pytest.mark.slow
async def test_commits_in_a_submodule_reach_the_next_job(yard, repository):
    script = """set -e; git init -q /tmp/far; git -C /tmp/far commit -q --allow-empty -m Far
        git -c protocol.file.allow=always submodule -q add /tmp/far dep
        (cd dep; touch f; git add f; git commit -qm Inner); git commit -qam Outer"""
    job = await yard.run(script=script, source=repository)
    after = await yard.run(script="git -C dep log --format=%s; git status --short", follows=job.id)
    assert (job.state, after.report.split()) == ("done", ["Inner", "Far"])
