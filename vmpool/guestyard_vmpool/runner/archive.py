"""The archive in which a project's files move, in either direction.

An archive is a gzip stream, in any number of members, of entries:
each is a line of JSON, and then `size` bytes if it has a size.

    {"path", "size", "executable"}   a file. Windows has no executable bit, and sends null. From the host,
                                     `input` marks an upload, which replaces whatever has its name
    {"path", "link"}                 a symlink, which is never followed
    {"path", "folder"}               a folder with nothing saved or left out beneath it
    {"path", "unchanged"}            the files, symlinks and empty folders in that list are as the baseline
                                     has them. `path` is empty
    {"path", "left_out"}             something that is not sent, and why. `folder` is set if it is one,
                                     and `untouched` if it is an upload, still as it came. With `ignored`,
                                     all at and beneath it is named by a .gitignore and is not tracked
    {"path", "tracked"}              besides its own entry: a file that a .gitignore names, and that is in
                                     the index of the project folder's repository but not in its HEAD

The host keeps its earlier version of what is at or beneath a left-out path, unless the reason is `special`.
A folder, or `.`, is also left out as `too_many` when a part of it is, which may be work and is not named.
The host deletes whatever is not named. For a git repository, `path` is the folder that holds `.git`:

    {"path", "repository", "size", "adds"}   its HEAD, branches, tags and shallow commits, as JSON. With
                                             `adds`, the packs that follow add to those that the host has
    {"path", "pack", "size"}                 a chunk of the git pack with that number
    {"path", "repository"}                   a repository that is as the baseline has it
    {"path", "repository", "left_out"}       one that is not sent. This cancels any entries for it so far

Unlike tar and zip, it cannot hold a device, and can be written and read in a fixed amount of memory.
"""

from __future__ import annotations

import json
import struct
import zlib
from typing import Iterable, Iterator

BLOCK_BYTES = 2**18
GZIP = 31
# zlib's levels. A link gets the one that costs the least time.
STORED, QUICK, THOROUGH = 0, 1, 6
_GZIP_HEADER, _LAST_DEFLATE_BLOCK = b"\x1f\x8b\x08\0\0\0\0\0\0\xff", b"\x03\0"
_MOST_STORED_BYTES = 2**16 - 1
# JSON may take 12 bytes for one, and the host reads lines of up to 32 kB.
_GROUP_CHARACTERS = 2**11


def header(path: str, **fields: object) -> bytes:
    return json.dumps(dict(fields, path=path)).encode() + b"\n"


def unchanged_headers(paths: Iterable[str]) -> Iterator[bytes]:
    """Nearly all of a project's paths are in these, so each names many."""
    group: list[str] = []
    length = 0
    for path in paths:
        if group and length + len(path) > _GROUP_CHARACTERS:
            yield header("", unchanged=group)
            group, length = [], 0
        group.append(path)
        length += len(path) + 1
    if group:
        yield header("", unchanged=group)


def _would_shrink(block: bytes) -> bool:
    """zlib is at its slowest on what does not, such as images and zips, so it is tried on a sample."""
    if len(block) < BLOCK_BYTES:
        return True
    sample = b"".join(block[start : start + 512] for start in range(0, len(block), len(block) // 8))
    return len(zlib.compress(sample, QUICK)) < 0.97 * len(sample)


def _member(block: bytes, level: int) -> bytes:
    if level == THOROUGH or (level == QUICK and _would_shrink(block)):
        deflater = zlib.compressobj(level, wbits=GZIP)
        return deflater.compress(block) + deflater.flush()
    # zlib's own level 0 takes three times as long.
    parts: list[bytes | memoryview] = [_GZIP_HEADER]
    for start in range(0, len(block), _MOST_STORED_BYTES):
        part = memoryview(block)[start : start + _MOST_STORED_BYTES]
        parts += struct.pack("<BHH", 0, len(part), len(part) ^ 0xFFFF), part
    return b"".join([*parts, _LAST_DEFLATE_BLOCK, struct.pack("<II", zlib.crc32(block), len(block))])


def compressed(parts: Iterable[bytes], level: int) -> Iterator[bytes]:
    """A gzip member for about each block. Nothing at all if there are no parts."""
    waiting, size = [], 0
    for part in parts:
        waiting.append(part)
        size += len(part)
        if size >= BLOCK_BYTES:
            yield _member(b"".join(waiting), level)
            waiting, size = [], 0
    if waiting:
        yield _member(b"".join(waiting), level)


def folders_of(path: str) -> list[str]:
    """For a/b/c, they are a and a/b."""
    parts = path.split("/")
    return ["/".join(parts[:end]) for end in range(1, len(parts))]


def all_folders_of(paths: Iterable[str]) -> set[str]:
    """Far quicker than asking for each path, since most share their folder."""
    parents = {path.rpartition("/")[0] for path in paths} - {""}
    return parents.union(*map(folders_of, parents))


def child(folder: str, name: str) -> str:
    """The project folder's own path is empty."""
    return f"{folder}/{name}" if folder else name
