"""The runner on Windows."""

from __future__ import annotations

import msvcrt
import os
import subprocess
import sys
import threading
import time
import winreg
from contextlib import suppress
from pathlib import Path
from typing import Any, Callable

from . import win32
from .pipes import Pipes
from .relays import Relay
from .shells import Script, batch, powershell

assert sys.platform == "win32"

HELD_SECONDS = 2
# The guest agent needs well under a second to read a file.
LEAKED_SECONDS = 10
NO_WINDOW = subprocess.CREATE_NO_WINDOW

_SYSTEM = Path(os.environ.get("SYSTEMROOT", r"C:\Windows"), "System32")
_SHELLS = {
    "powershell": (powershell, _SYSTEM / "WindowsPowerShell" / "v1.0" / "powershell.exe"),
    "cmd": (batch, _SYSTEM / "cmd.exe"),
}
_ENVIRONMENT = {"PYTHONUTF8": "1", "PYTHONUNBUFFERED": "1", "NO_COLOR": "1", "GIT_TERMINAL_PROMPT": "0"}
_PATH_KEYS = (
    (winreg.HKEY_LOCAL_MACHINE, r"SYSTEM\CurrentControlSet\Control\Session Manager\Environment"),
    (winreg.HKEY_CURRENT_USER, "Environment"),
)
_BOOT_KEY = r"Software\GuestyardBoot"

# The jobs of commands that have ended and left something running.
_background: list[win32.Job] = []


def replace(draft: Path, path: Path, seconds: float = HELD_SECONDS) -> None:
    """Windows replaces no file that is open, so wait for its reader."""
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        with suppress(PermissionError):
            return os.replace(draft, path)
        time.sleep(0.005)
    return os.replace(draft, path)


def replace_polled(draft: Path, path: Path) -> None:
    """Replace a file that the host reads."""
    try:
        replace(draft, path, LEAKED_SECONDS)
    except PermissionError:
        # A read that was cut off leaves the file open in the guest agent for as long as that runs.
        for verb in ("stop", "start"):
            subprocess.run(
                [str(_SYSTEM / "net.exe"), verb, "QEMU-GA"],
                stdin=subprocess.DEVNULL,
                capture_output=True,
                creationflags=subprocess.CREATE_NO_WINDOW,
            )
        replace(draft, path)


def take_lock(file: int) -> bool:
    try:
        msvcrt.locking(file, msvcrt.LK_NBLCK, 1)
    except OSError:
        return False
    return True


def watch(folder: Path) -> int | None:
    """On Windows `select` takes only sockets, so the runner has to look for new files."""
    return None


def boot_id() -> str:
    # Not the time of the boot, which moves whenever the clock is set.
    fresh = os.urandom(16).hex()
    with suppress(OSError):
        win32.make_volatile_key(winreg.HKEY_CURRENT_USER, _BOOT_KEY)
        if known := winreg.QueryValue(winreg.HKEY_CURRENT_USER, _BOOT_KEY):
            return known
        with winreg.OpenKey(winreg.HKEY_CURRENT_USER, _BOOT_KEY, access=winreg.KEY_SET_VALUE) as key:
            winreg.SetValueEx(key, "", 0, winreg.REG_SZ, fresh)
    return fresh


def script(stem: Path, text: str, shell: str | None) -> Script:
    if shell is not None and shell not in _SHELLS:
        raise ValueError(f"This machine has no shell named {shell}. It has {' and '.join(_SHELLS)}.")
    write, program = _SHELLS[shell or "powershell"]
    return write(stem, text, str(program))


def program(stem: Path, words: list[str], environment: dict[str, str], folder: str) -> Script:
    """With no shell, because each of them changes some arguments. Windows would search only our own PATH."""
    path = {name.upper(): value for name, value in environment.items()}.get("PATH") or search_path()
    places = [folder] if os.path.dirname(words[0]) else filter(None, path.split(";"))
    endings = ("", ".exe", ".com", ".cmd", ".bat")[0 if os.path.splitext(words[0])[1] else 1 :]
    for file in (os.path.join(folder, place, words[0] + end) for place in places for end in endings):
        if os.path.isfile(file):
            return Script({}, [os.path.normpath(file), *words[1:]])
    raise ValueError(f"There is no program named {words[0]}. Send a shell's own commands as one string.")


