"""Runs one shell command to its end or its time-out."""

from __future__ import annotations

import threading
import time
from contextlib import suppress
from typing import Any, Callable

from .capture import Capture
from .exact import pipes_for
from .git import command_defaults
from .paths import working_folder
from .pipes import Pipes
from .read_only_git import NO_TRANSPORTS, without_filters
from .shells import Script
from .state import State
from .system import system
from .variables import with_path_filled_in

LIVE_SECONDS = 0.25
# How long output may trail the shell's exit. A background child can hold the pipe open for ever.
DRAIN_SECONDS = 0.2
# A longer gap between two looks at a command means that the guest was paused, which costs it no time.
MAX_GAP_SECONDS = 2

# Every command has this variable, set to the runner's generation, and hands it down to what it starts.
MARKER = "GUESTYARD_RUNNER"

# Held while a command starts, so that `cancel_all` misses none.
_starting = threading.Lock()
_cancelled: set[str] = set()
_kills: dict[str, Callable[[], None]] = {}

Publish = Callable[["dict[str, Any]"], None]


def cancel(call_id: str) -> None:
    _cancelled.add(call_id)
    # Here too, because the command's own thread looks only now and then.
    with suppress(KeyError, OSError):
        _kills[call_id]()


def cancel_all() -> None:
    with _starting:
        running = list(_kills)
    for call_id in running:
        cancel(call_id)


def prepare_next_command() -> None:
    with _starting:
        system.prepare_next_command()


def _script(request: dict[str, Any], state: State, environment: dict[str, str], folder: str) -> Script:
    if "program" in request:
        return Script({}, request["program"])
    # Files, not an argument: they need no quoting, have no length limit, and `pkill -f` does not match them.
    stem, command = state.folder / "scripts" / request["id"], request["command"]
    if isinstance(command, list):
        return system.program(stem, command, environment, folder)
    return system.script(stem, command, request.get("shell"))


def variables_for(request: dict[str, Any], state: State) -> dict[str, str]:
    return {
        **command_defaults(state.folder),
        **with_path_filled_in(request.get("variables", {}), system.search_path),
        **request.get("secrets", {}),
        MARKER: state.generation,
    }


def run_command(request: dict[str, Any], state: State, capture: Capture, publish: Publish) -> dict[str, Any]:
    with pipes_for(request, capture) as pipes:
        return _run(request, state, capture, pipes, publish)


def _run(
    request: dict[str, Any], state: State, capture: Capture, pipes: Pipes, publish: Publish
) -> dict[str, Any]:
    folder, environment = working_folder(request), variables_for(request, state)
    script = _script(request, state, environment, folder)
    for path, content in script.files.items():
        path.write_bytes(content)
    if request.get("program", [""])[0] == "git":
        environment.update(NO_TRANSPORTS)
        script = Script({}, without_filters(script.command, environment, folder))
    try:
        with _starting:
            state.check_not_stopped()
            tree = system.Tree(script.command, environment, folder, pipes)
            _kills[request["id"]] = tree.kill
        state.note_process(request["id"], tree.identity)
        code = _watch(tree, request, capture, publish)
        if code is None:
            tree.kill()
        del _kills[request["id"]]
        if not tree.finish(DRAIN_SECONDS) or code is None:
            capture.cut()
    finally:
        for path in script.files:
            with suppress(OSError):
                path.unlink()
    if code is not None:
        return {"state": "exited", "exit_code": code}
    return {"state": "cancelled" if request["id"] in _cancelled else "timeout"}


def _watch(tree: system.Tree, request: dict[str, Any], capture: Capture, publish: Publish) -> int | None:
    """Publish live output until the command ends. Returns its exit code, or None if it must be stopped."""
    started = now = time.monotonic()
    published, left = 0, request["timeout_seconds"]
    while left > 0 and request["id"] not in _cancelled:
        if capture.total != published:
            published = capture.total
            publish(dict(capture.live(), state="running", seconds=now - started))
        code = tree.wait(min(left, LIVE_SECONDS))
        if code is not None:
            return None if request["id"] in _cancelled else code
        before, now = now, time.monotonic()
        left -= min(now - before, MAX_GAP_SECONDS)
    return None
