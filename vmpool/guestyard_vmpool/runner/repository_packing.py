"""Writes the archive's entries for git repositories: their references, and a pack of the new objects."""

from __future__ import annotations

import json
import os
from contextlib import suppress
from pathlib import Path
from typing import Any, Generator, Iterator

from .archive import child, folders_of, header
from .baselines import KnownRepository
from .git import Git, GitError
from .git_folders import GitFolders, find_git_folders, stand_in
from .references import object_format, read_references, tips
from .selection import Selection
from .upstream import has_own_commits, is_partial

MAX_REPOSITORIES = 50
# As JSON, for all repositories together. The host refuses a whole save with twice as much.
MAX_REFERENCES_BYTES = 2**22
_FAILURES = (GitError, OSError, ValueError)


class _TooLargeError(Exception):
    """A pack has outgrown the room that the files left."""


def _json_size(references: dict[str, Any] | None) -> int:
    return len(json.dumps(references)) if references else 0


def _shared_tips(git: Git, references: dict[str, Any], known: KnownRepository | None) -> list[str]:
    """The host's tips that the repository still has. Their history need not be sent again."""
    if not (known and known.references) or known.references["shallow"] != references["shallow"]:
        return []
    asked = "".join(f"{tip}\n" for tip in tips(known.references))
    lines = git.run("cat-file", "--batch-check", given=asked.encode()).decode().splitlines()
    return [line.split()[0] for line in lines if not line.endswith("missing")]


def _pack(git: Git, wanted: set[str], shared: list[str], room: int) -> Iterator[bytes]:
    """Nothing at all if no object is new."""
    if wanted <= set(shared):
        return
    revisions = "".join([*(f"{tip}\n" for tip in sorted(wanted)), *(f"^{tip}\n" for tip in shared)])
    options = ("--revs", "--stdout", "--quiet", "--delta-base-offset", "--non-empty")
    for chunk in git.stream("pack-objects", *options, given=revisions.encode()):
        room -= len(chunk)
        if room < 0:
            raise _TooLargeError
        yield chunk


def _fits(pack: Iterator[bytes]) -> bool:
    try:
        for _ in pack:
            pass
    except _TooLargeError:
        return False
    return True


