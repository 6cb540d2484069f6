"""Finds the files of the project folder that can be kept, within the host's limits. Follows no link."""

from __future__ import annotations

import os
import re
import stat
from contextlib import suppress
from itertools import islice
from typing import Container, Iterator, NamedTuple

_FILE, _FOLDER = "file", "folder"
# How many times the limit may be looked at, to find the part that fits.
_PATIENCE = 10
# The second is a file that the runner has not finished writing.
_LITTER = re.compile(r"__pycache__|\.guestyard-[0-9a-f]{12}")


class Found(NamedTuple):
    path: str
    # A file, a folder, or the reason for leaving it out.
    kind: str
    size: int = 0


def _look_at(path: str, name: str) -> Found:
    try:
        status = os.lstat(path)
    except OSError:
        return Found(path, "unreadable")
    # A junction on Windows passes for a folder.
    if stat.S_ISLNK(status.st_mode) or getattr(status, "st_reparse_tag", 0) == 0xA0000003:
        return Found(path, "link")
    if name.lower() == ".git":
        return Found(path, "git")
    if not stat.S_ISDIR(status.st_mode):
        return Found(path, _FILE if stat.S_ISREG(status.st_mode) else "special", status.st_size)
    is_installed = name == "node_modules" or os.path.isfile(f"{path}/pyvenv.cfg")
    return Found(path, "installed" if is_installed else _FOLDER)


def _children(folder: str) -> Iterator[Found]:
    with os.scandir(folder or ".") as entries:
        for entry in entries:
            if not _LITTER.fullmatch(entry.name):
                yield _look_at(f"{folder}/{entry.name}" if folder else entry.name, entry.name)


def _tree(top: Found, most: int) -> list[Found]:
    """All that is under `top`, or else one more than `most`."""
    found = [top]
    for number, each in enumerate(found):
        try:
            if each.kind == _FOLDER and len(found) <= most:
                found += islice(_children(each.path), most + 1 - len(found))
        except OSError:
            found[number] = Found(each.path, "unreadable")
    return found


def _trees_in(folder: str, most: int) -> list[list[Found]]:
    tops, trees, seen = list(islice(_children(folder), most + 1)), [], 0
    for top in tops:
        trees.append(_tree(top, most))
        seen += len(trees[-1])
        if len(tops) > most or seen > _PATIENCE * most:
            raise ValueError(f"The project folder holds more than {most} files (files.job_files).")
    return trees


def _take_apart(trees: list[list[Found]], most: int) -> None:
    """Splits each tree in which one subfolder is over the limit by itself, to keep what lies beside that."""
    too_full = (tree for tree in trees if len(tree) > most)
    for tree in islice(too_full, _PATIENCE):
        with suppress(OSError, ValueError):
            parts = _trees_in(tree[0].path, most)
            # Each part takes a place, even if it is left out.
            if any(len(part) > most for part in parts) and len(trees) + len(parts) <= most // 2:
                del tree[1:]
                trees += parts


def _within_count(most: int, known: Container[str]) -> list[Found]:
    """Leaves out the fullest folders, so that a build's litter costs no other work."""
    trees = _trees_in("", most)
    _take_apart(trees, most)
    kept: list[Found] = []
    room = most - len(trees)
    for tree in sorted(trees, key=lambda tree: (not any(each.path in known for each in tree), len(tree))):
        taken = tree if len(tree) - 1 <= room else [Found(tree[0].path, "too_many")]
        kept += taken
        room -= len(taken) - 1
    return kept


def scan(most_files: int, most_bytes: int, known: Container[str]) -> tuple[dict[str, int], dict[str, str]]:
    """The files with their sizes, and what is left out with the reason.

    Room goes first to what is `known` from the last save, which would stay in the project anyway.
    """
    sizes, left_out = {}, {}
    for found in sorted(
        _within_count(most_files, known), key=lambda each: (each.path not in known, each.size)
    ):
        if found.kind == _FILE and found.size <= most_bytes:
            sizes[found.path] = found.size
            most_bytes -= found.size
        elif found.kind != _FOLDER:
            left_out[found.path] = "too_large" if found.kind == _FILE else found.kind
    return sizes, left_out
