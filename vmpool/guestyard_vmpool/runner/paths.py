"""Turns the path in a request into a real one, and says what may have been meant if nothing is there."""

from __future__ import annotations

import os
from collections import deque
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any, Iterator

MAX_SEARCHED = 5000
MAX_LISTED = 20
MAX_SUGGESTED = 3
_NOT_SEARCHED = (".git", ".venv", "node_modules", "__pycache__")


def real_path(given: str, request: dict[str, Any]) -> Path:
    """With `~` as a command would read it, and with every symlink followed."""
    home = request.get("variables", {}).get("HOME")
    if home and os.name == "posix" and given.partition("/")[0] == "~":
        given = home + given[1:]
    return Path(os.path.realpath(os.path.expanduser(given)))


def working_folder(request: dict[str, Any]) -> str:
    """Where a command runs: its `cwd`, or else the project folder."""
    given = request.get("cwd")
    if not given:
        return "."
    folder = real_path(given, request)
    if not folder.exists():
        raise ValueError(f"Nothing ran. {not_found(given, folder, folders=True)}")
    if not (folder.is_dir() and os.access(folder, os.X_OK)):
        raise ValueError(f"Nothing ran. {given} is not a folder that you can enter.")
    return str(folder)


def is_in_project(path: Path) -> bool:
    return _project() in path.parents


def not_found(given: str, path: Path, *, folders: bool = False) -> str:
    """Suggests the nearest names, or else lists the nearest folder. Small models guess names."""
    parent = next((each for each in path.parents if os.path.isdir(each)), _project())
    start = f"There is no {'folder' if folders else 'file'} {given}."
    if os.path.isabs(given) and os.path.exists(meant := _project() / given.lstrip("/\\")):
        # In full, since a small model overlooks a difference of one slash.
        return f"{start} Did you mean {meant}?"
    if near := _nearest(path, parent, folders):
        return f"{start} Did you mean {' or '.join(map(_shown, near))}?"
    # An invented path, such as /home/user/notes.txt, was most likely meant to be in the project.
    return f"{start} {listing(parent if parent == path.parent or is_in_project(parent) else _project())}"


def listing(folder: Path) -> str:
    names = sorted(each.name + "/" * os.path.isdir(each) for each in islice(_entries(folder), MAX_SEARCHED))
    names.sort(key=lambda name: name.startswith("."))
    subject = "The project folder" if folder == _project() else f"The folder {_shown(folder)}"
    more = ", and more" * (len(names) > MAX_LISTED)
    return f"{subject} has: {', '.join(names[:MAX_LISTED])}{more}" if names else f"{subject} is empty."


def _project() -> Path:
    return Path(os.path.realpath(os.getcwd()))


def _shown(path: Path) -> str:
    return str(path.relative_to(_project()) if is_in_project(path) else path)


def _entries(folder: Path) -> Iterator[Path]:
    with suppress(OSError), os.scandir(folder) as entries:
        yield from (folder / entry.name for entry in entries)


def _project_entries() -> Iterator[Path]:
    """Those nearest to the top come first."""
    folders = deque([_project()])
    while folders:
        for each in _entries(folders.popleft()):
            yield each
            if each.name not in _NOT_SEARCHED and os.path.isdir(each) and not os.path.islink(each):
                folders.append(each)


def _nearest(path: Path, parent: Path, folders: bool) -> list[Path]:
    # Here, because few requests need it and it would slow the runner's start.
    from difflib import get_close_matches

    by_name: dict[str, list[Path]] = {}
    searched = (*islice(_entries(parent), MAX_SEARCHED), *islice(_project_entries(), MAX_SEARCHED))
    for each in dict.fromkeys(searched):
        if os.path.isdir(each) if folders else os.path.isfile(each):
            by_name.setdefault(each.name.lower(), []).append(each)
    name = path.name.lower()
    same_stem = [each for each in by_name if Path(each).stem == Path(name).stem]
    names = [name] if name in by_name else get_close_matches(name, by_name, cutoff=0.8) or same_stem
    return [each for name in names for each in by_name[name]][:MAX_SUGGESTED]