def search_path() -> str:
    """As a new terminal would have it, so that a program can be used as soon as it is installed."""
    folders: list[str] = []
    for root, name in _PATH_KEYS:
        with suppress(OSError), winreg.OpenKey(root, name) as key:
            folders += winreg.ExpandEnvironmentStrings(winreg.QueryValueEx(key, "Path")[0]).split(";")
    folders += os.environ.get("PATH", "").split(";")
    return ";".join(dict.fromkeys(filter(None, folders)))


def _drain(pipe: int, on_output: Callable[[bytes], None]) -> None:
    # Reads on after the command has ended, so that a writer in the background can go on.
    for data in iter(lambda: os.read(pipe, 65536), b""):
        on_output(data)
    os.close(pipe)


class Tree:
    """A process and all that it starts. It dies with the runner, so no later one needs its `identity`."""

    identity = ""

    def __init__(self, command: list[str], environment: dict[str, str], folder: str, pipes: Pipes) -> None:
        self._job = win32.Job()
        self._is_killed = False
        # Windows ignores the case of a name, so a job's `Path` must replace ours.
        given = {name.upper(): value for name, value in environment.items()}
        self._readers: list[threading.Thread] = []
        written: list[int] = []
        try:
            for on_output in pipes.outputs:
                reading, writing = os.pipe()
                written.append(writing)
                self._readers.append(threading.Thread(target=_drain, args=(reading, on_output), daemon=True))
                self._readers[-1].start()
            # Suspended, so that it starts nothing before it is in the job. Its console has no window, and
            # its children share that console, while their own windows show as usual.
            self._process = subprocess.Popen(
                command,
                stdin=subprocess.DEVNULL if pipes.input is None else pipes.input,
                stdout=written[0],
                stderr=written[-1],
                env={**os.environ, **_ENVIRONMENT, "PATH": search_path(), **given},
                cwd=folder,
                creationflags=win32.CREATE_SUSPENDED | subprocess.CREATE_NO_WINDOW,
            )
        finally:
            for writing in written:
                os.close(writing)
        try:
            self._job.adopt(self._process.pid)
        except OSError:
            self._process.kill()
            self._job.kill()
            raise

    def wait(self, seconds: float) -> int | None:
        """The exit code once there is one. It is signed, as %ERRORLEVEL% and $LASTEXITCODE show it."""
        with suppress(subprocess.TimeoutExpired):
            status = self._process.wait(seconds)
            return status - 2**32 if status >= 2**31 else status
        return None

    def kill(self) -> None:
        self._is_killed = True
        self._job.kill()

    def finish(self, seconds: float) -> bool:
        """Waits this long for the rest of the output. False if something in the background may write more."""
        if not self._is_killed and self._job.detach():
            _background.append(self._job)
        self._process.wait()
        for reader in self._readers:
            reader.join(seconds)
        return not any(reader.is_alive() for reader in self._readers)


def terminal(request: dict[str, Any], variables: dict[str, str], folder: str) -> Relay:
    raise ValueError("A Windows guest has no terminal.")


def reap_terminals(*, kill_all: bool = False) -> None:
    """There are none."""


def prepare_next_command() -> None:
    """Each command starts its own shell."""


def kill_leftover(tree: str) -> None:
    """Nothing is left: see `Tree`."""


def track_background() -> None:
    """Job objects do that already."""


def kill_background(marker: str) -> None:
    """What the commands of an earlier runner left is in jobs that can no longer be opened."""
    while _background:
        _background.pop().kill()


def kill_unmarked(project: str) -> None:
    """What another runner's commands left is in jobs that cannot be opened."""
