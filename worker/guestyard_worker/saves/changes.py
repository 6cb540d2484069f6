"""Reads the archive that a guest hands back, which may hold anything. Its format is in the runner."""

import gzip
import json
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field, SkipValidation

from guestyard.settings.files import FileSettings
from guestyard.types.errors import GuestyardError
from guestyard_vmpool.runner.archive import BLOCK_BYTES

MAX_HEADER_BYTES = 2**15
# Room for each entry's header, on average.
_HEADER_BYTES = 1024
# For the chunks of repositories, and for their lists of branches.
_SPARE_ENTRIES = 1000

Reason = Literal[
    "special",
    "git",
    "installed",
    "unreadable",
    "too_large",
    "too_many",
    "unplaced",
    "moved",
    "partial",
    "taken",
]


class RefusedError(GuestyardError):
    """A save breaks a limit, or what the guest handed back is no archive. Trying again will not help."""


def too_large(settings: FileSettings) -> RefusedError:
    return RefusedError(f"They come to more than {settings.job_mb} MiB (files.job_mb).")


def too_many(settings: FileSettings) -> RefusedError:
    return RefusedError(f"There are more than {settings.job_files} (files.job_files).")


def damaged() -> RefusedError:
    return RefusedError("What the guest handed back is not an archive of files.")


def most_archive_bytes(settings: FileSettings) -> int:
    return int((settings.job_mb << 20) * 1.01) + settings.job_files * _HEADER_BYTES


class Change(BaseModel):
    model_config = ConfigDict(strict=True)

    # Pydantic would refuse a name that is not UTF-8, and with it the whole archive.
    path: SkipValidation[str]
    link: SkipValidation[str | None] = None
    unchanged: SkipValidation[list[str] | None] = None
    size: Annotated[int, Field(ge=0)] | None = None
    executable: bool | None = None
    folder: bool = False
    left_out: Reason | None = None
    # Of what is left out: it is an upload, with the content and the mode that it came with.
    untouched: bool = False
    # Of what is left out: a .gitignore names all of it.
    ignored: bool = False
    # It is in the index of the project folder's repository, although a .gitignore names it.
    tracked: bool = False
    repository: bool = False
    adds: bool = False
    pack: int | None = None


def read_changes(archive: Path, settings: FileSettings) -> Iterator[tuple[Change, Iterator[bytes]]]:
    """Each entry with its content, for as long as they keep within the limits."""
    count = size = header_bytes = 0
    with gzip.open(archive) as stream:
        while line := _read(stream.readline, MAX_HEADER_BYTES):
            change = _parse(line)
            count += not (change.pack is not None and (change.size or 0) >= BLOCK_BYTES // 4)
            count += max(len(change.unchanged or ()) - 1, 0)
            size += change.size or 0
            header_bytes += len(line)
            # Twice, because the files that the guest could not hold are named too.
            if count > 2 * settings.job_files + _SPARE_ENTRIES:
                raise too_many(settings)
            if header_bytes > (settings.job_files + _SPARE_ENTRIES) * _HEADER_BYTES:
                raise RefusedError("Their names are too long.")
            if size > settings.job_mb << 20:
                raise too_large(settings)
            blocks = _blocks(stream, change.size or 0)
            yield change, blocks
            for _ in blocks:
                pass


def _parse(line: bytes) -> Change:
    try:
        change = Change.model_validate(json.loads(line))
    except (ValueError, RecursionError):
        raise damaged() from None
    if not (isinstance(change.path, str) and isinstance(change.link, str | None) and line.endswith(b"\n")):
        raise damaged()
    paths = [] if change.unchanged is None else change.unchanged
    if not (isinstance(paths, list) and all(isinstance(path, str) for path in paths)):
        raise damaged()
    return change


def _read(read: Callable[[int], bytes], size: int) -> bytes:
    try:
        return read(size)
    except (gzip.BadGzipFile, EOFError, zlib.error):
        raise damaged() from None


def _blocks(stream: gzip.GzipFile, size: int) -> Iterator[bytes]:
    while size:
        if not (block := _read(stream.read, min(size, BLOCK_BYTES))):
            raise damaged()
        size -= len(block)
        yield block
