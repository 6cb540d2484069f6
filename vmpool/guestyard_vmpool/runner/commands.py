"""Runs one shell command to its end or its time-out."""

from __future__ import annotations

import os
import subprocess
import threading
import time
from contextlib import suppress
from typing import Any

from .capture import Capture
from .state import State
from .system import system
from .wire import BEAT_SECONDS

LIVE_SECONDS = 0.25
# How long output may trail the shell's exit. A background child can hold the pipe open for ever.
DRAIN_SECONDS = 0.2


def _drain(pipe: int, capture: Capture) -> None:
    # Reads on after the command has ended, so that a background writer gets no SIGPIPE.
    for data in iter(lambda: os.read(pipe, 65536), b""):
        capture.add(data)
    os.close(pipe)


def run_command(request: dict[str, Any], state: State, capture: Capture) -> dict[str, Any]:
    # Files, not an argument: they need no quoting, have no length limit, and `pkill -f` does not match them.
    script = system.script(state.folder / "scripts" / request["id"], request["command"], request.get("shell"))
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
    ended = _watch(tree.process, reader, request, state, capture)
    if ended:
        tree.release()
    else:
        tree.kill()
    code = tree.process.wait()
    reader.join(DRAIN_SECONDS)
    for path in script.files:
        with suppress(OSError):
            path.unlink()
    return {"state": "exited", "exit_code": system.exit_code(code)} if ended else {"state": "timeout"}


def _watch(
    process: subprocess.Popen[bytes],
    reader: threading.Thread,
    request: dict[str, Any],
    state: State,
    capture: Capture,
) -> bool:
    """Publish live output and a heartbeat until the process ends. False if its time ran out."""
    started = published_at = time.monotonic()
    published = 0
    while process.poll() is None:
        now = time.monotonic()
        left = request["timeout_seconds"] - (now - started)
        if left <= 0:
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
    return True
