"""Takes the batches of archives from the host. A project is restored once, however often it is sent."""

from __future__ import annotations

import threading
from contextlib import suppress
from pathlib import Path
from typing import Any

from .baselines import Baseline, add_uploads, write_baseline
from .extraction import Extraction

# An archive that its worker has left is pushed out by later ones.
MAX_UNDER_WAY = 8

_one_at_a_time = threading.Lock()
_under_way: dict[str, Extraction] = {}


def _begin(name: str, is_restore: bool) -> None:
    for other in list(_under_way):
        if len(_under_way) >= MAX_UNDER_WAY or (is_restore and _under_way[other].is_restore):
            _under_way.pop(other).abandon()
    _under_way[name] = Extraction(is_restore)


def _taken_before(request: dict[str, Any], runner: Path) -> str | None:
    """The baseline that the guest holds, or "" for uploads. None if it has yet to take this archive."""
    restored = runner / "restored"
    if request["baseline"]:
        return (restored.exists() and restored.read_text()) or None
    return "" if request.get("once") and (runner / f"placed-{request['once']}").exists() else None


def _note_taken(request: dict[str, Any], runner: Path, taken: Baseline) -> None:
    if request["baseline"]:
        write_baseline(runner, request["baseline"], taken)
        (runner / "restored").write_text(request["baseline"])
        return
    add_uploads(runner, taken.files)
    if request.get("once"):
        with suppress(OSError):
            (runner / f"placed-{request['once']}").touch()


def _take(request: dict[str, Any], data: bytes, runner: Path) -> dict[str, Any]:
    name, baseline = request["archive"], request["baseline"]
    if (held := _taken_before(request, runner)) is not None:
        if name in _under_way:
            _under_way.pop(name).abandon()
        return {"baseline": held}
    if request["offset"] == 0:
        _begin(name, is_restore=bool(baseline))
    extraction = _under_way.pop(name, None)
    if extraction is None:
        return {"cut": True}
    if request["offset"] != extraction.received:
        extraction.abandon()
        return {"cut": True}
    try:
        extraction.add(data, request["last"])
        if request["last"]:
            _note_taken(request, runner, extraction.baseline)
    except Exception:
        extraction.abandon()
        raise
    if request["last"]:
        return {"baseline": baseline or ""}
    _under_way[name] = extraction
    return {}


def unpack(request: dict[str, Any], data: bytes, runner: Path) -> tuple[dict[str, Any], bytes]:
    """Unpacks the next batch. The answer has a `baseline` when no more is needed, or says `cut`."""
    with _one_at_a_time:
        return _take(request, data, runner), b""
