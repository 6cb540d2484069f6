"""Stops all that a job runs in its guest, so that a cancelled job's files can be saved at rest."""

from __future__ import annotations

from contextlib import suppress
from pathlib import Path

from .commands import MARKER, cancel_all
from .state import State, read_sealed
from .system import system
from .wire import seal


def _retire(folder: Path, project: str) -> None:
    """Ends a runner of another version, with its commands. A runner that takes its place starts stopped."""
    hello = read_sealed(folder / "hello") or {}
    with suppress(OSError):
        (folder / "stopped").touch()
        # A runner leaves when its hello has changed, which it checks whenever a file arrives.
        # On Windows, its running commands die with it.
        (folder / "hello").write_bytes(seal(dict(hello, retired=True)))
        (folder / "inbox" / "wake").write_bytes(b"")
    for claim in folder.glob("claims/*"):
        with suppress(OSError, ValueError):
            if identity := claim.read_text():
                system.kill_leftover(identity)
    system.kill_background(f"{MARKER}={hello.get('generation')}")
    system.kill_unmarked(project)


def stop(state: State, project: str, other: str | None) -> None:
    """`other` is the folder of the runner that has run the job's commands, if that is not this one."""
    state.stop()
    cancel_all()
    system.kill_background(f"{MARKER}={state.generation}")
    if other:
        _retire(Path(other), project)
