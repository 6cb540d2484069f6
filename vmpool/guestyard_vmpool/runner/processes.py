"""Finding and killing process trees."""

from __future__ import annotations

import ctypes
import os
import signal
import subprocess
import time
from contextlib import suppress
from typing import Callable

_PR_SET_CHILD_SUBREAPER = 36
_prctl = getattr(ctypes.CDLL(None), "prctl", None)
PROC_LISTS_CHILDREN = os.path.exists("/proc/thread-self/children")


def adopt_orphans() -> None:
    """Make orphans below this process its children, so that no daemon leaves its tree. Survives exec."""
    if _prctl:
        _prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)


def _stat(pid: int) -> list[bytes]:
    try:
        with open(f"/proc/{pid}/stat", "rb") as file:
            return file.read().rpartition(b")")[2].split()
    except OSError:
        return []


def is_alive(pid: int) -> bool:
    return _stat(pid)[:1] not in ([], [b"Z"])


def identity(pid: int) -> str:
    """The id with the start time, which together are never reused."""
    return f"{pid} {b''.join(_stat(pid)[19:20]).decode()}"


def _children_by_proc(pid: int) -> list[int]:
    found: list[int] = []
    with suppress(OSError):
        for thread in os.listdir(f"/proc/{pid}/task"):
            with suppress(OSError), open(f"/proc/{pid}/task/{thread}/children") as file:
                found += map(int, file.read().split())
    return found


def _children_by_ps() -> Callable[[int], list[int]]:
    with subprocess.Popen(["ps", "-A", "-o", "pid=", "-o", "ppid="], stdout=subprocess.PIPE) as ps:
        rows = [tuple(map(int, line.split())) for line in ps.communicate()[0].splitlines()]
    return lambda pid: [child for child, parent in rows if parent == pid and child != ps.pid]


def descendants(root: int) -> list[int]:
    children = _children_by_proc if PROC_LISTS_CHILDREN else _children_by_ps()
    found = children(root)
    for pid in found:
        found += children(pid)
    return found


def send(pid: int, number: int) -> None:
    with suppress(OSError):
        os.kill(pid, number)


def kill_descendants(root: int, seconds: float) -> None:
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        tree = descendants(root)
        for pid in tree:
            send(pid, signal.SIGKILL)
        # A child born since the listing shows up in the next one.
        if not any(map(is_alive, tree)) and set(descendants(root)) <= set(tree):
            return
        time.sleep(0.001)


def kill_tree(root: int) -> None:
    """Kill a process that adopts orphans, and all below it."""
    # Stopped but alive, it catches the children of those that die first.
    send(root, signal.SIGSTOP)
    kill_descendants(root, seconds=5)
    send(root, signal.SIGKILL)
