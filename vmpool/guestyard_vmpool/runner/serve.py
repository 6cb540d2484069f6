"""The runner's main loop: takes requests from the inbox, and runs each id once."""

from __future__ import annotations

import os
import re
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

from .capture import Capture
from .commands import cancel, run_command
from .files import OPERATIONS
from .packing import pack
from .parts import append_parts, cut_part, take_parts
from .state import State, read_sealed
from .stopping import stop
from .system import system
from .unpacking import unpack
from .wire import BEAT_SECONDS, unseal

FRAGMENT_SECONDS = 30
TRANSFERS = {"append_parts": append_parts, "cut_part": cut_part, "pack": pack, "unpack": unpack}
# All that a runner still does once it has been stopped.
AFTER_A_STOP = ("pack", "cut_part", "read_file")


def _not_started(error: Exception, capture: Capture) -> dict[str, Any]:
    capture.add(str(error).encode("utf-8", "replace"))
    return dict(capture.final(), state="not_started")


def _transfer(request: dict[str, Any], state: State) -> str:
    """With a heartbeat, because a large project takes longer than the host bears silence."""
    started, done = time.monotonic(), threading.Event()

    def beat() -> None:
        while not done.wait(BEAT_SECONDS):
            state.publish(request["id"], {"state": "running", "seconds": time.monotonic() - started})

    beating = threading.Thread(target=beat, daemon=True)
    beating.start()
    try:
        return TRANSFERS[request["operation"]](request, state.folder)
    finally:
        done.set()
        beating.join()


def _perform(request: dict[str, Any], state: State, project: str) -> None:
    started, capture = time.monotonic(), Capture(request.get("masks"))
    try:
        if request["operation"] not in AFTER_A_STOP:
            state.check_not_stopped()
        # The agent may have deleted the folder, or made a new one in its place.
        os.makedirs(project, exist_ok=True)
        os.chdir(project)
        if request["operation"] == "shell":
            result = run_command(request, state, capture)
        elif request["operation"] in TRANSFERS:
            capture.add(_transfer(request, state).encode())
            result = {"state": "exited"}
        else:
            capture.add(OPERATIONS[request["operation"]](request).encode("utf-8", "surrogateescape"))
            result = {"state": "exited"}
        result.update(capture.final())
    except Exception as error:
        result = _not_started(error, capture)
    result["seconds"] = time.monotonic() - started
    state.finish(request["id"], result, is_transfer=request["operation"] in TRANSFERS)


def _accept(request: dict[str, Any], state: State, project: str) -> None:
    call_id = request["id"]
    first = state.claim(call_id)
    if request["operation"] == "cancel":
        cancel(call_id)
    if first and request["operation"] == "cancel":
        # It came before the request itself, which now never runs.
        state.finish(call_id, {"state": "cancelled"})
    elif first and request["operation"] == "stop":
        # Whatever its generation, and with no thread, which a full process table would refuse.
        stop(state, project, request["other"])
        state.finish(call_id, {"state": "exited"})
    elif first and request["generation"] == state.generation:
        state.publish(call_id, {"state": "running"})
        try:
            threading.Thread(target=_perform, args=(request, state, project), daemon=True).start()
        except RuntimeError as error:
            state.finish(call_id, _not_started(error, Capture()))
    elif not state.has_result(call_id):
        # It may have run under a runner whose records are gone, so it must not run now.
        state.finish(call_id, {"state": "interrupted"})


def _empty_inbox(state: State, project: str) -> None:
    for path in sorted(state.inbox.iterdir()):
        request = read_sealed(path)
        with suppress(OSError):
            if request and "in_parts" in request:
                # If a part is missing the host hears nothing, and sends the request again.
                path.unlink()
                request = unseal(b"".join(take_parts(state.folder, path.name, request["in_parts"])))
            if request and re.fullmatch(r"[0-9a-z]{1,64}", str(request.get("id"))):
                _accept(request, state, project)
            elif abs(time.time() - path.stat().st_mtime) < FRAGMENT_SECONDS:
                continue
            path.unlink()


def main() -> None:
    folder, project = Path(sys.argv[1]), sys.argv[2]
    with open(folder / "lock", "a") as lock:
        if not system.take_lock(lock.fileno()):
            return
        system.track_background()
        state = State(folder)
        wait = system.waiter(state.inbox)
        # With its claims wiped, this runner could no longer tell a repeat from a new request.
        while state.is_intact():
            _empty_inbox(state, project)
            wait()
