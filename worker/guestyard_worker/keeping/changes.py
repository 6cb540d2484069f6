"""Reads the archive that a guest hands back, which may hold anything. Its format is in the runner."""

import gzip
import json
import zlib
from collections.abc import Callable, Iterator
from itertools import accumulate
from pathlib import Path
from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field, SkipValidation

from guestyard.errors import GuestyardError
from guestyard.paths import path_problem
from guestyard.settings.files import FileSettings
from guestyard.text import one_line, printable, storable
from guestyard_vmpool.runner.archive import BLOCK_BYTES

MAX_HEADER_BYTES = 2**15
# Room for each entry's header, on average.
_HEADER_BYTES = 1024
NAMED_IN_A_NOTE = 5

Reason = Literal["link", "special", "git", "installed", "unreadable", "too_large", "too_many", "unplaced"]
_REASONS: dict[Reason, str] = {
    "link": "a link",
    "special": "a device, pipe or socket",
    "git": "git's own folder",
    "installed": "installed packages",
    "unreadable": "it could not be read",
    "too_large": "it would take the job's files over {job_mb} MiB",
    "too_many": "it would take the job over {job_files} files",
    "unplaced": "the guest cannot hold a file of this name, so it stays as it was",
}
# What an earlier save had at such a path has been replaced. For any other reason it stays.
_REPLACING: tuple[Reason, ...] = ("link", "special")


class RefusedError(GuestyardError):
    """What the guest handed back breaks a limit, or is no archive."""


def too_large(settings: FileSettings) -> RefusedError:
    return RefusedError(f"They come to more than {settings.job_mb} MiB (files.job_mb).")


def too_many(settings: FileSettings) -> RefusedError:
    return RefusedError(f"There are more than {settings.job_files} (files.job_files).")


def most_archive_bytes(settings: FileSettings) -> int:
    return int((settings.job_mb << 20) * 1.01) + settings.job_files * _HEADER_BYTES


class Entry(BaseModel):
    model_config = ConfigDict(strict=True)

    # Pydantic would refuse a name that is not UTF-8, and with it the whole archive.
    path: SkipValidation[str]
    size: Annotated[int, Field(ge=0)] | None = None
    executable: bool | None = None
    left_out: Reason | None = None


class Changes:
    """Once `files` has ended, the rest says what else the archive named."""

    def __init__(self, archive: Path, settings: FileSettings) -> None:
        self._archive = archive
        self._settings = settings
        self._named: set[str] = set()
        self._folders: set[str] = set()
        self._spared: set[str] = set()
        self._left_out: list[str] = []
        self._entries = self._size = self._header_bytes = 0

    def files(self) -> Iterator[tuple[Entry, Iterator[bytes]]]:
        """Each new or changed file that has a harmless path, with its content."""
        with gzip.open(self._archive) as stream:
            while entry := self._next(stream):
                blocks = _blocks(stream, entry.size or 0)
                if self._accept(entry) and entry.size is not None:
                    yield entry, blocks
                for _ in blocks:
                    pass

    def is_gone(self, path: str) -> bool:
        return path not in self._named and self._spared.isdisjoint([path, *_folders_of(path)])

    def note(self) -> str | None:
        more = len(self._left_out) - NAMED_IN_A_NOTE
        named = "; ".join(self._left_out[:NAMED_IN_A_NOTE]) + (f"; and {more} more" if more > 0 else "")
        return f"Not saved: {named}." if named else None

    def _next(self, stream: gzip.GzipFile) -> Entry | None:
        if not (line := _read(stream.readline, MAX_HEADER_BYTES)):
            return None
        try:
            entry = Entry.model_validate(json.loads(line))
        except (ValueError, RecursionError):
            raise _damaged() from None
        if not (isinstance(entry.path, str) and line.endswith(b"\n")):
            raise _damaged()
        self._entries += 1
        self._size += entry.size or 0
        self._header_bytes += len(line)
        # Twice, because the files that the guest could not hold are named too.
        if self._entries > 2 * self._settings.job_files:
            raise too_many(self._settings)
        if self._header_bytes > self._settings.job_files * _HEADER_BYTES + MAX_HEADER_BYTES:
            raise RefusedError("Their names are too long.")
        if self._size > self._settings.job_mb << 20:
            raise too_large(self._settings)
        return entry

    def _accept(self, entry: Entry) -> bool:
        problem = path_problem(entry.path)
        if not (problem or entry.left_out):
            self._named.add(entry.path)
            # Each costs git memory, and one path can name hundreds.
            self._folders.update(_folders_of(entry.path))
            if len(self._folders) > self._settings.job_files:
                raise too_many(self._settings)
            return True
        if not problem and entry.left_out not in _REPLACING:
            self._spared.add(entry.path)
        why = (
            _REASONS[entry.left_out].format_map(vars(self._settings))
            if entry.left_out
            else f"its name {problem}"
        )
        self._left_out.append(f"{one_line(printable(storable(entry.path[:200])), 80)} ({why})")
        return False


def _folders_of(path: str) -> list[str]:
    return list(accumulate(path.split("/")[:-1], "{}/{}".format))


def _damaged() -> RefusedError:
    return RefusedError("What the guest handed back is not an archive of files.")


def _read(read: Callable[[int], bytes], size: int) -> bytes:
    try:
        return read(size)
    except (gzip.BadGzipFile, EOFError, zlib.error):
        raise _damaged() from None


def _blocks(stream: gzip.GzipFile, size: int) -> Iterator[bytes]:
    while size:
        if not (block := _read(stream.read, min(size, BLOCK_BYTES))):
            raise _damaged()
        size -= len(block)
        yield block
