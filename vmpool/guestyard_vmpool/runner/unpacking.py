"""Puts the files of an archive from the host in the project folder."""

from __future__ import annotations

import errno
import gzip
import json
import os
import re
import threading
from contextlib import suppress
from pathlib import Path
from typing import Any, Iterator

from .archive import BLOCK_BYTES, UNPLACED, Fingerprint, write_baseline
from .parts import local_path
from .system import system

_NOT_ON_WINDOWS = re.compile(
    r'[<>:"|?*\\]|[. ](/|$)|(^|/)(con|prn|aux|nul|com\d|lpt\d)(\.|/|$)', re.IGNORECASE
)
_one_at_a_time = threading.Lock()


def _blocks(archive: gzip.GzipFile, size: int, fingerprint: Fingerprint) -> Iterator[bytes]:
    for start in range(0, size, BLOCK_BYTES):
        block = archive.read(min(BLOCK_BYTES, size - start))
        fingerprint.add(block)
        yield block


def _check_name(entry: dict[str, Any], taken: set[str]) -> None:
    """Windows would take such a file for a device, a stream, or another file that differs only in case."""
    name = os.path.normcase(entry["path"])
    if os.name == "nt" and (
        _NOT_ON_WINDOWS.search(entry["path"]) or (name in taken and "input" not in entry)
    ):
        raise OSError(errno.EINVAL, "Windows cannot hold a file of this name")
    taken.add(name)


def _write(entry: dict[str, Any], blocks: Iterator[bytes]) -> None:
    path = Path(entry["path"])
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".guestyard-{os.urandom(6).hex()}")
    try:
        with draft.open("wb") as file:
            file.writelines(blocks)
        draft.chmod(0o755 if entry["executable"] else 0o644)
        system.replace(draft, path)
    finally:
        if draft.exists():
            draft.unlink()


def _extract(archive: gzip.GzipFile) -> dict[str, str]:
    """Returns the fingerprints of the project's files. An input is new to the project, so it has none."""
    fingerprints: dict[str, str] = {}
    taken: set[str] = set()
    for line in iter(archive.readline, b""):
        entry = json.loads(line)
        fingerprint = Fingerprint(entry["executable"] and os.name != "nt")
        blocks = _blocks(archive, entry["size"], fingerprint)
        try:
            _check_name(entry, taken)
            _write(entry, blocks)
            if "input" not in entry:
                fingerprints[entry["path"]] = str(fingerprint)
        except OSError as error:
            if "input" in entry or error.errno in (errno.ENOSPC, errno.EFBIG):
                raise ValueError(f"{entry['path']}: {error.strerror}.") from None
            fingerprints[entry["path"]] = UNPLACED
            for _ in blocks:
                pass
    return fingerprints


def unpack(request: dict[str, Any], runner: Path) -> str:
    """With a `baseline` this restores the project, which happens once. Returns the baseline restored then."""
    source, restored, baseline = local_path(request["path"]), runner / "restored", request.get("baseline")
    try:
        with _one_at_a_time:
            if baseline and restored.exists():
                return restored.read_text()
            if baseline:
                # Left empty if this is cut off, which tells the host to take another guest.
                restored.touch()
            with gzip.open(source) as archive:
                fingerprints = _extract(archive)
            if baseline:
                write_baseline(runner, baseline, fingerprints)
                restored.write_text(baseline)
            return str(baseline or "")
    finally:
        with suppress(OSError):
            source.unlink()
