"""The archive in which a project's files move, in either direction.

An archive is a gzip stream of entries: a line of JSON, and then `size` bytes if it has a size.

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

BLOCK_BYTES = 2**18
GZIP = 31


def header(path: str, **fields: object) -> bytes:
    return json.dumps(dict(fields, path=path)).encode() + b"\n"


def folders_of(path: str) -> list[str]:
    """For a/b/c, they are a and a/b."""
    parts = path.split("/")
    return ["/".join(parts[:end]) for end in range(1, len(parts))]


def child(folder: str, name: str) -> str:
    """The project folder's own path is empty."""
    return f"{folder}/{name}" if folder else name