class RepositoryPacker:
    """Reads the references at once. Git is started only for a repository in which they have changed."""

    def __init__(self, selection: Selection, known: dict[str, KnownRepository], runner: Path) -> None:
        self._known = known
        self._runner = runner
        self._room = selection.room
        # The host counts every byte that it receives, even of a pack that is then cancelled.
        self._sendable = selection.room
        self._ignored, self._reserved = selection.ignored_repositories, selection.reserved_bytes
        self._found: dict[str, dict[str, Any]] = {}
        self._folders: dict[str, GitFolders] = {}
        # The submodules that hold nothing but what was fetched, and the linked work trees of the others.
        self._not_needed: list[str] = []
        self._left_out = _out_of_reach(selection, known)
        # What the host has once it has stored the entries.
        self.after: dict[str, KnownRepository] = {}
        paths = set(selection.repositories) - set(self._left_out)
        self._git_folders = {os.path.join(os.path.realpath(path or "."), ".git") for path in paths}
        staying = [each for path, each in known.items() if path in paths or path in self._left_out]
        self._references_room = MAX_REFERENCES_BYTES - sum(_json_size(each.references) for each in staying)
        self._places = MAX_REPOSITORIES - len(self._left_out)
        for path in sorted(paths, key=lambda p: (p not in known, p in self._ignored, p)):
            try:
                self._read(path)
            except _FAILURES:
                self._left_out[path] = self._why_unsaved(path)

    def _read(self, path: str) -> None:
        folders, known = find_git_folders(path), self._known.get(path)
        if folders is None:
            raise ValueError("It is no longer a repository.")
        self._folders[path] = folders
        if self._is_kept_elsewhere(path, folders):
            self._not_needed.append(path)
            return
        self._places -= 1
        if self._places < 0:
            self._left_out[path] = "too_many"
            return
        references = read_references(folders, self._runner)
        growth = max(_json_size(references) - _json_size(known.references if known else None), 0)
        if growth > max(self._references_room, 0):
            self._left_out[path] = "too_large"
        else:
            self._references_room -= growth
            self._found[path] = references

    def _is_kept_elsewhere(self, path: str, folders: GitFolders) -> bool:
        """Whether all of its commits are saved with another repository, or can be fetched again."""
        if folders.own == child(path, ".git"):
            return False
        if folders.common in self._git_folders:
            return True
        return bool(path) and path not in self._known and not has_own_commits(folders, self._runner)

    def _why_unsaved(self, path: str) -> str:
        """A clone of a kind that cannot be saved is no loss, unless commits were made in it."""
        with suppress(*_FAILURES):
            folders = self._folders.get(path)
            if folders and (is_partial(folders) or object_format(folders)):
                return "unreadable" if has_own_commits(folders, self._runner) else "partial"
        return "unreadable"

    @property
    def is_unchanged(self) -> bool:
        return not self._left_out and self._found == {p: each.references for p, each in self._known.items()}

    @property
    def has_top(self) -> bool:
        """Whether the host gets the HEAD of the project folder's repository. Certain only after `entries`."""
        return "" in self._found and "" not in self._left_out

    def measure(self) -> int:
        """The bytes of all packs that the host would have. The packer cannot be used again."""
        for _ in self.entries():
            pass
        return sum(each.size for each in self.after.values())

    def entries(self) -> Iterator[bytes]:
        staying = {*self._found, *self._left_out}
        after = self.after = {path: each for path, each in self._known.items() if path in staying}
        for path in sorted(self._found, key=lambda path: path in self._ignored):
            references, known = self._found[path], after.get(path)
            if known and known.references == references:
                yield header(path, repository=True)
                continue
            room = self._room - sum(each.size for other, each in after.items() if other != path)
            room -= self._reserved if path in self._ignored else 0
            try:
                with stand_in(self._runner, self._folders[path], references["shallow"]) as (git, _):
                    after[path] = yield from self._changed_entries(git, path, room)
            except _TooLargeError:
                self._left_out[path] = "too_large"
                yield self._left_out_entry(path)
            except (GitError, OSError):
                self._left_out[path] = self._why_unsaved(path)
                yield self._left_out_entry(path)
        # A new repository that is left out may be one that is gone, in another folder. The host keeps that.
        new = [path for path, why in self._left_out.items() if path not in self._known and why != "partial"]
        for path in set(self._known) - set(after) if new else ():
            reason = "moved" if self._ignored.issuperset(new) else self._left_out[new[0]]
            self._left_out[path], after[path] = reason, self._known[path]
        yield from map(self._left_out_entry, sorted(set(self._left_out) - set(self._found)))
        yield from (header(child(path, ".git"), left_out="git") for path in self._not_needed)

    def _left_out_entry(self, path: str) -> bytes:
        fields = {"ignored": True} if path in self._ignored else {}
        return header(path, repository=True, left_out=self._left_out[path], **fields)

    def _changed_entries(self, git: Git, path: str, room: int) -> Generator[bytes, None, KnownRepository]:
        """`room` is for all of this repository's packs, the host's included."""
        references, known = self._found[path], self._known.get(path)
        wanted, shared = tips(references), _shared_tips(git, references, known)
        size = known.size if known and shared else 0
        # The host's packs may be full of commits that have been dropped since, so one whole pack may fit.
        if size > room // 2 and not _fits(_pack(git, wanted, shared, room - size)):
            shared, size = [], 0
        body = json.dumps(references).encode()
        most = min(room - size, self._sendable - len(body))
        # A trial run, so that a pack which is too large does not use up what later repositories may send.
        is_last = path == sorted(self._found, key=lambda each: each in self._ignored)[-1]
        if len(body) > self._sendable or not (is_last or _fits(_pack(git, wanted, shared, most))):
            raise _TooLargeError
        self._sendable -= len(body)
        yield header(path, repository=True, size=len(body), adds=bool(shared)) + body
        for chunk in _pack(git, wanted, shared, most):
            size += len(chunk)
            self._sendable -= len(chunk)
            yield header(path, pack=0, size=len(chunk)) + chunk
        return KnownRepository(references, size)


def _out_of_reach(selection: Selection, known: dict[str, KnownRepository]) -> dict[str, str]:
    """The host's repositories that were never placed, or that lie in or moved to a left-out folder."""
    hidden = {each.path for each in selection.left_out if each.kind not in ("special", "moved", "git")}
    moved = [each.path for each in selection.left_out if each.kind == "moved"]
    reasons = {}
    for path, each in known.items():
        git_folder = child(path, ".git")
        is_gone = path not in selection.repositories
        has_moved = is_gone and any(old.startswith(child(path, "")) for old in moved)
        if each.references is None:
            reasons[path] = "unplaced" if is_gone else "taken"
        elif has_moved or not hidden.isdisjoint((*folders_of(git_folder), git_folder)):
            reasons[path] = "unreadable"
    return reasons
