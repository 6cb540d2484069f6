"""Stops all that a job runs in its guest, so that a cancelled job's files can be saved at rest."""

from __future__ import annotations

from contextlib import suppress
from pathlib import Path
from typing import Any

from .commands import MARKER, cancel_all
from .other_runners import kill_claimed, other_runners
from .state import State
from .system import system
from .wire import seal


def _retire(folder: Path, hello: dict[str, Any], project: str) -> None:
    """Ends a runner of another version, with its commands. A runner that takes its place starts stopped."""
    with suppress(OSError):
        (folder / "stopped").touch()
        # A runner leaves when its hello has changed, which it checks whenever a file arrives.
        # On Windows, its running commands die with it.
        (folder / "hello").write_bytes(seal(dict(hello, retired=True)))
        (folder / "inbox" / "wake").write_bytes(b"")
    for claim in folder.glob("claims/*"):
        kill_claimed(claim)
    system.kill_background(f"{MARKER}={hello.get('generation')}")
    system.kill_unmarked(project)


def stop(state: State, project: str) -> None:
    state.stop()
    cancel_all()
    system.reap_terminals(kill_all=True)
    system.kill_background(f"{MARKER}={state.generation}")
    for folder, hello in other_runners(state.folder).items():
        _retire(folder, hello, project)
