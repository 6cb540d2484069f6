"""The archive in which a project's files move, in either direction.

An archive is a gzip stream, in any number of members, of entries:
each is a line of JSON, and then `size` bytes if it has a size.

    {"path", "size", "executable"}   a file. Windows has no executable bit, and sends null. From the host,
                                     `input` marks an upload, which replaces whatever has its name
    {"path", "link"}                 a symlink, which is never followed
    {"path", "folder"}               a folder with nothing saved or left out beneath it
    {"path"}                         a file, symlink or empty folder that is as the baseline has it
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
import zlib
from typing import Iterable, Iterator

BLOCK_BYTES = 2**18
GZIP = 31
# zlib's levels. A link gets the one that costs the least time.
STORED, QUICK, THOROUGH = 0, 1, 6


def header(path: str, **fields: object) -> bytes:
    return json.dumps(dict(fields, path=path)).encode() + b"\n"


def unchanged_header(path: str) -> bytes:
    """The same as `header(path)`, and quicker. Most entries of a save are these."""
    return f'{{"path": {json.dumps(path)}}}\n'.encode()


def _member(block: bytes, level: int) -> bytes:
    if level == QUICK and len(block) >= BLOCK_BYTES:
        # zlib is at its slowest on what does not shrink, such as images and zips, so try a sample first.
        sample = b"".join(block[start : start + 512] for start in range(0, len(block), len(block) // 8))
        level = level if len(zlib.compress(sample, level)) < 0.97 * len(sample) else STORED
    deflater = zlib.compressobj(level, wbits=GZIP)
    return deflater.compress(block) + deflater.flush()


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
