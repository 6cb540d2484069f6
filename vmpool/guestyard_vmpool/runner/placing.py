"""Puts files, symlinks and folders in the project folder. Nothing is ever written through a symlink."""

from __future__ import annotations

import errno
import os
import re
import shutil
import stat
from contextlib import suppress
from pathlib import Path
from typing import Any, Callable

from .archive import folders_of
from .contents import is_folder
from .system import system

_NOT_ON_WINDOWS = re.compile(
    r'[<>:"|?*\\\x00-\x1f]|[. ](/|$)|(^|/)(con|prn|aux|nul|com\d|lpt\d)(\.|/|$)', re.IGNORECASE
)
_HOLE = bytes(4096)


def remove(path: str) -> None:
    """Removes whatever has this name, if anything does."""

    def force(function: Callable[[str], Any], name: str, _error: object) -> None:
        # Windows deletes no file that is read-only, as git's objects are.
        if os.name != "nt":
            raise
        os.chmod(name, stat.S_IWRITE)
        function(name)

    with suppress(FileNotFoundError):
        if is_folder(os.lstat(path)):
            shutil.rmtree(path, onerror=force)
        else:
            os.unlink(path)


class Draft:
    """A file that takes its name once it is whole. Runs of zeros become holes, which take no room."""

    def __init__(self, path: str, executable: bool, is_restore: bool) -> None:
        self._path = Path(path)
        # Only one restore runs at a time. A fixed name lets it clear what a killed runner left half written.
        self._draft = self._path.with_name(f".guestyard-{'0' * 12 if is_restore else os.urandom(6).hex()}")
        if is_restore:
            remove(str(self._draft))
            # What a restore replaces is not worth the room that both would take.
            remove(path)
        self._mode = 0o755 if executable else 0o644
        self._file = self._draft.open("xb")
        # Less than one page, held back so that holes line up with the disk's blocks.
        self._rest = b""

    def write(self, block: bytes) -> None:
        data = self._rest + block
        end = len(data) - len(data) % len(_HOLE)
        self._rest = data[end:]
        if _HOLE not in data:
            self._file.write(data[:end])
            return
        for start in range(0, end, len(_HOLE)):
            if data.startswith(_HOLE, start):
                self._file.seek(len(_HOLE), os.SEEK_CUR)
            else:
                self._file.write(data[start : start + len(_HOLE)])

    def finish(self) -> None:
        self._file.write(self._rest)
        self._file.truncate()
        self._file.close()
        self._draft.chmod(self._mode)
        if os.path.lexists(self._path) and is_folder(self._path.lstat()):
            remove(str(self._path))
        system.replace(self._draft, self._path)

    def discard(self) -> None:
        with suppress(OSError):
            self._file.close()
        with suppress(OSError):
            self._draft.unlink()


class Placer:
    """Its methods raise OSError for a path that this machine cannot hold."""

    def __init__(self) -> None:
        # On Windows, the first spelling of each path that was placed, by its lower-case form.
        self._spellings: dict[str, str] = {}
        self.made_folders: list[str] = []

    def make_way(self, path: str) -> None:
        """Checks the path, and makes the folders that lead to it."""
        if not {"", ".", ".."}.isdisjoint(path.split("/")) or "\0" in path:
            raise OSError(errno.EINVAL, "The path is not inside the project folder")
        if os.name == "nt":
            self._check_on_windows(path)
        for folder in folders_of(path):
            self._make_folder(folder)

    def free_name(self, path: str) -> str:
        """Lets `path` replace what Windows takes for the same name. Returns how that was spelled."""
        return self._spellings.pop(path.lower(), path)

    def folder(self, path: str) -> None:
        self.make_way(path)
        self._make_folder(path)

    def link(self, path: str, target: str) -> None:
        if os.name == "nt" or "\0" in target:
            raise OSError(errno.EINVAL, "This machine cannot hold the symlink")
        self.make_way(path)
        remove(path)
        os.symlink(target, path)

    def _check_on_windows(self, path: str) -> None:
        """Windows would take such a file for a device, a stream, or another that differs only in case."""
        names = (*folders_of(path), path)
        if _NOT_ON_WINDOWS.search(path) or any(self._spellings.get(n.lower(), n) != n for n in names):
            raise OSError(errno.EINVAL, "Windows cannot hold a file of this name")
        self._spellings.update((name.lower(), name) for name in names)

    def _make_folder(self, path: str) -> None:
        try:
            status = os.lstat(path)
        except FileNotFoundError:
            os.mkdir(path)
            self.made_folders.append(path)
            return
        if not is_folder(status):
            raise OSError(errno.ENOTDIR, f"{path} is not a folder")
