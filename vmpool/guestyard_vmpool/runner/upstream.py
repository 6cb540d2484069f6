"""Tells a repository that only holds what was fetched from one with commits that exist nowhere else."""

from __future__ import annotations

import glob
import re
from pathlib import Path

from .contents import read_text
from .git_folders import GitFolders, stand_in
from .references import object_format, read_refs, read_shallow, resolve


def is_partial(folders: GitFolders) -> bool:
    """Whether it was cloned with a filter, and so may lack objects."""
    return bool(glob.glob(f"{glob.escape(folders.common)}/objects/pack/*.promisor"))


def has_own_commits(folders: GitFolders, runner: Path) -> bool:
    """On a branch or at HEAD. Raises GitError, OSError or ValueError if that cannot be told."""
    refs = read_refs(folders, runner)
    own = {resolve(refs[name], refs) for name in refs if name == "HEAD" or name.startswith("refs/heads/")}
    fetched = {resolve(refs[name], refs) for name in refs if name.startswith("refs/remotes/")}
    # A tag or a commit that was asked for by name gets no remote-tracking ref.
    fetched.update(re.findall(r"(?m)^([0-9a-f]{40,64})\t", read_text(f"{folders.own}/FETCH_HEAD")))
    fetched.update(re.findall(r"^0+ ([0-9a-f]+) .*\tclone: ", read_text(f"{folders.own}/logs/HEAD")))
    if not own - fetched - {""}:
        return False
    asked = "".join([*(f"{tip}\n" for tip in own if tip), *(f"^{tip}\n" for tip in fetched if tip)])
    with stand_in(runner, folders, read_shallow(folders), **object_format(folders)) as (git, _):
        return bool(git.run("rev-list", "--max-count=1", "--ignore-missing", "--stdin", given=asked.encode()))
