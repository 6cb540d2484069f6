"""Finds what is in the project folder, and looks at no more than the host's limit makes useful."""

from __future__ import annotations

import os
import re
import stat
from contextlib import suppress
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Iterator, NamedTuple

from .archive import all_folders_of, child
from .baselines import FOLDER, Baseline, known_link
from .contents import is_folder, is_link
from .environments import environment_parts
from .git_folders import find_git_folders
from .ignoring import Ignored, find_ignored

FILE, SYMLINK, REPOSITORY = "file", "symlink", "repository"
# How many times the limit may be looked at, to find the part that fits.
_PATIENCE = 10
# The search for what is ignored may look at this many paths, however low the limit is.
_LEAST_SEARCH = 250_000
# A folder this small is looked at even when that patience has run out.
_SMALL_TREE = 100
# The second is a file that the runner has not finished writing.
_LITTER = re.compile(r"__pycache__|\.guestyard-[0-9a-f]{12}")


class Found(NamedTuple):
    path: str
    # FILE, SYMLINK, FOLDER, REPOSITORY (the `.git` itself), or the reason for leaving it out.
    kind: str
    size: int = 0
    is_folder: bool = False
    target: str = ""
    # All at and beneath it is ignored and untracked. Git is asked only when a limit is near.
    is_ignored: bool = False


class Scan(NamedTuple):
    # What is at the paths that the baseline has, and at their folders.
    known: list[Found]
    # Each is a new path, followed by all that is beneath it.
    trees: list[list[Found]]
    # The baseline's folders that are too full to list, and are not known to be ignored.
    cut_short: list[str]
    # Whether all that is not marked as ignored is known to be work.
    knows_work: bool


def _may_be_repository(status: os.stat_result) -> bool:
    """A `.git` may be a file or a symlink that says where its folder is, as a submodule's does."""
    return is_folder(status) or is_link(status) or stat.S_ISREG(status.st_mode)


def _look_at(path: str) -> Found | None:
    folder, _, name = path.rpartition("/")
    try:
        status = os.lstat(path)
        if name.lower() == ".git":
            is_repository = name == ".git" and _may_be_repository(status) and find_git_folders(folder)
            return Found(path, REPOSITORY if is_repository else "git", is_folder=is_folder(status))
        if stat.S_ISREG(status.st_mode):
            return Found(path, FILE if os.access(path, os.R_OK) else "unreadable", status.st_size)
        if is_link(status):
            if os.name == "nt":
                return Found(path, "unplaced")
            target = os.readlink(path)
            return Found(path, SYMLINK, known_link(target).size, target=target)
    except FileNotFoundError:
        return None
    except OSError:
        return Found(path, "unreadable")
    return Found(path, FOLDER, is_folder=True) if is_folder(status) else Found(path, "special")


