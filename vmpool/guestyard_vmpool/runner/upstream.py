"""Tells a repository that only holds what was fetched from one with commits that exist nowhere else."""

from __future__ import annotations

import glob
import re
from pathlib import Path

from .contents import read_text
from .git_folders import GitFolders
from .references import commits_aside, commits_beyond, read_refs, resolve


def is_partial(folders: GitFolders) -> bool:
    """Whether it was cloned with a filter, and so may lack objects."""
    return bool(glob.glob(f"{glob.escape(folders.common)}/objects/pack/*.promisor"))


def has_own_commits(folders: GitFolders, runner: Path) -> bool:
    """On a branch, at a HEAD or in the stash. Raises GitError, OSError or ValueError if it cannot tell."""
    refs = read_refs(folders, runner)
    own = {resolve(refs[name], refs) for name in refs if name == "HEAD" or name.startswith("refs/heads/")}
    fetched = {resolve(refs[name], refs) for name in refs if name.startswith("refs/remotes/")}
    # A tag or a commit that was asked for by name gets no remote-tracking ref.
    fetched.update(re.findall(r"(?m)^([0-9a-f]{40,64})\t", read_text(f"{folders.own}/FETCH_HEAD")))
    fetched.update(re.findall(r"^0+ ([0-9a-f]+) .*\tclone: ", read_text(f"{folders.own}/logs/HEAD")))
    own.update(commits_aside(folders, refs, runner))
    return bool(commits_beyond(folders, runner, own, fetched, "--max-count=1"))
