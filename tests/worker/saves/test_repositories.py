"""A repository goes in as a source, and the change comes back as a diff or a bundle."""

import gzip
import json
import os
import subprocess

import pytest

from guestyard import ApiError
from guestyard.client.local.branches import make_branch
from guestyard_vmpool.link import transfer
from guestyard_vmpool.pool.pool import Pool
from guestyard_vmpool.runner.archive import header
from tests.rig.basics import until
from tests.rig.model_server import say, shell
from tests.worker.saves.looking import as_source, cloned, fetched, git, stored


@pytest.fixture
def repository(tmp_path):
    folder = tmp_path / "repository"
    folder.mkdir()
    git(folder, "init", "-q", "-b", "trunk")
    files = {
        "app.py": "one\n",
        "old.txt": "moves\n" * 20,
        "kept.log": "tracked\n",
        ".gitignore": ".env\n*.log\n",
    }
    for name, text in files.items():
        (folder / name).write_text(text)
    git(folder, "add", "--force", ".")
    git(folder, "commit", "-qm", "First")
    git(folder, "tag", "-am", "The first", "v1")
    return folder


async def test_the_agents_commits_and_branches_come_back_on_top_of_the_users(yard, repository):
    (repository / ".git/hooks/post-commit").write_text("#!/bin/sh\ntouch hooked")
    (repository / ".git/hooks/post-commit").chmod(0o755)
    git(repository, "remote", "add", "origin", "https://user:hunter2@example.invalid/x")
    script = """
        set -e; git status --short; git blame -s app.py | cut -d' ' -f2-; grep -r hunter2 .git || true
        git switch -qc fix; echo two >> app.py; git commit -qam 'Fix it'; git branch spare v1
        echo loose > loose; echo secret > .env
    """
    job = await yard.run(script=script, source=await as_source(yard, repository))
    assert (job.state, job.report.strip(), job.base.commit) == (
        "done",
        "1) one",
        git(repository, "rev-parse", "HEAD"),
    )

    clone = await cloned(yard, f"/v1/jobs/{job.id}/bundle")
    assert git(clone, "log", "--format=%s").splitlines() == ["Run a script", "Fix it", "First"]
    assert git(clone, "rev-parse", "HEAD", "--abbrev-ref", "HEAD").split() == [job.saved.commit, "fix"]
    assert git(clone, "rev-parse", "origin/spare", "origin/trunk", "v1^{}").split() == [job.base.commit] * 3
    assert git(clone, "ls-files").split() == [".gitignore", "app.py", "kept.log", "loose", "old.txt"]

    after = await yard.run(script="git log --format=%s; git status --short; cat .env", follows=job.id)
    assert after.report.splitlines() == ["Fix it", "First", "?? loose", "secret"]


@pytest.mark.slow
async def test_a_diff_has_the_jobs_change_and_neither_the_users_nor_what_is_ignored(yard, repository):
    (repository / "app.py").write_text("uncommitted\n")
    (repository / "becomes-ignored").write_text("mine\n")
    script = """
        echo job >> app.py; echo more >> kept.log; mv old.txt new.txt; ln -s app.py link
        echo x | tee .env new.log; echo becomes-ignored >> .gitignore
    """
    job = await yard.run(script=script, source=await as_source(yard, repository))

    patch = await fetched(yard, f"/v1/jobs/{job.id}/diff")
    assert b"rename from old.txt" in patch
    git(repository, "apply", given=patch)
    assert {path.name for path in repository.iterdir()} == {
        *(".git", ".gitignore", "app.py", "becomes-ignored", "kept.log", "link", "new.txt")
    }
    assert ((repository / "link").read_text(), (repository / "kept.log").read_text()) == (
        "uncommitted\njob\n",
        "tracked\nmore\n",
    )
    listing = await yard.client().files(job.id)
    assert {file.path for file in listing.files if not file.changed} == {"becomes-ignored"}
    assert (listing.deleted, {".env", "new.log"} < {file.path for file in listing.files}) == (
        ["old.txt"],
        True,
    )


@pytest.mark.slow
async def test_a_diff_starts_from_the_uploads_and_one_that_the_job_removes_enters_no_history(yard, tmp_path):
    for name in ("edited", "token"):
        (tmp_path / name).write_text("before\n")
    files = [tmp_path / "edited", tmp_path / "token"]
    job = await yard.run(script="echo after > edited; rm token", files=files, project="work")

    git(tmp_path, "apply", given=await fetched(yard, f"/v1/jobs/{job.id}/diff"))
    assert ((tmp_path / "edited").read_text(), (tmp_path / "token").exists()) == ("after\n", False)
    clone = await cloned(yard, "/v1/projects/work/bundle")
    assert git(clone, "log", "--format=", "--name-only") == "edited"


