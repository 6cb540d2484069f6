"""The runners of other versions in this guest. One may be in the middle of a command, so none is replaced.

Runners of every version take requests in their inbox, and keep claims and results in the same way.
"""

from __future__ import annotations

import os
import time
from contextlib import suppress
from pathlib import Path
from typing import Any, Callable

from .state import read_sealed
from .system import system
from .wire import seal

LOOK_SECONDS = 0.05


def other_runners(own: Path) -> dict[Path, dict[str, Any]]:
    """Their folders, each with its hello. That of version 1 holds the others."""
    hellos = {
        each: read_sealed(each / "hello") for each in (own.parent, *own.parent.glob("v*")) if each != own
    }
    return {folder: hello for folder, hello in hellos.items() if hello}


def runner_of(generation: str, own: Path) -> Path | None:
    found = (folder for folder, hello in other_runners(own).items() if hello.get("generation") == generation)
    return next(found, None)


def pass_on(request: dict[str, Any], folder: Path) -> None:
    with suppress(OSError):
        (folder / "inbox" / os.urandom(8).hex()).write_bytes(seal(dict(request, do="request")))


def kill_claimed(claim: Path) -> None:
    with suppress(OSError, ValueError):
        if identity := claim.read_text():
            system.kill_leftover(identity)


def _is_alive(folder: Path) -> bool:
    with suppress(OSError), open(folder / "lock", "a") as lock:
        return not system.take_lock(lock.fileno())
    return False


def follow(call_id: str, folder: Path, publish: Callable[[dict[str, Any]], None]) -> dict[str, Any]:
    """Returns the call's final result."""
    last: dict[str, Any] = {}
    while True:
        # First, because it may write the result just before it ends.
        is_alive, result = _is_alive(folder), read_sealed(folder / "results" / call_id)
        if result and result["state"] != "running":
            return result
        if not is_alive:
            kill_claimed(folder / "claims" / call_id)
            return dict(result or {}, state="interrupted")
        if result and result != last:
            publish(last := result)
        time.sleep(LOOK_SECONDS)
