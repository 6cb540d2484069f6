"""Makes a git repository from its references and its packs."""

from __future__ import annotations

import json
import os
import subprocess
from contextlib import suppress
from typing import IO, Iterable, cast

from .archive import child
from .baselines import KnownRepository
from .git import Git, GitError, abandon, finish
from .placing import Placer, remove
from .references import checked_out, write_references

# `input` hides a difference in line ends alone, and never converts a file that git checks out.
_WINDOWS_CONFIG = b"[core]\n\tautocrlf = input\n\tsafecrlf = false\n\tfilemode = false\n\tlongpaths = true\n"


class RepositoryRestorer:
    """If any step fails the repository is unplaced: the job goes on without it, and the host keeps it."""

    def __init__(self, path: str, placer: Placer) -> None:
        self._path = path
        self._folder = child(path, ".git")
        self._git = Git(self._folder, path or ".")
        self._description = bytearray()
        self._size = 0
        self._indexing: subprocess.Popen[bytes] | None = None
        self._pack: int | None = None
        self._is_made = self._has_failed = False
        try:
            placer.make_way(self._folder)
            remove(self._folder)
            self._is_made = True
            self._git.run("init", "--quiet", "--template=")
        except (GitError, OSError):
            self.discard()

    def add_references(self, block: bytes) -> None:
        self._description += block

    def add_to_pack(self, number: int, block: bytes) -> None:
        self._size += len(block)
        if number != self._pack:
            self.end_pack()
        if self._has_failed:
            return
        try:
            if self._indexing is None:
                self._indexing, self._pack = self._git.start("index-pack", "--stdin", "--fix-thin"), number
            cast(IO[bytes], self._indexing.stdin).write(block)
        except (GitError, OSError):
            self.discard()

    def end_pack(self) -> None:
        indexing, self._indexing = self._indexing, None
        try:
            if indexing:
                finish(indexing)
        except GitError:
            self.discard()

    def finish(self, unplaced: Iterable[str]) -> KnownRepository:
        """Call it when the work tree is in place. `unplaced` are the project's paths that are missing."""
        self.end_pack()
        references = {"refs": {}, "shallow": [], **json.loads(self._description)}
        references["shallow"] = sorted(set(references["shallow"]))
        try:
            if not self._has_failed:
                write_references(self._folder, references)
                self._configure()
                self._fill_index(checked_out(references), unplaced)
        except (GitError, OSError):
            self.discard()
        return KnownRepository(None if self._has_failed else references, self._size)

    def discard(self) -> None:
        self._has_failed = True
        if self._indexing:
            abandon(self._indexing)
            self._indexing = None
        if self._is_made:
            self._is_made = False
            with suppress(OSError):
                remove(self._folder)

    def _configure(self) -> None:
        if os.name == "nt":
            with open(f"{self._folder}/config", "ab") as config:
                config.write(_WINDOWS_CONFIG)

    def _fill_index(self, commit: str | None, unplaced: Iterable[str]) -> None:
        if commit is None:
            return
        self._git.run("read-tree", commit)
        start = len(child(self._path, ""))
        missing = {path[start:].encode() for path in unplaced if path.startswith(child(self._path, ""))}
        if missing:
            # Otherwise git would show them as deleted, and `git commit -a` would delete them.
            tracked = missing.intersection(self._git.run("ls-files", "-z").split(b"\0"))
            given = b"".join(path + b"\0" for path in tracked)
            self._git.run("update-index", "--skip-worktree", "-z", "--stdin", given=given)
        # This only saves the first `git status` some work.
        with suppress(GitError):
            self._git.run("update-index", "-q", "--refresh")
