"""Takes the batches of archives from the host. A project is restored once, however often it is sent."""

from __future__ import annotations

import hashlib
import json
import threading
from pathlib import Path
from typing import Any

from .baselines import add_uploads, write_baseline
from .extraction import Extraction
from .parts import take_parts

# An archive that its worker has left is pushed out by later ones.
MAX_UNDER_WAY = 8

_one_at_a_time = threading.Lock()
_under_way: dict[str, Extraction] = {}


def _batch(request: dict[str, Any], runner: Path) -> bytes | None:
    """None if it arrived damaged."""
    try:
        data = b"".join(take_parts(runner, request["name"], request["count"]))
    except FileNotFoundError:
        return None
    return data if hashlib.sha256(data).hexdigest() == request["sha256"] else None


def _begin(name: str, is_restore: bool) -> None:
    for other in list(_under_way):
        if len(_under_way) >= MAX_UNDER_WAY or (is_restore and _under_way[other].is_restore):
            _under_way.pop(other).abandon()
    _under_way[name] = Extraction(is_restore)


def _take(request: dict[str, Any], runner: Path) -> dict[str, Any]:
    name, baseline, restored = request["archive"], request["baseline"], runner / "restored"
    data = _batch(request, runner)
    if baseline and restored.exists() and (held := restored.read_text()):
        return {"baseline": held}
    if request["offset"] == 0:
        _begin(name, is_restore=bool(baseline))
    extraction = _under_way.pop(name, None)
    if extraction is None:
        return {"cut": True}
    if data is None or request["offset"] != extraction.received:
        extraction.abandon()
        return {"cut": True}
    try:
        extraction.add(data, request["last"])
        if request["last"] and baseline:
            write_baseline(runner, baseline, extraction.baseline)
            restored.write_text(baseline)
        elif request["last"]:
            add_uploads(runner, extraction.baseline.files)
    except Exception:
        extraction.abandon()
        raise
    if request["last"]:
        return {"baseline": baseline or ""}
    _under_way[name] = extraction
    return {}


def unpack(request: dict[str, Any], runner: Path) -> str:
    """Unpacks the next batch. The answer has a `baseline` when no more is needed, or says `cut`."""
    with _one_at_a_time:
        return json.dumps(_take(request, runner))
