"""Real repositories and folders for the tests to hand in."""

import os
import re
import stat
import subprocess

ENVIRONMENT = {
    "GIT_CONFIG_NOSYSTEM": "1",
    "GIT_CONFIG_GLOBAL": os.devnull,
    **{f"GIT_{role}_NAME": "Ada" for role in ("AUTHOR", "COMMITTER")},
    **{f"GIT_{role}_EMAIL": "ada@example.org" for role in ("AUTHOR", "COMMITTER")},
}


def sh(folder, script):
    """Gives what the script prints."""
    folder.mkdir(parents=True, exist_ok=True)
    done = subprocess.run(
        ["bash", "-ec", script], cwd=folder, env=os.environ | ENVIRONMENT, capture_output=True
    )
    assert done.returncode == 0, done.stderr.decode()
    return done.stdout.decode().strip()


def repository(folder, script="echo one > a"):
    """With all that the script makes as its first commit, on main."""
    sh(folder, f"git init -qb main; {script}\ngit add -A; git commit -qm first")
    return folder


def job_id(finished):
    """As `run` printed it."""
    return re.search(r"^Job (\w+)$", finished.err, re.MULTILINE)[1]


def contents(folder, *, with_git=False):
    """Each path's mode, and its bytes or the target of its link."""
    found = {}
    for path in folder.rglob("*"):
        name, mode = path.relative_to(folder), path.lstat().st_mode
        if with_git or ".git" not in name.parts:
            content = os.readlink(path) if path.is_symlink() else None if path.is_dir() else path.read_bytes()
            found[str(name)] = (stat.filemode(mode), content)
    return found
