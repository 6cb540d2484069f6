"""Finds saved files that were moved to where a save leaves them out, so that the host keeps its copies."""

from __future__ import annotations

import os
import stat
from collections import deque
from contextlib import suppress
from itertools import islice
from typing import Iterator

from .baselines import FOLDER, LINK, UNPLACED, Known
from .contents import fingerprint_of, is_folder
from .scanning import Found

_HIDING = ("too_large", "too_many", "unreadable", "installed")
# The search ends after this many times the limit on files, or on bytes.
_FILES_FACTOR, _BYTES_FACTOR = 25, 4
_LEAST_FILES = 100_000


class MoveFinder:
    def __init__(self, gone: dict[str, Known], most_files: int, most_bytes: int) -> None:
        self._files_left = max(_FILES_FACTOR * most_files, _LEAST_FILES)
        self._bytes_left = _BYTES_FACTOR * most_bytes
        self._searched: set[str] = set()
        # Paths by size, and then by content. Every empty file would pass for a copy of any other.
        self._wanted: dict[int, dict[str, list[str]]] = {}
        for path, (fingerprint, size) in gone.items():
            if size and fingerprint not in (FOLDER, UNPLACED) and not fingerprint.startswith(LINK):
                self._wanted.setdefault(size, {}).setdefault(fingerprint[:-1], []).append(path)

    def moved_into(self, found: list[Found]) -> list[str]:
        """The old paths of the files that are among those left out. Each is returned only once."""
        hiding = [each for each in found if each.kind in _HIDING and each.path not in self._searched]
        self._searched.update(each.path for each in hiding)
        moved: list[str] = []
        for each in sorted(hiding, key=lambda each: (each.is_folder, each.kind == "installed")):
            for path, size in self._files_at(each.path):
                moved += self._copies_of(path, size)
        return moved

    def _files_at(self, top: str) -> Iterator[tuple[str, int]]:
        waiting = deque([top])
        while waiting and self._wanted:
            path = waiting.popleft()
            with suppress(OSError):
                status = os.lstat(path)
                if stat.S_ISREG(status.st_mode):
                    yield path, status.st_size
                elif is_folder(status):
                    with os.scandir(path) as entries:
                        inside = [entry.path for entry in islice(entries, self._files_left)]
                    self._files_left -= len(inside)
                    waiting += inside

    def _copies_of(self, path: str, size: int) -> list[str]:
        if size not in self._wanted or size > self._bytes_left:
            return []
        self._bytes_left -= size
        fingerprint, by_content = fingerprint_of(path, size), self._wanted[size]
        if fingerprint is None:
            # It cannot be read, so its size is all there is to go by.
            return [old for paths in self._wanted.pop(size).values() for old in paths]
        copies = by_content.pop(fingerprint[:-1], [])
        if not by_content:
            del self._wanted[size]
        return copies
