"""The runner's start and its main loop."""

from __future__ import annotations

import os
import sys
import time
from pathlib import Path

from .calls import Calls
from .connections import DirectConnection
from .inbox import Inbox
from .local_links import listen_for_sockets, passed_socket
from .state import State
from .switchboard import Switchboard
from .system import system

IDLE_SECONDS = 5
# Where the system does not tell of new files, and for files that could not be used yet.
LOOK_SECONDS = 0.02


def _take_sockets(switchboard: Switchboard, calls: Calls) -> None:
    listener = listen_for_sockets()

    def take() -> None:
        if passed := passed_socket(listener):
            switchboard.add(DirectConnection(calls.accept, passed))

    switchboard.readers[listener] = take


def _serve(state: State, project: str) -> None:
    switchboard = Switchboard()
    calls = Calls(state, project, switchboard)
    inbox = Inbox(state, switchboard, calls)
    if os.name == "posix":
        os.chdir(state.folder)
        _take_sockets(switchboard, calls)

    def look(events: object = None) -> None:
        with switchboard.lock:
            state.leave_unless_intact()
            inbox.empty()

    watch = system.watch(state.inbox)
    if watch is not None:
        switchboard.readers[watch] = lambda: look(os.read(watch, 65536))
    state.say_hello()
    look()
    looked_at = time.monotonic()
    while True:
        must_look = watch is None or bool(inbox.left)
        switchboard.turn(LOOK_SECONDS if must_look else IDLE_SECONDS)
        system.reap_terminals()
        # Without a hello no host sends anything, so the runner has to notice that by itself.
        is_due = time.monotonic() - looked_at >= IDLE_SECONDS
        if is_due or (must_look and (not state.inbox.exists() or os.listdir(state.inbox))):
            look()
            looked_at = time.monotonic()


def main() -> None:
    folder, project = Path(sys.argv[1]), sys.argv[2]
    with open(folder / "lock", "a") as lock:
        if system.take_lock(lock.fileno()):
            system.track_background()
            _serve(State(folder), project)
