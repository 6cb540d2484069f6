"""The script that clones a job's source on Windows, under PowerShell 7 with Linux's git."""

from contextlib import closing

import pytest

from guestyard_vmpool.runner import shells
from guestyard_worker.saves.cloning import Clone
from tests.rig.git_server import GitServer
from tests.vmpool.windows.rig import run_pwsh
from tests.worker.saves.looking import git

pytestmark = pytest.mark.slow

ODD_BRANCH = "x$(exit);'`"


@pytest.mark.parametrize(
    ("ref", "found"), [("", "new"), (ODD_BRANCH, "old"), ("refs/pull/1/head", "old"), ("absent", None)]
)
def test_it_logs_in_and_checks_the_ref_out(tmp_path, monkeypatch, ref, found):
    app, project = tmp_path / "app", tmp_path / "project"
    git(tmp_path, "init", "-q", app)
    for version in ("old", "new"):
        (app / "version").write_text(version)
        git(app, "add", ".")
        git(app, "commit", "-qm", version)
    for name in (f"refs/heads/{ODD_BRANCH}", "refs/pull/1/head"):
        git(app, "update-ref", name, "HEAD^")
    script = shells.powershell(tmp_path / "script", Clone.script("windows"), "pwsh")
    for path, content in script.files.items():
        path.write_bytes(content)
    project.mkdir()
    monkeypatch.chdir(project)

    with closing(GitServer(tmp_path, "the-token")) as server:
        variables = Clone(f"{server.url}/app", ref, has_token=True).variables
        ran = run_pwsh(*script.command[1:], **variables, GIT_TOKEN="the-token")

    assert (ran.returncode == 0) == bool(found), ran.stdout + ran.stderr
    assert [path.read_text() for path in project.glob("version")] == ([found] if found else [])
    assert "the-token" not in (project / ".git/config").read_text()
