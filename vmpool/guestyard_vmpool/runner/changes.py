"""Finds which files of the project a command or a write has created, changed or deleted."""

from __future__ import annotations

import hashlib
import os
import stat
from contextlib import suppress
from itertools import islice
from typing import Any, Callable, Iterator

from .archive import child
from .contents import is_folder, open_file

# A larger project is not watched, since looking through it would delay every command.
MAX_WATCHED = 2000
MAX_COMPARED, MAX_COMPARED_BYTES = 20, 2**20
NAMES_SHOWN, NAME_CHARACTERS = 10, 200


def _is_installed(path: str) -> bool:
    """Packages and caches are no part of the work, so their folders are not looked into."""
    is_marked = any(os.path.exists(f"{path}/{name}") for name in ("pyvenv.cfg", "CACHEDIR.TAG"))
    return is_marked or path.rpartition("/")[2] in ("__pycache__", "node_modules")


def _walk(command: str) -> Iterator[tuple[str, os.stat_result | None]]:
    """Each path, with its status unless it is an ordinary folder. Follows no link."""
    folders = [""]
    for folder in folders:
        with suppress(FileNotFoundError), os.scandir(folder or ".") as entries:
            for entry in entries:
                path = child(folder, entry.name)
                with suppress(FileNotFoundError):
                    # Not the entry's own status, which on Windows is out of date for an open file.
                    status = os.lstat(path)
                    if not is_folder(status):
                        yield path, status
                    elif entry.name == ".git":
                        # The folder's own time changes whenever git writes its index or HEAD.
                        yield f"{path}/", status
                    elif entry.name != "__pycache__" or entry.name in command:
                        folders += [] if _is_installed(path) else [path]
                        yield f"{path}/", None


def _states(command: str) -> dict[str, object] | None:
    """For each path, a value that changes when its file does. None if the project cannot be watched."""
    try:
        found = sorted(islice(_walk(command), MAX_WATCHED + 1))
    except OSError:
        return None
    if len(found) > MAX_WATCHED:
        return None
    states: dict[str, object] = {}
    compared = 0
    for path, status in found:
        states[path] = status and (status.st_mode, status.st_size, status.st_mtime_ns, status.st_ino)
        # `sed -i` writes a file anew even if nothing matches, and that is just what the agent must learn.
        is_named = path.rpartition("/")[2] in command and compared < MAX_COMPARED
        if is_named and status and stat.S_ISREG(status.st_mode) and status.st_size <= MAX_COMPARED_BYTES:
            compared += 1
            with suppress(OSError), open_file(path) as file:
                states[path] = status.st_mode, hashlib.sha256(file.read(MAX_COMPARED_BYTES + 1)).digest()
    return states


def _differences(before: dict[str, object], after: dict[str, object]) -> dict[str, Any]:
    kinds = {
        "created": after.keys() - before.keys(),
        "changed": {path for path in after.keys() & before.keys() if after[path] != before[path]},
        "deleted": before.keys() - after.keys(),
    }
    changes: dict[str, Any] = {"more": 0}
    for kind, paths in kinds.items():
        # A name is never shortened, because half of a secret would not be masked.
        shown = [path for path in sorted(paths) if len(path) <= NAME_CHARACTERS][:NAMES_SHOWN]
        changes[kind] = [os.fsencode(path).decode("utf-8", "replace") for path in shown]
        changes["more"] += len(paths) - len(shown)
    return changes


def with_changes(request: dict[str, Any], run: Callable[[], dict[str, Any]]) -> dict[str, Any]:
    """The result of `run`, with its `changes` if they are known, and it is for a guided agent."""
    command = request.get("command") or request.get("path", "")
    before = _states(command) if request.get("is_guided") else None
    result = run()
    after = None if before is None else _states(command)
    return result if before is None or after is None else dict(result, changes=_differences(before, after))
