"""A job that starts from a repository, which its guest clones. Unisolated, a guest reaches loopback."""

from contextlib import ExitStack, closing

import pytest

from tests.rig.basics import until
from tests.rig.deployment import sandboxes
from tests.rig.git_server import GitServer, make_repository
from tests.worker.saves.looking import cloned, git

TOKEN = "tok$en 'of\" the-repository"
ODD_BRANCH = "x$(touch${IFS}pwned);'é`"
UNISOLATED = {"local": sandboxes() | {"isolation": False}}


@pytest.fixture(scope="module")
def app(tmp_path_factory):
    """Its file `version` says which ref was checked out."""
    folder = tmp_path_factory.mktemp("served") / "app"
    git(folder.parent, "init", "-q", "-b", "trunk", folder)
    for version in ("old", "tagged", "odd", "pull", "trunk"):
        (folder / "version").write_text(version)
        git(folder, "add", ".")
        git(folder, "commit", "-qm", version)
    git(folder, "tag", "-a", "-m", "One", "v1", "HEAD~3")
    git(folder, "branch", ODD_BRANCH, "HEAD~2")
    unmerged = git(folder, "commit-tree", "-p", "HEAD", "-m", "Propose", "HEAD~1^{tree}")
    git(folder, "update-ref", "refs/pull/1/head", unmerged)
    return folder


@pytest.fixture
def serve(app):
    with ExitStack() as stack:
        yield lambda token=None: stack.enter_context(closing(GitServer(app.parent, token)))


@pytest.fixture
async def yard(deploy):
    return await deploy(instances=UNISOLATED).serve()


async def test_a_private_repository_is_cloned_before_the_setup_and_the_diff_starts_there(
    yard, serve, app, tmp_path, unzipped
):
    server = serve(TOKEN)
    (tmp_path / "notes.txt").write_text("attached\n")
    script = 'git fetch -q && ! grep -rF "$GIT_TOKEN" . && git status -sb && echo new > made'

    job = await yard.run(
        script=script,
        source={"git": f"{server.url}/app"},
        secrets={"GIT_TOKEN": TOKEN},
        env={"GIT_USERNAME": "ann"},
        setup=["test -f version -a -f notes.txt"],
        files=[tmp_path / "notes.txt"],
    )

    assert (job.state, job.report) == ("done", "## trunk...origin/trunk\n?? notes.txt")
    assert {login for _, login in server.requests} == {"", f"ann:{TOKEN}"}
    assert await unzipped(yard, job) == {"version": b"trunk", "notes.txt": b"attached\n", "made": b"new\n"}
    patch = await yard.client().diff(job.id)
    assert [line for line in patch.splitlines() if line.startswith(b"diff")] == [b"diff --git a/made b/made"]
    assert git(await cloned(yard, f"/v1/jobs/{job.id}/bundle"), "rev-parse", "HEAD^") == git(
        app, "rev-parse", "HEAD"
    )


@pytest.mark.slow
async def test_a_ref_is_a_branch_a_tag_or_a_commit_and_stays_text(yard, serve, app):
    url, oldest = f"{serve().url}/app", git(app, "rev-parse", "HEAD~4")
    wanted = {
        "trunk": "trunk",
        "HEAD": "trunk",
        ODD_BRANCH: "odd",
        "v1": "tagged",
        "refs/pull/1/head": "pull",
    }

    for ref, version in (wanted | {oldest: "old", oldest[:9]: "old"}).items():
        job = await yard.run(script="git status -s; ls; cat version", source={"git": url, "ref": ref})
        assert job.report == f"version\n{version}", ref


@pytest.mark.slow
async def test_a_clone_replaces_a_projects_files_and_one_that_fails_leaves_them(yard, serve, deploy):
    server, private = serve(), serve(TOKEN)
    first = await yard.run(script="echo mine > earlier", project="site")

    for source, said in (
        ({"git": f"{server.url}/app", "ref": "absent"}, "couldn't find remote ref absent"),
        ({"git": f"{server.url}/absent"}, "not found"),
        ({"git": f"{private.url}/app"}, "needs the secret GIT_TOKEN"),
    ):
        failed = await yard.run(script="touch ran", source=source, project="site")
        assert (failed.state, failed.reason, failed.saved) == ("failed", "setup_failed", None)
        assert said in failed.report
    assert (await yard.client().projects()).projects[0].commit == first.saved.commit

    await yard.run(script="true", source={"git": f"{server.url}/app"}, project="site")
    later = await yard.run(script="ls; git log -1 --format=%s", project="site")
    assert later.report == "version\ntrunk"
    assert first.saved.commit in git(await cloned(yard, "/v1/projects/site/bundle"), "rev-list", "HEAD")


