"""Runs one shell command to its end or its time-out."""

from __future__ import annotations

import os
import subprocess
import threading
import time
from contextlib import suppress
from typing import Any, Callable

from .capture import Capture
from .shells import Script
from .state import State
from .system import system
from .wire import BEAT_SECONDS

LIVE_SECONDS = 0.25
# How long output may trail the shell's exit. A background child can hold the pipe open for ever.
DRAIN_SECONDS = 0.2
# A longer gap between two looks at a command means that the guest was paused, which costs it no time.
MAX_GAP_SECONDS = 2

_cancelled: set[str] = set()
_kills: dict[str, Callable[[], None]] = {}


def cancel(call_id: str) -> None:
    _cancelled.add(call_id)
    # Here too, because the command's own thread looks only now and then.
    with suppress(KeyError, OSError):
        _kills[call_id]()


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


def run_command(request: dict[str, Any], state: State, capture: Capture) -> dict[str, Any]:
    script = _script(request, state)
    for path, content in script.files.items():
        path.write_bytes(content)
    reading, writing = os.pipe()
    try:
        reader = threading.Thread(target=_drain, args=(reading, capture), daemon=True)
        reader.start()
        tree = system.Tree(script.command, writing)
    finally:
        os.close(writing)
    state.note_process(request["id"], tree.identity)
    _kills[request["id"]] = tree.kill
    ended = _watch(tree.process, reader, request, state, capture)
    del _kills[request["id"]]
    if ended:
        tree.release()
    else:
        tree.kill()
    code = tree.process.wait()
    reader.join(DRAIN_SECONDS)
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
    state: State,
    capture: Capture,
) -> bool:
    """Publish live output and a heartbeat until the process ends. False if it must be stopped."""
    started = published_at = now = time.monotonic()
    published, left = 0, request["timeout_seconds"]
    while process.poll() is None:
        before, now = now, time.monotonic()
        left -= min(now - before, MAX_GAP_SECONDS)
        if left <= 0 or request["id"] in _cancelled:
            return False
        if capture.total != published or now - published_at >= BEAT_SECONDS:
            published, published_at = capture.total, now
            state.publish(request["id"], dict(capture.live(), state="running", seconds=now - started))
        # The pipe closes as most commands end, which wakes us sooner than Popen's polling would.
        if reader.is_alive():
            reader.join(min(left, LIVE_SECONDS))
        else:
            with suppress(subprocess.TimeoutExpired):
                process.wait(min(left, LIVE_SECONDS))
    return request["id"] not in _cancelled
