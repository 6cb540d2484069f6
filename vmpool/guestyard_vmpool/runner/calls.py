"""Runs each request once, however often it is sent, and keeps its result for whoever asks again."""

from __future__ import annotations

import json
import os
import re
import time
from collections import deque
from functools import partial
from typing import Any, Callable

from .capture import Capture
from .changes import with_changes
from .commands import cancel, prepare_next_command, run_command, variables_for
from .connections import Call
from .exact import FILE_OPERATIONS, ExactCapture, problem_of
from .files import use_file
from .kept_output import capture_for
from .other_runners import follow, pass_on, runner_of
from .overview import overview
from .packing import pack
from .pieces import read_piece, write_piece
from .relays import PortRelay, Refusal, Relay
from .safeguards import RuinousError
from .spools import forget, give_output, take_input
from .state import State
from .stopping import stop
from .switchboard import Switchboard
from .system import system
from .threads import in_background
from .unpacking import unpack

# Each takes the request, its data and the runner's folder, and returns an answer and its data.
TRANSFERS = {"write_piece": write_piece, "read_piece": read_piece, "pack": pack, "unpack": unpack}
TRANSFERS.update(input=take_input, output=give_output, forget=forget)
# All that a runner still does once it has been stopped.
AFTER_A_STOP = ("pack", "read_piece", "read_file")
# Results are kept on disk. The newest stay in memory too, with their data.
IN_MEMORY = 4
_FULL = "Nothing ran. The guest has as many processes and threads as it may. Wait for some to end."


def _not_started(error: Exception, capture: Capture) -> dict[str, Any]:
    is_full = isinstance(error, BlockingIOError) or "can't start new thread" in str(error)
    capture.add((_FULL if is_full else str(error)).encode("utf-8", "replace"))
    state = "refused" if isinstance(error, RuinousError) else "not_started"
    return dict(capture.final(), state=state, problem=problem_of(error), streams={})


class Calls:
    def __init__(self, state: State, project: str, switchboard: Switchboard) -> None:
        self._state, self._project, self._switchboard = state, project, switchboard
        self._calls: dict[str, Call] = {}
        self._finished: deque[str] = deque()

    def accept(self, request: dict[str, Any], data: bytes) -> Call | Relay:
        """Call this under the switchboard's lock."""
        if request["operation"] not in ("port", "terminal"):
            return self._call(request, data)
        try:
            self._state.check_not_stopped()
            if request["operation"] == "port":
                return PortRelay(request["port"])
            return system.terminal(request, variables_for(request, self._state), self._project)
        except ValueError as error:
            return Refusal(str(error))

    def _call(self, request: dict[str, Any], data: bytes) -> Call:
        """Start the request if it is new."""
        state, call_id, operation = self._state, request["id"], request["operation"]
        if not re.fullmatch(r"[0-9a-z]{1,64}", call_id):
            raise ValueError("A request's id makes no sense.")
        state.leave_unless_intact()
        is_ours = request["generation"] == state.generation
        other = None if is_ours or operation == "stop" else runner_of(request["generation"], state.folder)
        if other:
            pass_on(request, other)
        elif operation == "cancel":
            cancel(call_id)
        if call_id in self._calls:
            return self._calls[call_id]
        if not (other or state.claim(call_id)):
            return Call(state.result(call_id) or {"state": "interrupted"})
        call = self._calls[call_id] = Call()
        if other:
            self._start(request, partial(follow, call_id, other, partial(self._publish, call_id)))
        elif operation == "cancel":
            # It came before the request itself, which now never runs.
            self._finish(request, {"state": "cancelled"})
        elif operation == "stop":
            # Whatever its generation, and with no thread, which a full process table would refuse.
            self._finish(request, self._stop())
        elif is_ours:
            self._start(request, partial(self._perform, request, data))
        else:
            # It may have run under a runner whose records are gone, so it must not run now.
            self._finish(request, {"state": "interrupted"})
        return call

    def _start(self, request: dict[str, Any], work: Callable[[], dict[str, Any]]) -> None:
        try:
            in_background(lambda: self._finish(request, work()))
        except RuntimeError as error:
            self._finish(request, _not_started(error, Capture()))

    def _perform(self, request: dict[str, Any], data: bytes) -> dict[str, Any]:
        started, operation = time.monotonic(), request["operation"]
        capture = ExactCapture(request) if request.get("is_exact") else capture_for(request)
        result: dict[str, Any] = {"state": "exited"}
        try:
            if operation not in AFTER_A_STOP:
                self._state.check_not_stopped()
            self._enter_project()
            if operation == "shell":
                publish = partial(self._publish, request["id"])
                result = with_changes(request, partial(run_command, request, self._state, capture, publish))
            elif operation == "overview":
                capture.add(overview(request.get("closely", False)).encode("utf-8", "replace"))
            elif operation in TRANSFERS:
                answer, result["data"] = TRANSFERS[operation](request, data, self._state.folder)
                capture.add(json.dumps(answer).encode())
            elif operation in FILE_OPERATIONS:
                result.update(FILE_OPERATIONS[operation](request))
            else:
                result.update(with_changes(request, partial(use_file, request, capture)))
            result = {**capture.final(), **result}
        except Exception as error:
            result = _not_started(error, capture)
        return dict(result, seconds=time.monotonic() - started)

    def _stop(self) -> dict[str, Any]:
        try:
            stop(self._state, self._project)
        except OSError as error:
            return _not_started(error, Capture())
        return {"state": "exited"}

    def _enter_project(self) -> None:
        # The agent may have deleted the folder, or made a new one in its place.
        try:
            os.chdir(self._project)
        except FileNotFoundError:
            os.makedirs(self._project, exist_ok=True)
            os.chdir(self._project)

    def _publish(self, call_id: str, result: dict[str, Any]) -> None:
        with self._switchboard.lock:
            self._calls[call_id].result = result
            self._switchboard.announce()
        self._state.publish(call_id, result)

    def _finish(self, request: dict[str, Any], result: dict[str, Any]) -> None:
        call_id = request["id"]
        with self._switchboard.lock:
            call = self._calls[call_id]
            call.data, call.result = result.pop("data", b""), result
            self._switchboard.announce()
        # A transfer whose result is lost is begun again.
        if request["operation"] not in TRANSFERS:
            self._state.finish(call_id, result)
        if request["operation"] == "shell":
            prepare_next_command()
        with self._switchboard.lock:
            self._finished.append(call_id)
            if len(self._finished) > IN_MEMORY:
                del self._calls[self._finished.popleft()]