@pytest.mark.slow
async def test_a_clone_that_is_too_large_or_is_cancelled_leaves_the_project(deploy, serve, app):
    yard = await deploy(instances=UNISOLATED, files={"job_mb": 1, "autosave_seconds": 0.05}).serve()
    large, server = app.with_name("large"), serve()
    git(app.parent, "init", "-q", large)
    (large / "zeros").write_bytes(bytes(2**21))
    git(large, "add", ".")
    git(large, "commit", "-qm", "Add zeros")
    first = await yard.run(script="echo mine > earlier", project="site")

    too_large = await yard.run(script="true", source={"git": f"{server.url}/large"}, project="site")
    assert (too_large.reason, too_large.saved) == ("setup_failed", None)
    assert "zeros (it would take the job's files over 1 MiB)" in too_large.report

    server.is_open.clear()
    server.requests.clear()
    job = await yard.client().submit(script="true", source={"git": f"{server.url}/app"}, project="site")
    await until(lambda: server.requests)
    await yard.client().cancel(job.id)
    job = await yard.final(job)
    assert (job.state, job.saved, job.files_note) == ("cancelled", None, None)
    assert (await yard.client().projects()).projects[0].commit == first.saved.commit


async def changed_by(yard, job):
    lines = (await yard.client().diff(job.id)).decode().splitlines()
    return [line.rpartition(" b/")[2] for line in lines if line.startswith("diff ")]


@pytest.mark.slow
async def test_submodules_come_with_the_clone_or_else_none_does(yard, serve, app):
    for name in ("near", "ssh"):
        make_repository(app.with_name(name), {"inner": f"{name}\n"})
    for name, url in (("whole", "git@127.0.0.1:ssh"), ("broken", "../absent")):
        make_repository(app.with_name(name), {"outer": ""}, {"near": "../near", "ssh": url})
    url, script = (
        serve(TOKEN).url,
        "git status -s; find . -name inner | sort | xargs -r cat; echo more >> outer",
    )

    whole, broken = [
        await yard.run(script=script, source={"git": f"{url}/{name}"}, secrets={"GIT_TOKEN": TOKEN})
        for name in ("whole", "broken")
    ]
    follower = await yard.run(script=script, follows=whole.id)

    assert (whole.report, follower.report) == ("near\nssh", "M outer\nnear\nssh")
    assert await changed_by(yard, whole) == await changed_by(yard, broken) == ["outer"]
    assert (broken.state, broken.report) == ("done", "[no output]")
    await yard.prints(broken, "goes on without any")


@pytest.mark.slow
async def test_what_a_repository_tracks_is_saved_even_if_it_looks_installed(yard, serve, app):
    make_repository(app.with_name("action"), {"node_modules/a/index.js": "1\n", "__pycache__/a.pyc": "1\n"})

    job = await yard.run(script="echo 2 >> node_modules/a/index.js", source={"git": f"{serve().url}/action"})

    assert (job.files_note, await changed_by(yard, job)) == (None, ["node_modules/a/index.js"])
    assert (await yard.run(script="git status -s", follows=job.id)).report == "M node_modules/a/index.js"


@pytest.mark.slow
async def test_an_empty_repository_is_cloned_and_one_without_its_default_branch_needs_a_ref(yard, serve, app):
    git(app.parent, "init", "-q", "empty")
    git(make_repository(app.with_name("headless"), {"a": ""}), "symbolic-ref", "HEAD", "refs/heads/absent")
    url = serve().url

    empty = await yard.run(script="echo 1 > a", source={"git": f"{url}/empty"})
    headless = await yard.run(script="true", source={"git": f"{url}/headless"})

    assert (empty.state, await changed_by(yard, empty)) == ("done", ["a"])
    assert (headless.reason, "give a ref" in headless.report) == ("setup_failed", True)


@pytest.mark.slow
async def test_a_secret_with_an_everyday_name_does_not_change_what_is_cloned(yard, serve):
    secrets = {"CLONE_URL": f"{serve().url}/other", "CLONE_REF": "another"}

    job = await yard.run(script="cat version", source={"git": f"{serve().url}/app"}, secrets=secrets)

    assert job.report == "trunk"


@pytest.mark.slow
async def test_a_redirect_to_another_server_gets_no_token(yard, serve):
    named, other = serve(), serve(TOKEN)
    named.redirects_to = other.url

    job = await yard.run(script="true", source={"git": f"{named.url}/app"}, secrets={"GIT_TOKEN": TOKEN})

    assert job.reason == "setup_failed"
    assert {login for _, login in other.requests} == {""}


@pytest.mark.slow
async def test_a_clone_runs_once_though_its_worker_is_killed_and_again_only_for_a_replay(deploy, serve):
    yard, server = deploy(instances=UNISOLATED, worker={"lease_seconds": 2}), serve()
    await yard.serve(worker=False)
    worker = await yard.start_worker()
    server.is_open.clear()
    job = await yard.client().submit(script="cat version", source={"git": f"{server.url}/app"})
    await until(lambda: server.requests)
    worker.kill()
    server.is_open.set()
    await yard.serve_worker()

    def clones():
        return sum("info/refs" in path for path, _ in server.requests)

    job = await yard.final(job)
    follower = await yard.run(script="cat version", follows=job.id)
    assert (job.report, job.attempts, follower.report, clones()) == ("trunk", 2, "trunk", 1)
    replay = await yard.final(await yard.client().replay(job.id))
    assert (replay.report, clones()) == ("trunk", 2)
