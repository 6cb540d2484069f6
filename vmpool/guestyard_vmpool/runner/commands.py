"""Runs one shell command to its end or its time-out."""

from __future__ import annotations

import os
import shutil
import subprocess
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

from .capture import Capture
from .processes import adopt_orphans, kill_tree
from .state import State
from .wire import BEAT_SECONDS

LIVE_SECONDS = 0.25
# How long output may trail the shell's exit. A background child can hold the pipe open for ever.
DRAIN_SECONDS = 0.2
# The outer shell only waits and adopts orphans, which the command's own programs would not expect.
_KEEPER = ["/bin/sh", "-c", '"$@"; exit $?', "sh"]


def _command_line(script: Path, text: str) -> list[str]:
    if text.startswith("#!"):
        return [*text[2:].partition("\n")[0].strip().split(None, 1), str(script)]
    return [shutil.which("bash") or "/bin/sh", str(script)]


def _drain(pipe: int, capture: Capture) -> None:
    # Reads on after the command has ended, so that a background writer gets no SIGPIPE.
    for data in iter(lambda: os.read(pipe, 65536), b""):
        capture.add(data)
    os.close(pipe)


def run_command(request: dict[str, Any], state: State, capture: Capture) -> dict[str, Any]:
    # A file, not an argument: it has no length limit, and `pkill -f` does not match its text.
    script = state.folder / "scripts" / request["id"]
    script.write_bytes(request["command"].encode())
    reading, writing = os.pipe()
    try:
        reader = threading.Thread(target=_drain, args=(reading, capture), daemon=True)
        reader.start()
        process = subprocess.Popen(
            _KEEPER + _command_line(script, request["command"]),
            stdin=subprocess.DEVNULL,
            stdout=writing,
            stderr=writing,
            start_new_session=True,
            preexec_fn=adopt_orphans,
        )
    finally:
        os.close(writing)
    state.note_process(request["id"], process.pid)
    ended = _watch(process, reader, request, state, capture)
    if not ended:
        kill_tree(process.pid)
    code = process.wait()
    reader.join(DRAIN_SECONDS)
    with suppress(OSError):
        script.unlink()
    return (
        {"state": "exited", "exit_code": code if code >= 0 else 128 - code} if ended else {"state": "timeout"}
    )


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
