"""The runner on Linux and its kin."""

from __future__ import annotations

import ctypes
import fcntl
import os
from pathlib import Path

from . import background, outer_shell, terminals
from .processes import identity, kill_tree
from .shells import Script, bash

_IN_CLOSE_WRITE, _IN_MOVED_TO, _IN_DELETE_SELF = 0x8, 0x80, 0x400

NO_WINDOW = 0

replace = replace_polled = os.replace
track_background = background.track
kill_background = background.kill
kill_unmarked = background.kill_unmarked
Tree = outer_shell.Tree
terminal = terminals.TerminalRelay
reap_terminals = terminals.reap_shells
prepare_next_command = outer_shell.prepare_next_command


def program(stem: Path, words: list[str], environment: dict[str, str], folder: str) -> Script:
    """Every word is quoted, or the first could be taken for a keyword or an assignment."""
    return bash(stem, " ".join("'" + word.replace("'", "'\\''") + "'" for word in words))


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


def kill_leftover(tree: str) -> None:
    pid = int(tree.split()[0])
    if identity(pid) == tree:
        kill_tree(pid)
