"""A job's history, in a bare repository. No file of a guest's ever lies on this disk under its own name.

So there is no work tree in which git could meet a guest's attributes, hooks or links. Every call blocks.
"""

import stat
import time
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from guestyard.files import ZipMember
from guestyard.paths import path_problem
from guestyard_vmpool.runner.archive import BLOCK_BYTES
from guestyard_worker.keeping.changes import Changes
from guestyard_worker.keeping.git import AUTHOR, EMAIL, Git, GitError

BRANCH = "refs/heads/main"
_DRAFT = "refs/draft"
_MODES = {False: "100644", True: "100755"}


@dataclass(frozen=True)
class StoredFile:
    path: str
    size: int
    executable: bool
    blob: str


class Repository:
    def __init__(self, folder: Path) -> None:
        self.git = Git(folder)
        self.commit: str | None = None
        self.files: list[StoredFile] = []

    def load(self, bundle: Path, commit: str) -> None:
        self.git.run("bundle", "unbundle", str(bundle))
        self.move_to(commit)

    def move_to(self, commit: str) -> None:
        self.git.run("update-ref", BRANCH, commit)
        self.commit, self.files = commit, self._files_of(commit)

    def forget_history(self) -> None:
        tree = f"{self.commit}^{{tree}}"
        self.move_to(self.git.run("commit-tree", "-m", "Start from a project's files", tree).decode().strip())

    def apply(self, changes: Changes, message: str) -> None:
        """Makes a commit, unless it would change nothing."""
        with self.git.talk("fast-import", "--quiet", "--force", "--done") as (requests, replies):
            requests.writelines(self._import(changes, message))
            requests.close()
            draft = replies.read().decode().strip()
        if self._files_of(draft) != self.files:
            self.move_to(draft)

    def contents(self) -> Iterator[tuple[StoredFile, Iterator[bytes]]]:
        """Each file's blocks must be read to their end before the next file."""
        with self.git.talk("cat-file", "--batch") as (requests, replies):
            for file in self.files:
                requests.write(f"{file.blob}\n".encode())
                requests.flush()
                replies.readline()
                yield file, _blocks(replies, file.size)
                replies.readline()

    def write_bundle(self, path: Path) -> None:
        self.git.run("bundle", "create", "--quiet", str(path), BRANCH)

    def write_zip(self, path: Path) -> list[ZipMember]:
        # Not `git archive`, which obeys the attributes among the files.
        members = []
        with path.open("wb") as raw, zipfile.ZipFile(raw, "w") as archive:
            for file, blocks in self.contents():
                entry = zipfile.ZipInfo(file.path, time.gmtime()[:6])
                entry.compress_type, entry.file_size = zipfile.ZIP_DEFLATED, file.size
                entry.external_attr = (stat.S_IFREG | (0o755 if file.executable else 0o644)) << 16
                with archive.open(entry, "w") as target:
                    start = raw.tell()
                    target.writelines(blocks)
                span = (start, start + entry.compress_size)
                members.append(
                    ZipMember(path=file.path, size=file.size, executable=file.executable, span=span)
                )
        return members

    def _files_of(self, commit: str) -> list[StoredFile]:
        """A person's commits may hold links, submodules or odd names. Those stay in the history alone."""
        files = []
        for row in self.git.run("ls-tree", "-r", "-l", "-z", commit).split(b"\0")[:-1]:
            facts, _, path = row.decode(errors="surrogateescape").partition("\t")
            mode, _, blob, size = facts.split()
            if mode in _MODES.values() and not path_problem(path):
                files.append(StoredFile(path, int(size), mode == _MODES[True], blob))
        return files

    def _import(self, changes: Changes, message: str) -> Iterator[bytes]:
        was_executable = {file.path for file in self.files if file.executable}
        changed: list[str] = []
        for entry, blocks in changes.files():
            executable = entry.path in was_executable if entry.executable is None else entry.executable
            changed.append(f"M {_MODES[executable]} :{len(changed) + 1} {_quoted(entry.path)}\n")
            yield f"blob\nmark :{len(changed)}\ndata {entry.size}\n".encode()
            yield from blocks
        mark, text = f":{len(changed) + 1}", message.encode()
        yield f"reset {_DRAFT}\ncommit {_DRAFT}\nmark {mark}\n".encode()
        yield f"committer {AUTHOR} <{EMAIL}> {int(time.time())} +0000\ndata {len(text)}\n".encode() + text
        parent = [f"from {self.commit}\n"] if self.commit else []
        gone = [f"D {_quoted(file.path)}\n" for file in self.files if changes.is_gone(file.path)]
        yield "".join([*parent, *gone, *changed, f"\nget-mark {mark}\ndone\n"]).encode()


def _quoted(path: str) -> str:
    return '"' + path.replace("\\", "\\\\").replace('"', '\\"') + '"'


def _blocks(stream: IO[bytes], size: int) -> Iterator[bytes]:
    while size:
        if not (block := stream.read(min(size, BLOCK_BYTES))):
            raise GitError("A file of the project is missing from its history.")
        size -= len(block)
        yield block
