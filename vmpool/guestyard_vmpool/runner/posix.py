"""The runner on Linux and its kin."""

from __future__ import annotations

import ctypes
import fcntl
import os
import subprocess
from pathlib import Path

from . import background
from .processes import adopt_orphans, identity, kill_tree
from .shells import Script, bash

_IN_CLOSE_WRITE, _IN_MOVED_TO, _IN_DELETE_SELF = 0x8, 0x80, 0x400
# The outer shell only waits and adopts orphans, which the command's own programs would not expect.
_OUTER_SHELL = ["/bin/sh", "-c", '"$@"; exit $?', "sh"]

NO_WINDOW = 0

replace = replace_polled = os.replace
track_background = background.track
kill_background = background.kill
kill_unmarked = background.kill_unmarked


def search_path() -> str:
    return os.environ.get("PATH", os.defpath)


def take_lock(file: int) -> bool:
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def watch(folder: Path) -> int | None:
    """A descriptor that can be read once a file has been written in the folder, if the system has such."""
    libc = ctypes.CDLL(None)
    events = libc.inotify_init1(os.O_CLOEXEC) if hasattr(libc, "inotify_init1") else -1
    wanted = _IN_CLOSE_WRITE | _IN_MOVED_TO | _IN_DELETE_SELF
    return events if events >= 0 and libc.inotify_add_watch(events, bytes(folder), wanted) >= 0 else None


def boot_id() -> str:
    try:
        return Path("/proc/sys/kernel/random/boot_id").read_text()
    except OSError:
        return os.urandom(16).hex()


def script(stem: Path, text: str, shell: str | None) -> Script:
    if shell not in (None, "bash"):
        raise ValueError(f"This machine has no shell named {shell}. Its commands run in bash.")
    return bash(stem, text)


def exit_code(status: int) -> int:
    return status if status >= 0 else 128 - status


class Tree:
    """A process and all that it starts. `identity` lets a later runner kill it."""

    def __init__(self, command: list[str], output: int, environment: dict[str, str]) -> None:
        self.process = subprocess.Popen(
            _OUTER_SHELL + command,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            env={**os.environ, **environment},
            start_new_session=True,
            preexec_fn=adopt_orphans,
        )
        self.identity = identity(self.process.pid)

    def kill(self) -> None:
        # Once it has been waited for, its id may belong to another process.
        if self.process.returncode is None:
            kill_tree(self.process.pid)

    def detach(self) -> None:
        """What it left in the background lives on."""


def kill_leftover(tree: str) -> None:
    pid = int(tree.split()[0])
    if identity(pid) == tree:
        kill_tree(pid)
