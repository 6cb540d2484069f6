"""What an agent is told about the machine and the project folder before its first step."""

from __future__ import annotations

import json
import os
import re
import shutil
import subprocess
import sys
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any

from .contents import is_folder, open_file

MAX_ENTRIES, SMALL_PROJECT = 10_000, 30
SHORT_TEXT_BYTES = 2000
# So that the line of JSON stays within the start of an output, which is never cut.
LISTING_BYTES = 6000
MAX_NOTES_BYTES = 2**20
SUDO_SECONDS = 2

if sys.platform == "win32":

    def _system() -> str:
        version = sys.getwindowsversion()
        edition = "Windows" if version.product_type == 1 else "Windows Server"
        return f"{edition} (build {version.build}), {os.environ.get('PROCESSOR_ARCHITECTURE', '')}"

    def _rights() -> str:
        import ctypes

        return "administrator" if ctypes.WinDLL("shell32").IsUserAnAdmin() else "user"

else:

    def _system() -> str:
        found, kernel = None, os.uname()
        with suppress(OSError):
            release = Path("/etc/os-release").read_text("utf-8", "replace")
            found = re.search(r'^PRETTY_NAME="?([^"\n]+)', release, re.MULTILINE)
        return f"{found[1] if found else kernel.sysname}, {kernel.machine}"

    def _rights() -> str:
        if os.geteuid() == 0:
            return "root"
        sudo = shutil.which("sudo")
        with suppress(OSError, subprocess.SubprocessError):
            if sudo and os.stat(sudo).st_uid == 0:
                command = [sudo, "-n", "true"]
                subprocess.run(command, input=b"", capture_output=True, timeout=SUDO_SECONDS, check=True)
                return "sudo"
        return "user"


def _size(name: str) -> int | None:
    """None for a folder."""
    try:
        return None if os.path.isdir(name) else os.path.getsize(name)
    except OSError:
        return 0


def _is_short_text(name: str) -> bool:
    with suppress(OSError, UnicodeError), open_file(name) as file:
        data = file.read(SHORT_TEXT_BYTES + 1)
        return 0 < len(data) <= SHORT_TEXT_BYTES and "\0" not in data.decode("utf-8")
    return False


def _names(folder: str, most: int) -> list[str]:
    with os.scandir(folder) as entries:
        names = [entry.name for entry in islice(entries, most)]
    return sorted(names, key=lambda name: (name.startswith("."), name.casefold(), name))


def _with_inner(top: list[str]) -> list[str]:
    """In a small project, what lies in the folders follows the top level."""
    paths = list(top)
    for path in paths:
        if len(paths) > SMALL_PROJECT:
            return top
        with suppress(OSError):
            if is_folder(os.lstat(path)) and not os.path.basename(path).startswith((".", "__pycache__")):
                paths += [f"{path}/{name}" for name in _names(path, SMALL_PROJECT)]
    return paths


def _listing(closely: bool) -> dict[str, Any]:
    top = _names(".", MAX_ENTRIES)
    names = _with_inner(top) if closely else top
    shown, room = [], LISTING_BYTES
    for name in names:
        # A name is never shortened, because half of a secret would not be masked.
        entry = {"name": os.fsencode(name).decode("utf-8", "replace"), "size": _size(name)}
        if closely and _is_short_text(name):
            entry["is_short_text"] = True
        room -= len(json.dumps(entry))
        if room < 0:
            break
        shown.append(entry)
    return {"entries": shown, "has_more": len(shown) < len(names)}


def _notes() -> str:
    """Whole, so that secrets are masked before anything is cut."""
    path = Path("AGENTS.md")
    with suppress(OSError):
        if path.is_file() and path.stat().st_size > MAX_NOTES_BYTES:
            return "[It is too large to be shown here.]"
        if path.is_file():
            data = path.read_bytes()
            return data.decode("utf-16" if data[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig", "replace")
    return ""


def overview(closely: bool) -> str:
    """One line of JSON, and then the text of the project's AGENTS.md."""
    facts = {"system": _system(), "rights": _rights(), "folder": os.getcwd(), **_listing(closely)}
    return f"{json.dumps(facts)}\n{_notes()}"
