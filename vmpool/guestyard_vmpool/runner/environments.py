"""Tells the parts of a Python virtual environment from the user's files in the same folder."""

from __future__ import annotations

import glob
import os
import posixpath
import re
from contextlib import suppress
from itertools import islice

from .archive import child, folders_of
from .contents import is_folder, open_file

# What venv, virtualenv and uv make. Paths start at the folder that holds pyvenv.cfg.
_STANDARD = re.compile(
    r"""pyvenv\.cfg | CACHEDIR\.TAG | \.lock
    | (lib|lib64|include)/(python|pypy)\d[\d.]*[a-z]? | include/site | lib/site-packages
    | (bin|scripts)/(
        (pythonw?|pypy|pip|\U0001d70bthon)[\d.]*t?(\.exe)? | pydoc\.bat | activate_this\.py
        | (de)?activate(\.(bat|csh|fish|nu|ps1|xsh))?
    )""",
    re.VERBOSE | re.IGNORECASE,
)
_FOLDERS = ("bin", "scripts", "lib", "lib64", "include")
_MOST_NAMES = 5000


def _start_of(path: str, size: int) -> bytes:
    with suppress(OSError), open_file(path) as file:
        return file.read(size)
    return b""


def _recorded(root: str) -> set[str]:
    """The files that packages installed outside site-packages, such as scripts and manual pages."""
    found = set()
    for packages in ("lib*/*/site-packages", "Lib/site-packages"):
        for record in glob.glob(f"{glob.escape(root or '.')}/{packages}/*.dist-info/RECORD"):
            start = os.path.relpath(os.path.dirname(os.path.dirname(record)), root or ".")
            for path in re.findall(rb"(?m)^\.\.[/\\][^,\n]+", _start_of(record, 2**24)):
                found.add(posixpath.normpath(f"{start}/{os.fsdecode(path)}".replace("\\", "/")))
    return found


class _Environment:
    def __init__(self, root: str) -> None:
        self._root = root
        self._recorded = _recorded(root)
        self._recorded_folders = {folder for path in self._recorded for folder in folders_of(path)}
        self.parts: set[str] = set()

    def collect(self, inner: str) -> bool:
        """Adds the parts at or beneath a path in the environment. Returns whether there is nothing else."""
        path = child(self._root, inner) if inner else self._root
        try:
            is_part = self._is_part(inner, path) or self._holds_only_parts(inner, path)
        except OSError:
            return False
        if is_part:
            self.parts.add(path)
        return is_part

    def _is_part(self, inner: str, path: str) -> bool:
        if inner == ".gitignore":
            return re.sub(rb"#.*", b"", _start_of(path, 1024)).strip() == b"*"
        if inner == "lib64" and os.path.islink(path):
            return True
        return bool(_STANDARD.fullmatch(inner)) or inner in self._recorded

    def _holds_only_parts(self, inner: str, path: str) -> bool:
        may_hold_parts = not inner or inner.lower() in _FOLDERS or inner in self._recorded_folders
        if not (may_hold_parts and is_folder(os.lstat(path or "."))):
            return False
        with os.scandir(path or ".") as entries:
            names = [entry.name for entry in islice(entries, _MOST_NAMES)]
        are_parts = [self.collect(child(inner, name)) for name in names if name != "__pycache__"]
        return all(are_parts) and len(names) < _MOST_NAMES


def environment_parts(folder: str) -> set[str]:
    """The paths that belong to an environment made in this folder. It is one of them if it holds no more."""
    if not os.path.isfile(child(folder, "pyvenv.cfg")):
        return set()
    environment = _Environment(folder)
    environment.collect("")
    return environment.parts
