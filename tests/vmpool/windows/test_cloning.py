"""The script that clones a job's source on Windows, under PowerShell 7 with Linux's git."""

from contextlib import closing

import pytest

from guestyard_vmpool.runner import shells
from guestyard_worker.saves.cloning import Clone
from tests.rig.git_server import GitServer, make_repository
from tests.vmpool.windows.rig import run_pwsh
from tests.worker.saves.looking import git

pytestmark = pytest.mark.slow

ODD_BRANCH = "x$(exit);'`"


@pytest.fixture
def clone(tmp_path, monkeypatch):
    """Clones the repository `app` into `project`, which becomes the current folder."""
    script = shells.powershell(tmp_path / "script", Clone.script("windows"), "pwsh")
    for path, content in script.files.items():
        path.write_bytes(content)
    (tmp_path / "project").mkdir()
    monkeypatch.chdir(tmp_path / "project")

    def run(ref=""):
        with closing(GitServer(tmp_path, "the-token")) as server:
            variables = Clone(f"{server.url}/app", ref, has_token=True).variables
            return run_pwsh(*script.command[1:], **variables, GIT_TOKEN="the-token")

    return run


@pytest.mark.parametrize(
    ("ref", "found"), [("", "new"), (ODD_BRANCH, "old"), ("refs/pull/1/head", "old"), ("absent", None)]
)
def test_it_logs_in_and_checks_the_ref_out(tmp_path, clone, ref, found):
    app, project = make_repository(tmp_path / "app", {"version": "old"}), tmp_path / "project"
    for name in (f"refs/heads/{ODD_BRANCH}", "refs/pull/1/head"):
        git(app, "update-ref", name, "HEAD")
    (app / "version").write_text("new")
    git(app, "commit", "-qam", "Renew")

    ran = clone(ref)

    assert (ran.returncode == 0) == bool(found), ran.stdout + ran.stderr
    assert [path.read_text() for path in project.glob("version")] == ([found] if found else [])
    assert "the-token" not in (project / ".git/config").read_text()


@pytest.mark.parametrize(("url", "is_there"), [("../lib", True), ("../absent", False)])
def test_it_takes_the_submodules_that_it_can(tmp_path, clone, url, is_there):
    make_repository(tmp_path / "lib", {"inner": ""})
    make_repository(tmp_path / "app", {}, {"lib": url})

    ran = clone()

    assert (ran.returncode, (tmp_path / "project/lib/inner").exists()) == (0, is_there), (
        ran.stdout + ran.stderr
    )


def test_it_asks_for_a_ref_if_there_is_no_default_branch(tmp_path, clone):
    git(make_repository(tmp_path / "app", {"a": ""}), "symbolic-ref", "HEAD", "refs/heads/absent")

    ran = clone()

    assert (ran.returncode, "give a ref" in ran.stdout) == (1, True)
