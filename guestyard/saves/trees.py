"""Between lists of paths and git's trees."""

from collections.abc import Iterable, Iterator, Mapping
from typing import IO, NamedTuple

from guestyard.blobs import CHUNK_BYTES
from guestyard.saves.git import Git, GitRefusedError
from guestyard.saves.pack import blocks_of, object_id
from guestyard.saves.records import (
    EXECUTABLE,
    FILE,
    FOLDER,
    LINK,
    MAX_LINK_BYTES,
    SUBMODULE,
    Entry,
    folders_of,
)
from guestyard.types.paths import path_problem

_LONGEST_ROW = 2**14
_ROW_BYTES_ON_AVERAGE = 512


class TreeFile(NamedTuple):
    """Anything in a commit but a folder. Its path is bytes, which need not be UTF-8."""

    raw_path: bytes
    mode: str
    oid: str
    size: int

    @property
    def path(self) -> str:
        return self.raw_path.decode(errors="surrogateescape")

    @property
    def can_be_saved(self) -> bool:
        is_link = self.mode == LINK and 0 < self.size <= MAX_LINK_BYTES
        return (is_link or self.mode in (FILE, EXECUTABLE)) and not path_problem(self.path)


def list_tree(git: Git, commit: str, most: int | None = None) -> list[TreeFile]:
    """Folders count towards `most`, because a few small objects can list a billion of them."""
    files, count, length, rest = [], 0, 0, b""
    with git.talk("ls-tree", "-r", "-t", "-l", "-z", commit) as (_, replies):
        while chunk := replies.read(CHUNK_BYTES):
            *rows, rest = (rest + chunk).split(b"\0")
            count, length = count + len(rows), length + len(chunk)
            if len(rest) > _LONGEST_ROW or (most and max(count, length // _ROW_BYTES_ON_AVERAGE) > most):
                raise GitRefusedError("The commit holds too many files, or names that are too long.")
            for row in rows:
                facts, _, path = row.partition(b"\t")
                mode, kind, oid, size = facts.decode().split()
                if kind != "tree":
                    files.append(TreeFile(path, mode, oid, int(size) if size.isdigit() else 0))
    return files


def read_blob(requests: IO[bytes], replies: IO[bytes], file: TreeFile) -> Iterator[bytes]:
    """From `git cat-file --batch`. Read it to its end before asking for the next."""
    requests.write(f"{file.oid}\n".encode())
    requests.flush()
    replies.readline()
    yield from blocks_of(replies, file.size)
    replies.readline()


def as_latin_1(path: str) -> str:
    """One character for each byte, so that it sorts as in git, beside names that are not UTF-8."""
    return path if path.isascii() else path.encode().decode("latin-1")


def from_latin_1(path: str) -> str:
    return path.encode("latin-1").decode(errors="surrogateescape")


def only_in_commit(files: Iterable[TreeFile]) -> dict[str, tuple[str, str]]:
    return {file.raw_path.decode("latin-1"): (file.mode, file.oid) for file in files}


def committed(entries: Iterable[Entry], others: Mapping[str, tuple[str, str]]) -> dict[str, tuple[str, str]]:
    """What a commit of these holds, by path as Latin-1. A submodule stands for the files in its folder."""
    files = {
        as_latin_1(entry.path): entry.version
        for entry in entries
        if entry.mode != FOLDER and not entry.ignored
    }
    if not others:
        return files
    kept = {
        path: each
        for path, each in others.items()
        if files.keys().isdisjoint([*folders_of(path), *([path] if each[0] == SUBMODULE else [])])
    }
    return {path: each for path, each in files.items() if kept.keys().isdisjoint(folders_of(path))} | kept


def trees(files: Mapping[str, tuple[str, str]]) -> Iterator[tuple[str, bytes]]:
    """The tree objects for what `committed` gives, each with its folder. The last is the top one."""
    # Each row is what git sorts it by, and its bytes.
    folders: dict[str, list[tuple[str, bytes]]] = {"": []}
    for path, (mode, oid) in files.items():
        folder, _, name = path.rpartition("/")
        if folder not in folders:
            for each in folders_of(path):
                folders.setdefault(each, [])
        folders[folder].append((name, _row(mode, name, oid)))
    for folder in sorted(folders, key=len, reverse=True):
        tree = b"".join([row for _, row in sorted(folders[folder])])
        yield folder, tree
        above, _, name = folder.rpartition("/")
        folders[above].append((f"{name}/", _row(FOLDER, name, object_id("tree", tree))))


def _row(mode: str, name: str, oid: str) -> bytes:
    return f"{mode} {name}\0".encode("latin-1") + bytes.fromhex(oid)
