"""The archive in which a project's files move, and the baselines that say which of them the host has.

An archive is a gzip stream of entries: a line of JSON, and then `size` bytes if it has a size.

    {"path", "size", "executable"}   a file. Windows has no executable bit, and sends null
    {"path"}                         a file that is as the baseline has it
    {"path", "left_out"}             something that is not sent, and why

Unlike tar and zip, it cannot hold a link or a device, and can be read in a fixed amount of memory.
"""

from __future__ import annotations

import hashlib
import json
from contextlib import suppress
from pathlib import Path
from typing import Any

from .state import read_sealed
from .wire import seal

BLOCK_BYTES = 2**18
# In a baseline, for a file of the project that this machine cannot hold.
UNPLACED = ""


def header(path: str, **fields: object) -> bytes:
    return json.dumps(dict(fields, path=path)).encode() + b"\n"


class Fingerprint:
    def __init__(self, executable: bool | None) -> None:
        self._digest = hashlib.sha256(b"x" if executable else b"-")

    def add(self, block: bytes) -> None:
        self._digest.update(block)

    def __str__(self) -> str:
        return self._digest.hexdigest()[:32]


def read_baseline(runner: Path, name: str) -> dict[str, Any] | None:
    """Each file's fingerprint by its path. A reboot may have lost it."""
    return read_sealed(runner / "baselines" / name)


def write_baseline(runner: Path, name: str, fingerprints: dict[str, str], keep: str = "") -> None:
    folder = runner / "baselines"
    folder.mkdir(exist_ok=True)
    for old in folder.iterdir():
        if old.name != keep:
            with suppress(OSError):
                old.unlink()
    (folder / name).write_bytes(seal(fingerprints))
