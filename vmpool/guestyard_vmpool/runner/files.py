"""Reads, writes and edits text files. Raises ValueError or OSError with a message for the agent."""

from __future__ import annotations

import codecs
import os
import shutil
import sys
from pathlib import Path
from typing import Any

from .system import system

MAX_BYTES = 16 * 2**20
_MARKS = {codecs.BOM_UTF8: "utf-8", codecs.BOM_UTF16_LE: "utf-16-le", codecs.BOM_UTF16_BE: "utf-16-be"}


def _target(request: dict[str, Any]) -> Path:
    given, home = request["path"], request.get("variables", {}).get("HOME")
    # The same folder as in a command.
    if home and os.name == "posix" and given.partition("/")[0] == "~":
        given = home + given[1:]
    path = Path(os.path.realpath(os.path.expanduser(given)))
    # Opening a pipe or a device could block for ever.
    if path.exists() and not path.is_file():
        raise ValueError(f"{request['path']} is {'a folder' if path.is_dir() else 'not a regular file'}.")
    return path


def _load(path: Path) -> tuple[str, bytes, str]:
    """The text, its byte-order mark and its encoding."""
    with path.open("rb") as file:
        data = file.read(MAX_BYTES + 1)
    if len(data) > MAX_BYTES:
        raise ValueError(f"{path.name} is over {MAX_BYTES >> 20} MiB. Use head, grep or sed in the shell.")
    mark = next((mark for mark in _MARKS if data.startswith(mark)), b"")
    encoding = _MARKS.get(mark, "utf-8")
    # Bytes of another encoding pass through an edit unchanged.
    text = data[len(mark) :].decode(encoding, "surrogateescape")
    if "\x00" in text:
        raise ValueError(f"{path.name} is a binary file of {len(data)} bytes. Inspect it in the shell.")
    return text, mark, encoding


def _save(path: Path, data: bytes) -> None:
    # By rename, so that a full disk leaves the old file whole.
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".guestyard-{os.urandom(6).hex()}")
    try:
        draft.write_bytes(data)
        if path.exists():
            shutil.copymode(path, draft)
        system.replace(draft, path)
    finally:
        if draft.exists():
            draft.unlink()


def _is_powershell(path: Path) -> bool:
    return sys.platform == "win32" and path.suffix.lower() in (".ps1", ".psm1", ".psd1")


def _marked(path: Path, data: bytes) -> bytes:
    """Windows PowerShell reads a script with no byte-order mark in the ANSI code page, not as UTF-8."""
    needs_mark = _is_powershell(path) and not data.isascii() and not data.startswith(tuple(_MARKS))
    return codecs.BOM_UTF8 + data if needs_mark else data


def read_file(request: dict[str, Any]) -> str:
    return _load(_target(request))[0]


def write_file(request: dict[str, Any]) -> str:
    path = _target(request)
    data = _marked(path, request["content"].encode())
    _save(path, data)
    return f"Wrote {len(data)} bytes to {request['path']}.{_warning_if_not_kept(path)}"


def append_file(request: dict[str, Any]) -> str:
    path = _target(request)
    if _is_powershell(path) and (old := path.read_bytes() if path.exists() else b"").isascii():
        data = request["content"].encode()
        _save(path, _marked(path, old + data))
    else:
        data = _append(path, request["content"])
    return f"Appended {len(data)} bytes to {request['path']}.{_warning_if_not_kept(path)}"


def _append(path: Path, text: str) -> bytes:
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("a+b", buffering=0) as file:
        file.seek(0)
        start = file.read(3)
        mark = next((mark for mark in _MARKS if start.startswith(mark)), b"")
        data, size = text.encode(_MARKS.get(mark, "utf-8")), file.seek(0, os.SEEK_END)
        try:
            written = 0
            while written < len(data):
                written += file.write(data[written:])
        except OSError:
            # A full disk leaves the old file as it was.
            file.truncate(size)
            raise
    return data


def _warning_if_not_kept(path: Path) -> str:
    # Small models invent a home folder, and their work would be lost without a word.
    is_kept = Path(os.path.realpath(os.getcwd())) in path.parents
    return "" if is_kept else " It is outside the project folder, so it will not be kept."


def edit_file(request: dict[str, Any]) -> str:
    path = _target(request)
    text, mark, encoding = _load(path)
    old, new = request["old"], request["new"]
    # Models write bare newlines whatever the file has.
    if "\r\n" in text and (text.count("\r\n") == text.count("\n") or old not in text):
        old, new = (part.replace("\r\n", "\n").replace("\n", "\r\n") for part in (old, new))
    found = text.count(old)
    if found != 1:
        fix = "Add nearby lines to make it unique." if found else "Read the file and copy the text exactly."
        raise ValueError(f"The old text occurs {found} times in {request['path']}. {fix}")
    data = mark + text.replace(old, new).encode(encoding, "surrogateescape")
    # A file that was not ASCII already has an encoding, which stays.
    _save(path, _marked(path, data) if text.isascii() else data)
    return f"Edited {request['path']}."


OPERATIONS = {
    "read_file": read_file,
    "write_file": write_file,
    "append_file": append_file,
    "edit_file": edit_file,
}
