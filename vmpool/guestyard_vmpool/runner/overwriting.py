"""Changes a file's bytes and nothing else: its mode, owner, access rules and hard links stay."""

from __future__ import annotations

import ctypes
import errno
import io
import os
import shutil
import sys
import time
from contextlib import suppress
from pathlib import Path

from .system import system


def overwrite(path: Path, data: bytes) -> None:
    """By rename where that loses nothing, so that a crash leaves the old file or the new one."""
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        _by_rename(path, data, is_new=True)
    elif path.stat().st_nlink > 1:
        _in_place(path, data)
    else:
        try:
            _by_rename(path, data, is_new=False)
        except OSError as error:
            # The folder is not ours, the owner cannot be copied, or the file is a mount point.
            if os.name == "nt" or error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EIO):
                raise
            _in_place(path, data)


def append(path: Path, data: bytes) -> None:
    with path.open("ab", buffering=0) as file:
        _add(file, data)


def _write(file: io.FileIO, data: bytes) -> None:
    rest = memoryview(data)
    while rest:
        rest = rest[file.write(rest) :]


def _add(file: io.FileIO, data: bytes) -> None:
    """A full disk leaves the file as it was."""
    size = file.seek(0, os.SEEK_END)
    try:
        _write(file, data)
    except OSError:
        file.truncate(size)
        raise


def _in_place(path: Path, data: bytes) -> None:
    with path.open("r+b", buffering=0) as file:
        size = file.seek(0, os.SEEK_END)
        # What needs new space comes first, so that a full disk stops it before an old byte has changed.
        _add(file, data[size:])
        file.seek(0)
        _write(file, data[:size])
        if len(data) < size:
            file.truncate(len(data))


def _name_beside(path: Path) -> Path:
    """A save passes over such a file, should a crash leave it behind."""
    return path.with_name(f".guestyard-{os.urandom(6).hex()}")


def _by_rename(path: Path, data: bytes, *, is_new: bool) -> None:
    draft, mode = _name_beside(path), 0o666 if is_new else 0o600
    try:
        with open(draft, "xb", buffering=0, opener=lambda name, flags: os.open(name, flags, mode)) as file:
            _write(file, data)
            os.fsync(file.fileno())
        (system.replace if is_new else _take_over)(draft, path)
    finally:
        with suppress(OSError):
            draft.unlink()


def _take_over(draft: Path, path: Path) -> None:
    """Puts the draft in the file's place, with all that the file has besides its bytes."""
    if sys.platform == "win32":
        backup, deadline = _name_beside(path), time.monotonic() + system.HELD_SECONDS
        while not ctypes.windll.kernel32.ReplaceFileW(str(path), str(draft), str(backup), 0, None, None):
            # It can fail halfway, with the old file moved away. If that is still held open, this says so.
            if not path.exists() or time.monotonic() > deadline:
                os.replace(draft, path)
                break
            time.sleep(0.005)
        with suppress(OSError):
            backup.unlink()
    else:
        old, new = path.stat(), draft.stat()
        if (old.st_uid, old.st_gid) != (new.st_uid, new.st_gid):
            os.chown(draft, old.st_uid, old.st_gid)
        shutil.copystat(path, draft)
        os.utime(draft)
        os.replace(draft, path)