class _Scanner:
    def __init__(self, baseline: Baseline, most: int, is_source: bool) -> None:
        self._most, self._is_source = most, is_source
        self._ignored = Ignored()
        # New and ignored, in a folder that is not. They are looked at after the work, and apart from it.
        self._set_aside: set[str] = set()
        self._cut_short: list[str] = []
        self._patience = _PATIENCE * most
        self._installed = environment_parts("")
        paths = [*baseline.files, *(child(path, ".git") for path in baseline.repositories)]
        self._known = all_folders_of(paths).union(paths)
        # An empty folder does not count: a save may have caught node_modules just after it was made.
        filled = [path for path, known in baseline.files.items() if known.fingerprint != FOLDER]
        self._never_hidden = all_folders_of(filled).union(filled)

    @cached_property
    def _known_children(self) -> dict[str, list[str]]:
        children: dict[str, list[str]] = {}
        for path in self._known:
            children.setdefault(path.rpartition("/")[0], []).append(path)
        return children

    def ask_git(self, runner: Path) -> None:
        def can_enter(path: str) -> bool:
            return any(found.kind == FOLDER for found in self._found([path]))

        most = max(_PATIENCE * self._most, _LEAST_SEARCH)
        self._ignored = find_ignored(runner, self._listing, can_enter, most)

    def scan(self) -> Scan:
        known, tops = [], []
        waiting = self._all_children("")
        while waiting:
            found = waiting.pop()
            if found.path not in self._known:
                tops.append(found)
                continue
            try:
                waiting += self._all_children(found.path) if found.kind == FOLDER else []
                known.append(found)
            except OSError:
                known.append(found._replace(kind="unreadable"))
        trees = self._trees([top for top in tops if not top.is_ignored])
        trees += self._trees([*(top for top in tops if top.is_ignored), *self._found(list(self._set_aside))])
        return Scan(known, trees, self._cut_short, self._ignored.is_complete)

    def _trees(self, tops: list[Found]) -> list[list[Found]]:
        self._patience = _PATIENCE * self._most
        trees = [self._tree(top) for top in sorted(tops)]
        self._take_apart(trees)
        return trees

    def _listing(self, folder: str) -> Iterator[str]:
        with os.scandir(folder or ".") as entries:
            paths = (child(folder, entry.name) for entry in entries)
            yield from (path for path in paths if not self._is_litter(path))

    def _paths_in(self, folder: str, most: int) -> list[str]:
        paths: list[str] = []
        holds_work = not self._ignored.covers(folder)
        for path in self._listing(folder):
            if holds_work and path in self._ignored.tops and path not in self._known:
                self._set_aside.add(path)
            elif len(paths) < most:
                paths.append(path)
            else:
                break
        return paths

    def _is_litter(self, path: str) -> bool:
        is_new = path not in self._known and not self._is_source
        return is_new and bool(_LITTER.fullmatch(path.rpartition("/")[2]))

    def _found(self, paths: list[str]) -> Iterator[Found]:
        for found in filter(None, map(_look_at, paths)):
            is_hidden = found.path in self._installed
            if found.kind == FOLDER and not is_hidden:
                self._installed |= environment_parts(found.path)
                is_hidden = found.path in self._installed or found.path.rpartition("/")[2] == "node_modules"
            if is_hidden and found.path not in self._never_hidden and not self._is_source:
                found = found._replace(kind="installed")
            yield found._replace(is_ignored=True) if self._ignored.covers(found.path) else found

    def _all_children(self, folder: str) -> list[Found]:
        """In a folder too full to list, what the baseline has is still found."""
        most = _PATIENCE * self._most
        paths = self._paths_in(folder, most)
        if len(paths) == most:
            paths = list({*paths, *self._known_children.get(folder, ())})
            self._cut_short += [] if self._ignored.covers(folder) else [folder]
        return list(self._found(paths))

    def _tree(self, top: Found) -> list[Found]:
        """If there is too much beneath `top`, it comes back alone, as too_many."""
        most = min(self._most, max(self._patience, _SMALL_TREE))
        tree = [top]
        for number, each in enumerate(tree):
            try:
                if each.kind == FOLDER and len(tree) <= most:
                    tree += self._found(self._paths_in(each.path, most + 1))
            except OSError:
                tree[number] = each._replace(kind="unreadable")
        self._patience -= len(tree)
        return tree if len(tree) <= most else [top._replace(kind="too_many")]

    def _take_apart(self, trees: list[list[Found]]) -> None:
        """Splits each tree in which a subfolder is over the limit by itself, to keep what lies beside it."""
        too_full = (tree for tree in trees if tree[0].kind == "too_many")
        for tree in islice(too_full, _PATIENCE):
            self._patience = _PATIENCE * self._most
            with suppress(OSError):
                paths = self._paths_in(tree[0].path, self._most // 2 + 1)
                if len(paths) > self._most // 2:
                    continue
                parts = [self._tree(top) for top in sorted(self._found(paths))]
                if any(part[0].kind == "too_many" for part in parts):
                    tree[0] = tree[0]._replace(kind=FOLDER)
                    trees += parts


def scan(baseline: Baseline, most: int, is_source: bool) -> Scan:
    """Follows no symlink. What the baseline or a source has is always found, even installed packages."""
    return _Scanner(baseline, most, is_source).scan()


def scan_with_git(baseline: Baseline, most: int, is_source: bool, runner: Path) -> Scan:
    """Also marks what is ignored, and puts none of that in a tree with work."""
    scanner = _Scanner(baseline, most, is_source)
    scanner.ask_git(runner)
    return scanner.scan()