@pytest.mark.slow
async def test_an_upload_that_the_job_leaves_alone_enters_its_project(yard, tmp_path):
    (tmp_path / "given").write_text("x")
    job = await yard.run(script="true", files=[tmp_path / "given"], project="work")

    assert await fetched(yard, f"/v1/jobs/{job.id}/diff") == b""
    assert (await yard.run(script="ls", project="work")).report.strip() == "given"


@pytest.mark.slow
async def test_a_source_replaces_a_projects_files_and_adds_only_its_new_commits(yard, repository):
    (repository / "large").write_bytes(os.urandom(300_000))
    git(repository, "add", ".")
    git(repository, "commit", "-qm", "Second")
    first = await yard.run(script="touch stray", source=await as_source(yard, repository), project="work")
    git(repository, "commit", "--allow-empty", "-qm", "Third")
    source = await as_source(yard, repository)
    before = sum(stored(yard).values())

    job = await yard.run(script="git log --format=%s; git status --short", source=source, project="work")
    assert (job.report.split(), sum(stored(yard).values()) - before < 20_000) == (
        ["Third", "Second", "First"],
        True,
    )
    git(
        await cloned(yard, "/v1/projects/work/bundle"),
        "merge-base",
        "--is-ancestor",
        first.saved.commit,
        "HEAD",
    )


@pytest.mark.slow
async def test_a_submodule_stays_one_and_a_nested_repository_keeps_its_commits(yard, repository):
    git(repository, "update-index", "--add", "--cacheinfo", f"160000,{'1' * 40},vendor")
    git(repository, "commit", "-qm", "Add a submodule")
    (repository / "vendor").mkdir()
    (repository / "vendor/lib.c").write_text("x")
    script = "git init -q inner; cd inner; touch a; git add a; git commit -qm Inner"
    job = await yard.run(script=script, source=await as_source(yard, repository))

    clone = await cloned(yard, f"/v1/jobs/{job.id}/bundle")
    assert git(clone, "diff", "--name-status", "v1").split() == ["A", "inner/a", "A", "vendor"]
    after = await yard.run(script="git -C inner log --format=%s; cat vendor/lib.c", follows=job.id)
    assert after.report.split() == ["Inner", "x"]


@pytest.mark.slow
async def test_commits_outside_the_project_folder_reach_the_bundle_or_fail_the_job(yard):
    script = """
        set -e; git init -q --separate-git-dir /tmp/far; git commit -q --allow-empty -m One
        git worktree add -q --detach /tmp/aside; git -C /tmp/aside commit -q --allow-empty -m Two
    """
    job = await yard.run(script=script)
    clone = await cloned(yard, f"/v1/jobs/{job.id}/bundle")
    assert (job.state, git(clone, "log", "--all", "--topo-order", "--format=%s").split()) == (
        "done",
        ["Two", "One"],
    )

    job = await yard.run(script=script.replace("init", "init --object-format=sha256"))
    assert (job.reason, "Not saved: .git" in job.files_note) == ("save_failed", True)


@pytest.mark.slow
async def test_a_shallow_clone_is_kept_and_its_commits_reach_the_bundle_and_a_branch(
    yard, repository, tmp_path
):
    git(repository, "commit", "--allow-empty", "-qm", "Second")
    git(tmp_path, "clone", "-q", "--depth=1", f"file://{repository}", "shallow")
    script = "echo 2 > app.py; git commit -qam Third; git tag -am v3 v3; git branch old HEAD~"
    first = await yard.run(script=script, source=await as_source(yard, tmp_path / "shallow"), project="work")
    job = await yard.run(script="git commit -q --allow-empty -m Fourth; git rev-parse old", project="work")
    assert (first.files_note, job.report.strip()) == (None, git(repository, "rev-parse", "HEAD"))

    clone = await cloned(yard, f"/v1/jobs/{job.id}/bundle")
    assert git(clone, "log", "--all", "--topo-order", "--format=%s").split() == ["Fourth", "Third", "Second"]
    assert git(clone, "rev-parse", "v3", "origin/old") == git(clone, "rev-parse", "HEAD~", "HEAD~2")
    assert make_branch(repository, "taken", clone.with_suffix(".bundle"), tmp_path / "no patch", "") == 2
    assert git(repository, "log", "--format=%s", "taken").split() == ["Fourth", "Third", "Second", "First"]

    await yard.http().delete("/v1/projects/work/history")
    assert git(await cloned(yard, "/v1/projects/work/bundle"), "rev-parse", "HEAD") == job.saved.commit


