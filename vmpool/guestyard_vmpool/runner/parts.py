"""Files too large for one call of the channel, moved as numbered parts in the runner's `parts` folder."""

from __future__ import annotations

import hashlib
import json
import os
import shutil
from contextlib import suppress
from pathlib import Path
from typing import Any, Iterator

from .system import system


def _folder(runner: Path) -> Path:
    (runner / "parts").mkdir(exist_ok=True)
    return runner / "parts"


def take_parts(runner: Path, name: str, count: int) -> Iterator[bytes]:
    for number in range(count):
        part = _folder(runner) / f"{name}.{number}"
        yield part.read_bytes()
        # On Windows a virus scanner may still have it open.
        with suppress(PermissionError):
            part.unlink()


def append_parts(request: dict[str, Any], runner: Path) -> str:
    """Add parts to a draft beside `path`. With a checksum this is the end, and the draft takes its place."""
    target = Path(request["path"])
    draft = target.with_name(f".guestyard-{request['draft']}")
    target.parent.mkdir(parents=True, exist_ok=True)
    with draft.open("ab") as file:
        file.writelines(take_parts(runner, request["name"], request["count"]))
    if "sha256" not in request:
        return ""
    digest = hashlib.sha256()
    with draft.open("rb") as file:
        for block in iter(lambda: file.read(2**20), b""):
            digest.update(block)
    if digest.hexdigest() != request["sha256"]:
        draft.unlink()
        raise ValueError(f"{target} arrived damaged.")
    if target.exists():
        shutil.copymode(target, draft)
    system.replace(draft, target)
    return ""


def cut_part(request: dict[str, Any], runner: Path) -> str:
    """Copy a piece of a file to where the host can read it whole, in place of the last piece."""
    if not os.path.isfile(request["path"]):
        raise ValueError(f"{request['path']} is not a file.")
    with open(request["path"], "rb") as file:
        file.seek(request["offset"])
        data = file.read(request["length"])
        size = os.fstat(file.fileno()).st_size
    part = _folder(runner) / request["name"]
    if data:
        part.write_bytes(data)
    elif part.exists():
        part.unlink()
    return json.dumps({"size": size, "sha256": hashlib.sha256(data).hexdigest()})
