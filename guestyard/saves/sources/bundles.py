"""Reads a git bundle: its branches and tags, and the files of the commit that it would check out."""

import hashlib
import re
from collections.abc import Generator, Iterator
from pathlib import Path
from typing import IO

from guestyard.saves.git import GitRefusedError
from guestyard.saves.sources.entries import MIB, Entry, decode_name, drain, read_blocks
from guestyard.saves.sources.errors import SourceError, damaged, too_large
from guestyard.saves.sources.repositories import (
    SourceRepository,
    UnreadableHistoryError,
    add_pack,
    checked,
    new_repository,
)
from guestyard.settings.files import FileSettings
from guestyard.types.references import References, is_kept

SIGNATURES = (b"# v2 git bundle\n", b"# v3 git bundle\n")

_HEADER_BYTES = 8 * MIB
_RECORD_BYTES = 8192
_CHECKSUM_BYTES = 20
_USUAL_BRANCHES = ("refs/heads/main", "refs/heads/master")
_ADVICE = "Make it with `git bundle create FILE --all` in a full clone, or send the folder as a tar."


def check_bundle(file: Path, limits: FileSettings) -> None:
    """All that can be checked without git."""
    size = file.stat().st_size
    if size > limits.job_mb * MIB:
        raise too_large(limits)
    with file.open("rb") as stream:
        _read_header(stream)
        digest = hashlib.sha1()
        for block in read_blocks(stream, max(size - stream.tell() - _CHECKSUM_BYTES, 0)):
            digest.update(block)
        if stream.read() != digest.digest():
            raise damaged()


def read_bundle(file: Path, scratch: Path, limits: FileSettings) -> SourceRepository:
    git = new_repository(scratch, limits)
    with file.open("rb") as stream:
        references = _read_header(stream)
        try:
            add_pack(git, read_blocks(stream, file.stat().st_size - stream.tell()))
            return SourceRepository("", checked(git, references), git)
        except UnreadableHistoryError as error:
            raise SourceError(f"The source bundle cannot be used: {error}. {_ADVICE}") from None


def _read_header(stream: IO[bytes]) -> References:
    stream.readline()
    refs: dict[str, str] = {}
    while (line := stream.readline(_RECORD_BYTES)) != b"\n":
        if line.startswith((b"-", b"@filter")):
            raise SourceError(f"The source bundle holds only part of a history. {_ADVICE}")
        if line == b"@object-format=sha1\n":
            continue
        if line.startswith(b"@object-format="):
            raise SourceError("The source bundle does not use SHA-1. Send the folder as a tar.")
        found = re.fullmatch(rb"([0-9a-f]{40}) (.+)\n", line)
        if not found or stream.tell() > _HEADER_BYTES:
            raise damaged()
        refs[decode_name(found[2])] = found[1].decode()
    kept = {name: target for name, target in refs.items() if is_kept(name)}
    return References(head=_head(kept, refs.get("HEAD")), refs=kept)


def _head(refs: dict[str, str], commit: str | None) -> str:
    """A bundle records the commit of HEAD, but not which branch that was."""
    branches = [name for name in refs if name.startswith("refs/heads/") and commit in (None, refs[name])]
    if usual := [name for name in _USUAL_BRANCHES if name in branches]:
        return usual[0]
    if commit:
        return branches[0] if branches else commit
    if len(branches) == 1:
        return branches[0]
    raise SourceError(
        "The source bundle does not say which commit to check out. "
        "Include HEAD, as in `git bundle create FILE HEAD --branches --tags`."
    )


def tree_entries(repository: SourceRepository) -> Generator[Entry, None, None]:
    git = repository.git
    # This keeps a single top folder from being stripped.
    yield Entry(".", "folder")
    try:
        with (
            git.talk("ls-tree", "-r", "-t", "-l", "-z", str(repository.references.commit)) as (_, listing),
            git.talk("cat-file", "--batch") as (requests, replies),
        ):
            blobs = _Blobs(requests, replies)
            for record in _records(listing):
                yield _entry(record, blobs)
                blobs.skip_rest()
    except GitRefusedError as error:
        raise damaged() from error


class _Blobs:
    """Reads one blob after another from `git cat-file --batch`."""

    def __init__(self, requests: IO[bytes], replies: IO[bytes]) -> None:
        self._requests, self._replies = requests, replies
        self._rest: Iterator[bytes] | None = None

    def read(self, blob: bytes, size: int) -> Iterator[bytes]:
        self._requests.write(blob + b"\n")
        self._requests.flush()
        if self._replies.readline() != b"%s blob %d\n" % (blob, size):
            raise damaged()
        self._rest = read_blocks(self._replies, size)
        # `yield from` would close it when the reader stops early, and leave its bytes in the pipe.
        while block := next(self._rest, b""):
            yield block

    def skip_rest(self) -> None:
        if self._rest is not None:
            drain(self._rest)
            self._replies.read(1)
            self._rest = None


def _records(listing: IO[bytes]) -> Iterator[bytes]:
    rest = b""
    while block := listing.read(_RECORD_BYTES):
        *records, rest = (rest + block).split(b"\0")
        yield from records
        if len(rest) > _RECORD_BYTES:
            raise damaged()


def _entry(record: bytes, blobs: _Blobs) -> Entry:
    fields, _, path = record.partition(b"\t")
    mode, kind, blob, size = fields.split()
    name = f"./{decode_name(path)}"
    if kind != b"blob":
        # A submodule is an empty folder, as it is after `git clone`.
        return Entry(name, "folder")
    if not size.isdigit():
        raise damaged()
    content = blobs.read(blob, int(size))
    return Entry(name, "link" if mode == b"120000" else "file", int(size), mode == b"100755", content)
