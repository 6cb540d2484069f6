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

from .archive import child, folders_of
from .contents import BINARY, is_folder
from .system import system

_NOT_ON_WINDOWS = re.compile(
    r'[<>:"|?*\\\x00-\x1f]|[. ](/|$)|(^|/)(con|prn|aux|nul|com\d|lpt\d)(\.|/|$)', re.IGNORECASE
)
_HOLE = bytes(4096)
# It follows no symlink.
_NEW_FILE = os.O_WRONLY | os.O_CREAT | os.O_EXCL | BINARY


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
    """A file that is being written. Runs of zeros become holes, which take no room.

    An upload takes its name once it is whole. A restore writes in place, which is quicker: nothing runs yet,
    what it replaces is not worth the room that both would take, and one that was cut off is made again.
    """

    def __init__(self, path: str, executable: bool, is_restore: bool) -> None:
        self._path = path
        self._draft = (
            path if is_restore else child(path.rpartition("/")[0], f".guestyard-{os.urandom(6).hex()}")
        )
        try:
            self._descriptor = os.open(self._draft, _NEW_FILE, 0o600)
        except (FileExistsError, PermissionError):
            remove(self._draft)
            self._descriptor = os.open(self._draft, _NEW_FILE, 0o600)
        self._mode = 0o755 if executable else 0o644
        self._size = 0
        self._has_holes = False

    def write(self, block: bytes) -> None:
        written = 0
        # Holes must line up with the disk's blocks.
        for start in range(-self._size % len(_HOLE), len(block), len(_HOLE)):
            if block.startswith(_HOLE, start):
                self._write_all(block[written:start])
                os.lseek(self._descriptor, len(_HOLE), os.SEEK_CUR)
                written, self._has_holes = start + len(_HOLE), True
        self._write_all(block[written:])
        self._size += len(block)

    def finish(self) -> None:
        if self._has_holes:
            os.ftruncate(self._descriptor, self._size)
        if os.name != "nt":
            os.fchmod(self._descriptor, self._mode)
        self._close()
        if self._draft != self._path:
            if os.path.lexists(self._path) and is_folder(os.lstat(self._path)):
                remove(self._path)
            system.replace(Path(self._draft), Path(self._path))

    def discard(self) -> None:
        with suppress(OSError):
            self._close()
        with suppress(OSError):
            os.unlink(self._draft)

    def _write_all(self, data: bytes) -> None:
        while data:
            data = data[os.write(self._descriptor, data) :]

    def _close(self) -> None:
        descriptor, self._descriptor = self._descriptor, -1
        if descriptor >= 0:
            os.close(descriptor)


class Placer:
    """Its methods raise OSError for a path that this machine cannot hold."""

    def __init__(self) -> None:
        # On Windows, the first spelling of each path that was placed, by its lower-case form.
        self._spellings: dict[str, str] = {}
        self.made_folders: list[str] = []
        # That of the last path, which is known to be a real one. Placing a path changes nothing above it.
        self._folder = ""

    def make_way(self, path: str) -> None:
        """Checks the path, and makes the folders that lead to it."""
        if not {"", ".", ".."}.isdisjoint(path.split("/")) or "\0" in path:
            raise OSError(errno.EINVAL, "The path is not inside the project folder")
        if os.name == "nt":
            self._check_on_windows(path)
        parent = path.rpartition("/")[0]
        if parent != self._folder:
            for folder in folders_of(path):
                self._make_folder(folder)
            self._folder = parent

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
