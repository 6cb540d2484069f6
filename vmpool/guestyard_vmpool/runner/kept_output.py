"""A command's output for a reader who may get only part of it: as a terminal shows it, and kept in a file."""

from __future__ import annotations

import os
import re
import shutil
import threading
from contextlib import suppress
from pathlib import Path
from typing import Any, BinaryIO

from .capture import Capture
from .masking import Masker
from .terminal import Terminal
from .wire import SHORT_OUTPUT_BYTES, TEXT_FILE_BYTES

# Past either limit, the oldest files are deleted. One file is never larger than `read_file` takes.
MAX_FILES = 200
MAX_TOTAL_BYTES = 4 * TEXT_FILE_BYTES
# Neither one file nor all the earlier ones may take more of the disk's free space.
SHARE_OF_FREE_SPACE = 1 / 8

# Nothing else in the folder is deleted, since a command may have put it there.
_OURS = re.compile(r"[0-9]+\.txt")

_making_room = threading.Lock()


def output_folder() -> Path:
    """Outside the project, so that no save has it. The runner's own folder is in memory, and small."""
    temporary = os.environ.get("TEMP" if os.name == "nt" else "TMPDIR") or "/tmp"
    return Path(temporary, "guestyard")


def _make_room(folder: Path) -> int:
    """Deletes the oldest files. Returns how many bytes a new one may have."""
    allowed = int(shutil.disk_usage(folder).free * SHARE_OF_FREE_SPACE)
    room = min(allowed, MAX_TOTAL_BYTES - TEXT_FILE_BYTES)
    with _making_room, os.scandir(folder) as entries:
        found = [
            (entry.stat(follow_symlinks=False), entry.path)
            for entry in entries
            if _OURS.fullmatch(entry.name)
        ]
        for number, (facts, path) in enumerate(sorted(found, key=lambda each: -each[0].st_mtime_ns), 1):
            room -= facts.st_size
            # The newest always stays, since this command may be reading it.
            if number > 1 and (room < 0 or number >= MAX_FILES):
                with suppress(OSError):
                    os.unlink(path)
    return min(allowed, TEXT_FILE_BYTES)


class _OutputFile:
    """It is made once the output is no longer short. A failure to write it never fails the command."""

    def __init__(self, name: str) -> None:
        self._path = output_folder() / name
        self._file: BinaryIO | None = None
        self._start = b""
        self._size = self._room = 0
        self._is_whole = True

    def add(self, data: bytes) -> None:
        if not (data and self._is_whole):
            return
        try:
            if self._file is None:
                data = self._start = self._start + data
                if len(data) <= SHORT_OUTPUT_BYTES:
                    return
                self._path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
                self._path.unlink(missing_ok=True)
                self._room = _make_room(self._path.parent)
                self._file = self._path.open("xb", buffering=0)
            room = self._room - self._size
            # Whole characters only, or it could not be read as text.
            fitting = data if len(data) <= room else data[:room].decode("utf-8", "ignore").encode()
            written = self._file.write(fitting)
            self._size += written
            self._is_whole = written == len(data)
        except OSError:
            self._is_whole = False

    def close(self) -> dict[str, Any]:
        if self._file:
            self._file.close()
        kept = {"path": str(self._path), "size": self._size, "is_whole": self._is_whole}
        return {"kept": kept} if self._size and os.path.exists(self._path) else {}


def capture_for(request: dict[str, Any]) -> Capture:
    is_for_reader = request.get("as_shown") or "keep_as" in request
    return _TerminalCapture(request) if is_for_reader else Capture(request.get("masks"))


class _TerminalCapture(Capture):
    """Its result may also have `kept`, and `shown` if that differs from the bytes that were written."""

    def __init__(self, request: dict[str, Any]) -> None:
        masks = request.get("masks", {})
        super().__init__(masks)
        self._is_shown = request.get("as_shown")
        self._terminal = Terminal()
        # A secret that had a colour code in its middle is whole again once that is gone.
        self._second_masker = Masker(masks, has_marks=True)
        self._shown = Capture()
        self._file = _OutputFile(request["keep_as"]) if "keep_as" in request else None

    def final(self) -> dict[str, Any]:
        written = super().final()
        with self._lock:
            self._show(self._second_masker.feed(self._terminal.end()))
            self._show(self._second_masker.cut() if self._is_cut else self._second_masker.end())
            shown = self._shown.final()
            kept = self._file.close() if self._file else {}
            return {**written, **kept, **({"shown": shown} if self._is_shown and shown != written else {})}

    def _keep(self, data: bytes) -> None:
        super()._keep(data)
        self._show(self._second_masker.feed(self._terminal.feed(data)))

    def _show(self, data: bytes) -> None:
        self._shown.add(data)
        if self._file:
            self._file.add(data)
