"""Moves one file of any size, a piece with each request."""

from __future__ import annotations

import os
import shutil
from pathlib import Path
from typing import Any

from .system import system
from .wire import BATCH_BYTES


def write_piece(request: dict[str, Any], data: bytes, runner: Path) -> tuple[dict[str, Any], bytes]:
    """Add to a draft beside `path`. After the last piece, the draft takes its place."""
    target = Path(request["path"])
    draft = target.with_name(f".guestyard-{request['draft']}")
    target.parent.mkdir(parents=True, exist_ok=True)
    try:
        with draft.open("ab") as file:
            if file.tell() != request["offset"]:
                raise ValueError(f"{target} arrived damaged.")
            file.write(data)
        if request["last"]:
            if target.exists():
                shutil.copymode(target, draft)
            system.replace(draft, target)
    except (OSError, ValueError):
        draft.unlink(missing_ok=True)
        raise
    return {}, b""


def read_piece(request: dict[str, Any], data: bytes, runner: Path) -> tuple[dict[str, Any], bytes]:
    if not os.path.isfile(request["path"]):
        raise ValueError(f"{request['path']} is not a file.")
    with open(request["path"], "rb") as file:
        file.seek(request["offset"])
        piece = file.read(BATCH_BYTES)
        return {"size": os.fstat(file.fileno()).st_size}, piece