@pytest.mark.slow
@pytest.mark.parametrize("fault", ["no pack", "nonsense", "a path into .git"])
async def test_a_repository_that_git_finds_fault_with_reaches_no_bundle(yard, repository, monkeypatch, fault):
    blob = git(repository, "rev-parse", "HEAD:app.py")
    tree = git(repository, "mktree", given=f"100644 blob {blob}\t.git\n".encode())
    commit = git(repository, "commit-tree", "-m", "Trap", tree)
    whole = subprocess.check_output(
        ["git", "pack-objects", "--revs", "--stdout"], input=f"{commit}\n".encode(), cwd=repository
    )
    pack = {"no pack": b"", "nonsense": b"PACK nonsense"}.get(fault, whole)
    references = json.dumps({"head": "refs/heads/main", "refs": {"refs/heads/main": commit}}).encode()

    async def fetch_archive(*_):
        entries = [header("a", size=0), header("", repository=True, size=len(references)), references]
        yield gzip.compress(b"".join([*entries, pack and header("", pack=0, size=len(pack)), pack]))

    monkeypatch.setattr(transfer, "fetch_archive", fetch_archive)
    job = await yard.run(script="true")
    clone = await cloned(yard, f"/v1/jobs/{job.id}/bundle")
    assert (git(clone, "log", "--all", "--format=%s"), git(clone, "ls-files")) == ("Run a script", "a")


@pytest.mark.slow
async def test_a_bad_source_is_refused_at_once_and_names_its_cause(yard, tmp_path):
    (tmp_path / "notes.txt").write_text("no archive")
    upload = await yard.client().upload(tmp_path / "notes.txt")
    done = await yard.run(script="true")
    for key, body, field in (
        ("alice", {"source": {"upload": upload.id}}, "source"),
        ("bob", {"source": {"upload": upload.id}}, "source.upload"),
        ("alice", {"source": {"upload": upload.id}, "follows": done.id}, "source"),
    ):
        refused = await yard.http(key).post("/v1/jobs", json={"script": "true", **body})
        assert (refused.status_code, refused.json()["field"]) == (422, field)


@pytest.mark.slow
async def test_a_follow_up_gets_the_files_and_the_words_of_all_before_it(deploy, model):
    images = {"ubuntu": {}, "other": {}}
    yard = await deploy(instances={"local": {"provider": "sandbox", "images": images}}).serve()
    # The model picks its step by the number of replies so far, and the script's report counts as one.
    steps = shell("echo 1 > a"), say("Wrote a."), shell("cat a > b"), say("Copied.")
    first = await yard.run(model.script(*steps), image="other")
    second = await yard.run(script="echo 2 >> a; echo Added.", follows=first.id)
    third = await yard.run(task := "Now copy it.", follows=second.id)

    said = [message["content"] for message in model.requests[2]["messages"][1:]]
    assert said == [first.task, "Wrote a.", "Run this script:\necho 2 >> a; echo Added.", second.report, task]
    assert (third.image, await fetched(yard, f"/v1/jobs/{third.id}/files/b")) == ("other", b"1\n2\n")
    assert (
        git(yard.folder, "apply", "--numstat", given=await fetched(yard, f"/v1/jobs/{third.id}/diff"))
        == "2\t0\tb"
    )


@pytest.mark.slow
async def test_only_an_owners_finished_job_can_be_followed_and_no_link_opens_its_history(yard):
    done, live = await yard.run(script="touch a"), await yard.client().submit(script="sleep 999")
    for key, job, why in (("bob", done, "no job"), ("admin", done, "no job"), ("alice", live, "still")):
        with pytest.raises(ApiError, match=why):
            await yard.client(key).submit(script="true", follows=job.id)

    token = (await yard.http().post(f"/v1/jobs/{done.id}/link")).json()["token"]
    for route in ("diff", "bundle"):
        assert (await yard.http("bob").get(f"/v1/jobs/{done.id}/{route}")).status_code == 404
        assert (await yard.http(None).get(f"/v1/jobs/{done.id}/{route}?view={token}")).status_code == 401


