"""Asks git which paths the .gitignore files name, and which of them the top repository tracks."""

from __future__ import annotations

import glob
import os
import shutil
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Callable, Collection, Iterator, NamedTuple

from .archive import child, folders_of
from .git import GitError
from .git_folders import find_git_folders, stand_in
from .references import object_format, read_refs, resolve

RULES = ".gitignore"


class Ignored(NamedTuple):
    # All that is at or beneath each of these is ignored and untracked.
    tops: Collection[str] = ()
    # Whether everything else is known to be work.
    is_complete: bool = False

    def covers(self, path: str) -> bool:
        return bool(self.tops) and any(each in self.tops for each in (path, *folders_of(path)))


def _paths(output: bytes) -> set[str]:
    return {os.fsdecode(path) for path in output.split(b"\0") if path}


def _named(paths: Collection[str], runner: Path) -> set[str]:
    """Those that a .gitignore names. Git is started only if there is one."""
    parents = {path.rpartition("/")[0] for path in paths}
    folders = {"", *(each for parent in parents for each in (*folders_of(parent), parent))}
    rules = [path for path in (child(folder, RULES) for folder in folders) if os.path.exists(path)]
    if not (paths and rules):
        return set()
    if not all(os.path.isfile(path) or os.path.isdir(path) for path in rules):
        raise GitError("Git would wait for ever on a pipe.")
    # Git refuses a path that leads through a symlink, as one from the index may.
    links = {folder for folder in folders if os.path.islink(folder)}
    # With ./ in front, no name is taken for one of git's special patterns.
    asked = b"".join(os.fsencode(f"./{p}\0") for p in paths if not links or links.isdisjoint(folders_of(p)))
    with stand_in(runner, None) as (git, _):
        found = git.run("check-ignore", "--no-index", "--stdin", "-z", given=asked, fine=(0, 1))
    return {path[2:] for path in _paths(found)}


def _tracked(runner: Path) -> tuple[set[str], set[str]]:
    """The paths in the index of the project folder's repository, and those in its HEAD."""
    folders = find_git_folders("")
    if folders is None:
        return set(), set()
    refs = read_refs(folders, runner)
    commit = resolve(refs["HEAD"], refs)
    with stand_in(runner, folders, **object_format(folders)) as (git, folder):
        index_files = [f"{folders.own}/index", *glob.glob(f"{glob.escape(folders.own)}/sharedindex.*")]
        for path in filter(os.path.isfile, index_files):
            shutil.copyfile(path, f"{folder}/{os.path.basename(path)}")
        in_head = git.run("ls-tree", "-r", "-z", "--name-only", "--full-tree", commit) if commit else b""
        return _paths(git.run("ls-files", "-z")), _paths(in_head)


def tracked_although_ignored(runner: Path, *, with_head: bool) -> list[str]:
    """The files in the index that a .gitignore names. Those in HEAD are among them only `with_head`."""
    try:
        in_index, in_head = _tracked(runner)
        paths = in_index if with_head else in_index - in_head
        return sorted(filter(os.path.lexists, _named(paths, runner)))
    except (GitError, OSError, ValueError):
        return []


def find_ignored(
    runner: Path, paths_in: Callable[[str], Iterator[str]], can_enter: Callable[[str], bool], most: int
) -> Ignored:
    """Walks down a level at a time, through at most `most` paths, and into no ignored folder."""
    tops: set[str] = set()
    listed: dict[str, list[str]] = {}
    try:
        tracked = {each for paths in _tracked(runner) for path in paths for each in (*folders_of(path), path)}
        folders = [""]
        while folders and most:
            level: list[str] = []
            for folder in folders:
                with suppress(OSError):
                    paths = list(islice(paths_in(folder), most))
                    level += paths
                    most -= len(paths)
                    listed[folder] = paths if most else []
            # A .gitignore that names itself is needed as long as anything beside it is saved.
            asked = [p for p in level if p not in tracked and p.rpartition("/")[2] not in (".git", RULES)]
            tops |= _named(asked, runner)
            folders = [path for path in level if path not in tops and can_enter(path)]
    except (GitError, OSError, ValueError):
        return Ignored(tops)
    for folder, paths in reversed(list(listed.items())):
        if folder and paths and folder not in tracked and tops.issuperset(paths):
            tops.add(folder)
    return Ignored(tops, is_complete=most > 0)
