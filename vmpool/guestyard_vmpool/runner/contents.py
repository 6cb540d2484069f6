"""Reads and fingerprints the project's files, which may change or be replaced at any moment."""

from __future__ import annotations

import errno
import hashlib
import os
import stat
from typing import BinaryIO, Iterator

from .archive import BLOCK_BYTES

# The file may have become a symlink or a pipe since it was found.
_CAREFULLY = getattr(os, "O_NOFOLLOW", 0) | getattr(os, "O_NONBLOCK", 0)
# Windows would otherwise convert line ends.
BINARY = getattr(os, "O_BINARY", 0)
_MOST_TEXT_BYTES = 2**24


class Fingerprint:
    """A digest of the content, and then one character for the executable bit."""

    def __init__(self, executable: bool | None) -> None:
        self._digest = hashlib.sha256()
        self._mode = "x" if executable else "-"

    def add(self, block: bytes) -> None:
        self._digest.update(block)

    def __str__(self) -> str:
        return self._digest.hexdigest()[:32] + self._mode


def _open_regular(path: str) -> tuple[int, os.stat_result]:
    descriptor = os.open(path, os.O_RDONLY | BINARY | _CAREFULLY)
    status = os.fstat(descriptor)
    if not stat.S_ISREG(status.st_mode):
        os.close(descriptor)
        raise OSError(errno.EINVAL, "It is not a regular file")
    return descriptor, status


def open_file(path: str) -> BinaryIO:
    """Raises OSError for anything but a regular file."""
    return open(_open_regular(path)[0], "rb")


def read_text(path: str) -> str:
    """Empty if there is no such file."""
    try:
        with open_file(path) as file:
            data = file.read(_MOST_TEXT_BYTES + 1)
    except FileNotFoundError:
        return ""
    if len(data) > _MOST_TEXT_BYTES:
        raise ValueError(f"{path} is too large.")
    return data.decode("utf-8", "surrogateescape").strip()


def is_executable(status: os.stat_result) -> bool | None:
    return None if os.name == "nt" else bool(status.st_mode & 0o100)


def blocks(file: BinaryIO, size: int, fingerprint: Fingerprint) -> Iterator[bytes]:
    """Exactly `size` bytes. A file that shrinks meanwhile is padded, and the next save puts it right."""
    for start in range(0, size, BLOCK_BYTES):
        wanted = min(BLOCK_BYTES, size - start)
        block = (file.read(wanted) or b"").ljust(wanted, b"\0")
        fingerprint.add(block)
        yield block


def fingerprint_of(path: str, size: int) -> str | None:
    """Of the first `size` bytes. None if the file cannot be read."""
    try:
        # With no file object, which would cost more than reading a small file does.
        descriptor, status = _open_regular(path)
        try:
            fingerprint = Fingerprint(is_executable(status))
            while size and (block := os.read(descriptor, min(size, BLOCK_BYTES))):
                fingerprint.add(block)
                size -= len(block)
        finally:
            os.close(descriptor)
    except OSError:
        return None
    return str(fingerprint)


def is_link(status: os.stat_result) -> bool:
    # A junction on Windows passes for a folder.
    return stat.S_ISLNK(status.st_mode) or getattr(status, "st_reparse_tag", 0) == 0xA0000003


def is_folder(status: os.stat_result) -> bool:
    return stat.S_ISDIR(status.st_mode) and not is_link(status)