@pytest.mark.slow
async def test_a_file_that_is_no_longer_ignored_is_new_in_a_follow_ups_diff(yard, repository):
    first = await yard.run(script="echo 1 > made.log", source=await as_source(yard, repository))
    second = await yard.run(script="echo 2 >> made.log; echo .env > .gitignore", follows=first.id)

    git(repository, "apply", given=await fetched(yard, f"/v1/jobs/{second.id}/diff"))
    assert (repository / "made.log").read_text() == "1\n2\n"


@pytest.mark.slow
async def test_a_timers_save_leaves_no_commit_and_so_no_file_that_is_ignored_later(deploy, repository):
    yard = await deploy(files={"autosave_seconds": 0.1}).serve()
    script = "echo x > token; until [ -e /tmp/go ]; do sleep 0.05; done; echo token >> .gitignore"
    job = await yard.client().submit(script=script, source=await as_source(yard, repository), project="work")
    await until(lambda: yard.events(job, "saved"))
    (guest,) = (await yard.store.guests.records())[1]
    await Pool(yard.settings, yard.store).provider(guest).channel(guest).write("/tmp/go", b"")
    await yard.final(job)

    clone = await cloned(yard, "/v1/projects/work/bundle")
    assert (git(clone, "rev-list", "--count", "HEAD"), git(clone, "log", "--all", "--", "token")) == ("2", "")


@pytest.mark.slow
async def test_line_ends_that_git_converts_make_no_commit(yard, repository):
    (repository / ".gitattributes").write_text("*.bat text eol=crlf\n")
    (repository / "run.bat").write_bytes(b"one\r\ntwo\r\n")
    git(repository, "add", ".")
    git(repository, "commit", "-qm", "Second")
    job = await yard.run(script=r"printf 'one\r\n' > app.py", source=await as_source(yard, repository))

    assert job.base.commit == git(repository, "rev-parse", "HEAD")
    assert (
        git(await cloned(yard, f"/v1/jobs/{job.id}/bundle"), "diff", "--name-only", "HEAD~", "HEAD")
        == "app.py"
    )
    assert await fetched(yard, f"/v1/jobs/{job.id}/files/run.bat") == b"one\r\ntwo\r\n"


@pytest.mark.slow
async def test_a_tracked_file_that_no_save_can_hold_stays_in_the_commit_while_its_history_does(
    yard, repository
):
    (repository / "Icon\r").write_text("icon")
    git(repository, "add", ".")
    git(repository, "commit", "-qm", "Second")
    job = await yard.run(script="touch a", source=await as_source(yard, repository), project="work")
    assert (job.state, "Left out of the source: Icon" in job.files_note) == ("done", True)
    assert ((await cloned(yard, f"/v1/jobs/{job.id}/bundle")) / "Icon\r").read_text() == "icon"

    await yard.run(script="rm -rf .git", project="work")
    await yard.http().delete("/v1/projects/work/history")
    assert ((await cloned(yard, "/v1/projects/work/bundle")) / "a").exists()


@pytest.mark.slow
async def test_a_repository_that_is_rewritten_and_sent_again_leaves_the_project_room(deploy, repository):
    yard = await deploy(files={"job_mb": 1}).serve()
    git(repository, "commit", "--allow-empty", "-qm", "Second")
    for _ in range(4):
        (repository / "data").write_bytes(os.urandom(300_000))
        git(repository, "add", ".")
        git(repository, "commit", "--amend", "-qm", "Second")
        git(repository, "reflog", "expire", "--expire=now", "--all")
        git(repository, "prune")
        job = await yard.run(script="touch a", source=await as_source(yard, repository), project="work")
        assert (job.state, job.files_note) == ("done", None)


@pytest.mark.slow
async def test_a_commit_that_lists_far_more_than_it_weighs_is_not_built_on(deploy):
    yard = await deploy(files={"job_files": 50}).serve()
    script = """
        git init -q; blob=$(git hash-object -w /dev/null); name=$(printf 'x%.0s' $(seq 3000))
        tree=$(for n in $(seq 40); do printf '100644 blob %s\\t%s\\n' $blob $name$n; done | git mktree)
        git update-ref HEAD $(git commit-tree -m Wide $tree); touch a
    """
    job = await yard.run(script=script)

    assert (job.saved.files, "git finds fault" in job.files_note) == (1, True)
