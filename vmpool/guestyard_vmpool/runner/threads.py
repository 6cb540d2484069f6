"""Runs work in the background, in a thread that is kept for the next piece of work."""

from __future__ import annotations

import threading
from queue import SimpleQueue
from typing import Callable

_idle: list[SimpleQueue[Callable[[], None]]] = []


def _serve(work: Callable[[], None]) -> None:
    waiting: SimpleQueue[Callable[[], None]] = SimpleQueue()
    while True:
        work()
        # It may hold a request's data.
        del work
        # No more than that, because threads count against a sandbox's limit on processes.
        if _idle:
            return
        _idle.append(waiting)
        work = waiting.get()


def in_background(work: Callable[[], None]) -> None:
    """Raises RuntimeError if no thread can be had. Call it from one thread only."""
    if _idle:
        _idle.pop().put(work)
    else:
        threading.Thread(target=_serve, args=(work,), daemon=True).start()
