"""Runs one shell command to its end or its time-out."""

from __future__ import annotations

import os
import subprocess
import threading
import time
from contextlib import suppress
from typing import Any, Callable

from .capture import Capture
from .git import command_defaults
from .read_only_git import NO_TRANSPORTS, without_filters
from .shells import Script
from .state import State
from .system import system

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


def _drain(pipe: int, capture: Capture) -> None:
    # Reads on after the command has ended, so that a background writer gets no SIGPIPE.
    for data in iter(lambda: os.read(pipe, 65536), b""):
        capture.add(data)
    os.close(pipe)


def _script(request: dict[str, Any], state: State) -> Script:
    if "program" in request:
        return Script({}, request["program"])
    # Files, not an argument: they need no quoting, have no length limit, and `pkill -f` does not match them.
    return system.script(state.folder / "scripts" / request["id"], request["command"], request.get("shell"))


def run_command(request: dict[str, Any], state: State, capture: Capture, publish: Publish) -> dict[str, Any]:
    script = _script(request, state)
    for path, content in script.files.items():
        path.write_bytes(content)
    environment = {
        **command_defaults(state.folder),
        **request.get("variables", {}),
        **request.get("secrets", {}),
        MARKER: state.generation,
    }
    if request.get("program", [""])[0] == "git":
        environment.update(NO_TRANSPORTS)
        script = Script({}, without_filters(script.command, environment))
    reading, writing = os.pipe()
    try:
        reader = threading.Thread(target=_drain, args=(reading, capture), daemon=True)
        reader.start()
        with _starting:
            state.check_not_stopped()
            tree = system.Tree(script.command, writing, environment)
            _kills[request["id"]] = tree.kill
    finally:
        os.close(writing)
    state.note_process(request["id"], tree.identity)
    ended = _watch(tree.process, reader, request, capture, publish)
    if ended:
        tree.detach()
    else:
        tree.kill()
    del _kills[request["id"]]
    code = tree.process.wait()
    reader.join(DRAIN_SECONDS)
    if reader.is_alive() or not ended:
        capture.cut()
    for path in script.files:
        with suppress(OSError):
            path.unlink()
    if ended:
        return {"state": "exited", "exit_code": system.exit_code(code)}
    return {"state": "cancelled" if request["id"] in _cancelled else "timeout"}


def _watch(
    process: subprocess.Popen[bytes],
    reader: threading.Thread,
    request: dict[str, Any],
    capture: Capture,
    publish: Publish,
) -> bool:
    """Publish live output until the process ends. False if it must be stopped."""
    started = now = time.monotonic()
    published, left = 0, request["timeout_seconds"]
    while process.poll() is None:
        before, now = now, time.monotonic()
        left -= min(now - before, MAX_GAP_SECONDS)
        if left <= 0 or request["id"] in _cancelled:
            return False
        if capture.total != published:
            published = capture.total
            publish(dict(capture.live(), state="running", seconds=now - started))
        # The pipe closes as most commands end, which wakes us sooner than Popen's polling would.
        if reader.is_alive():
            reader.join(min(left, LIVE_SECONDS))
        else:
            with suppress(subprocess.TimeoutExpired):
                process.wait(min(left, LIVE_SECONDS))
    return request["id"] not in _cancelled
