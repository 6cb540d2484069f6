"""Finds and kills what commands have left running on Linux, and no other process of the machine."""

from __future__ import annotations

import os
import shutil
import signal
import time
from contextlib import suppress
from pathlib import Path
from typing import Callable

from .processes import adopt_orphans, descendants, is_alive, send

KILL_SECONDS = 5

# The process that adopts what commands leave behind. It is the runner's parent.
_adopter: int | None = None


def track() -> None:
    """Forks, and goes on in the child. Call it before any thread starts.

    The parent adopts the orphans of every command, so a daemon is found even if it clears its environment.
    It becomes a `cat`, which takes little memory and ends when the runner does.
    """
    global _adopter
    cat, parent = shutil.which("cat"), os.getpid()
    if cat is None:
        return
    reading, writing = os.pipe()
    try:
        is_child = os.fork() == 0
    except OSError:
        return
    if is_child:
        os.close(reading)
        _adopter = parent
        return
    try:
        os.close(writing)
        adopt_orphans()
        # The kernel then reaps its children.
        signal.signal(signal.SIGCHLD, signal.SIG_IGN)
        os.dup2(reading, 0)
        os.execv(cat, ["cat"])
    finally:
        os._exit(1)


def _words(pid: int, name: str) -> list[bytes]:
    with suppress(OSError):
        return Path(f"/proc/{pid}/{name}").read_bytes().split(b"\0")
    return []


def _all_processes() -> list[int]:
    return [int(name) for name in os.listdir("/proc") if name.isdigit()] if os.path.isdir("/proc") else []


def _kill_all(find: Callable[[], set[int]]) -> None:
    """Until none is left, because they may be starting others. The runner's own git is spared."""
    deadline = time.monotonic() + KILL_SECONDS
    while time.monotonic() < deadline:
        found = set(filter(is_alive, find())) - {os.getpid(), _adopter, *descendants(os.getpid())}
        for pid in found:
            send(pid, signal.SIGKILL)
        if not found:
            return
        time.sleep(0.002)


def kill(marker: str) -> None:
    """`marker` is NAME=VALUE in the environment. It finds what the commands of an earlier runner left."""

    def find() -> set[int]:
        adopted = descendants(_adopter) if _adopter and _adopter == os.getppid() else []
        marked = (pid for pid in _all_processes() if marker.encode() in _words(pid, "environ"))
        return {*adopted, *marked}

    _kill_all(find)


def kill_unmarked(project: str) -> None:
    """For a runner that did not mark its commands: kills what runs in the project with the guest's HOME."""
    inside, home = os.path.realpath(project) + "/", b"HOME=" + os.environb.get(b"HOME", b"")

    def is_left_over(pid: int) -> bool:
        with suppress(OSError):
            return (
                f"{os.readlink(f'/proc/{pid}/cwd')}/".startswith(inside)
                and home in _words(pid, "environ")
                and not any(
                    word.endswith((b"runner.pyz", b"file_server.py")) for word in _words(pid, "cmdline")
                )
            )
        return False

    _kill_all(lambda: set(filter(is_left_over, _all_processes())))
