"""Unpacks one archive from the host into the project folder, as its bytes arrive."""

from __future__ import annotations

import errno
import json
import os
import zlib
from collections import deque
from contextlib import suppress
from typing import Any, Callable, Generator

from .archive import BLOCK_BYTES, GZIP
from .baselines import FOLDER, UNPLACED, Baseline, Known, known_link
from .contents import Fingerprint
from .placing import Draft, Placer
from .repository_restoring import RepositoryRestorer

# A step is a generator that yields when it needs more of the archive than has arrived.
_Step = Generator[None, None, None]
_PART_BYTES = 2**16
_DISK_FULL = (errno.ENOSPC, errno.EFBIG, errno.EDQUOT)


class _Inflater:
    """Inflates a block at a time, so that a long run of zeros takes no memory."""

    def __init__(self) -> None:
        self._gzip = zlib.decompressobj(GZIP)
        # In small parts, because zlib copies whatever it does not use at once.
        self._compressed: deque[bytes | memoryview] = deque()
        # What is inflated, and how much of that has been taken.
        self._block, self._taken = b"", 0
        self._is_inside_member = self._has_ended = False

    def add(self, data: bytes, is_last: bool) -> None:
        view = memoryview(data)
        self._compressed.extend(
            view[start : start + _PART_BYTES] for start in range(0, len(data), _PART_BYTES)
        )
        self._has_ended = is_last

    def line(self) -> Generator[None, None, bytes]:
        """Empty at the end of the archive."""
        start = b""
        while not (end := self._block.find(b"\n", self._taken) + 1):
            start += self._block[self._taken :]
            if not (yield from self._inflate()):
                if start or self._is_inside_member:
                    raise ValueError("The archive ends too early.")
                return b""
        line, self._taken = start + self._block[self._taken : end], end
        return line

    def copy(self, size: int, *writers: Callable[[bytes], None]) -> _Step:
        while size:
            if self._taken == len(self._block) and not (yield from self._inflate()):
                raise ValueError("The archive ends too early.")
            block = self._block[self._taken : self._taken + size]
            self._taken += len(block)
            size -= len(block)
            for write in writers:
                write(block)

    def _inflate(self) -> Generator[None, None, bool]:
        """Replaces the block with the next. False if there is no more."""
        while True:
            data = self._compressed.popleft() if self._compressed else b""
            self._is_inside_member = self._is_inside_member or bool(data)
            self._block, self._taken = self._gzip.decompress(data, BLOCK_BYTES), 0
            rest = self._gzip.unconsumed_tail
            if self._gzip.eof:
                rest, self._gzip = self._gzip.unused_data, zlib.decompressobj(GZIP)
                self._is_inside_member = False
            if rest:
                self._compressed.appendleft(rest)
            if self._block:
                return True
            if not self._compressed:
                if self._has_ended:
                    return False
                yield


class Extraction:
    """Raises ValueError or OSError if the archive is damaged, the disk is full, or an upload has no place."""

    def __init__(self, is_restore: bool) -> None:
        self.is_restore = is_restore
        self.received = 0
        self.baseline = Baseline({}, {})
        self._archive = _Inflater()
        self._placer = Placer()
        self._repositories: dict[str, RepositoryRestorer] = {}
        self._steps = self._extract()

    def add(self, data: bytes, is_last: bool) -> None:
        self.received += len(data)
        self._archive.add(data, is_last)
        next(self._steps, None)

    def abandon(self) -> None:
        """A restore takes back what it has placed, so that the next one starts from the same folder."""
        self._steps.close()
        for repository in self._repositories.values():
            repository.discard()
        if not self.is_restore:
            return
        for path, known in self.baseline.files.items():
            if known.fingerprint not in (UNPLACED, FOLDER):
                with suppress(OSError):
                    os.unlink(path)
        for folder in reversed(self._placer.made_folders):
            with suppress(OSError):
                os.rmdir(folder)

    def _extract(self) -> _Step:
        while line := (yield from self._archive.line()):
            entry = json.loads(line.decode())
            if "pack" in entry:
                yield from self._pack_chunk(entry)
                continue
            for repository in self._repositories.values():
                repository.end_pack()
            if entry.get("repository"):
                yield from self._repository(entry)
            elif entry.get("size") is not None:
                yield from self._file(entry)
            else:
                self._link_or_folder(entry)
        unplaced = [path for path, known in self.baseline.files.items() if known.fingerprint == UNPLACED]
        for path, repository in self._repositories.items():
            self.baseline.repositories[path] = repository.finish(unplaced)

    def _repository(self, entry: dict[str, Any]) -> _Step:
        repository = self._repositories[entry["path"]] = RepositoryRestorer(entry["path"], self._placer)
        yield from self._archive.copy(entry["size"], repository.add_references)

    def _pack_chunk(self, entry: dict[str, Any]) -> _Step:
        repository = self._repositories[entry["path"]]
        yield from self._archive.copy(entry["size"], lambda data: repository.add_to_pack(entry["pack"], data))

    def _link_or_folder(self, entry: dict[str, Any]) -> None:
        path = entry["path"]
        try:
            if entry.get("link") is not None:
                self._placer.link(path, entry["link"])
                self.baseline.files[path] = known_link(entry["link"])
            elif entry.get("folder"):
                self._placer.folder(path)
                self.baseline.files[path] = Known(FOLDER)
        except OSError as error:
            self._not_placed(entry, error)

    def _file(self, entry: dict[str, Any]) -> _Step:
        path, executable = entry["path"], bool(entry.get("executable")) and os.name != "nt"
        try:
            if entry.get("input"):
                self._give_way_to(path)
            self._placer.make_way(path)
            draft, fingerprint = Draft(path, executable, self.is_restore), Fingerprint(executable)
        except OSError as error:
            self._not_placed(entry, error)
            yield from self._archive.copy(entry["size"])
            return
        try:
            yield from self._archive.copy(entry["size"], fingerprint.add, draft.write)
            draft.finish()
        except OSError as error:
            draft.discard()
            raise ValueError(f"{path}: {error.strerror}.") from None
        except BaseException:
            draft.discard()
            raise
        self.baseline.files[path] = Known(str(fingerprint), entry["size"])

    def _give_way_to(self, upload: str) -> None:
        """Takes out of the baseline what an upload replaces. The host still has what differs in case."""
        files, replaced = self.baseline.files, self._placer.free_name(upload)
        for path in [path for path in files if f"{path}/".startswith(f"{replaced}/")]:
            if replaced == upload:
                del files[path]
            else:
                files[path] = Known(UNPLACED, files[path].size)
        for path in [path for path in self._repositories if f"{path}/".startswith(f"{replaced}/")]:
            self._repositories[path].discard()
            if replaced == upload:
                del self._repositories[path]

    def _not_placed(self, entry: dict[str, Any], error: OSError) -> None:
        if entry.get("input") or error.errno in _DISK_FULL:
            raise ValueError(f"{entry['path']}: {error.strerror}.") from None
        self.baseline.files[entry["path"]] = Known(UNPLACED, entry.get("size") or 0)
