"""A shell on a pseudo-terminal, on Linux and its kin."""

from __future__ import annotations

import fcntl
import glob
import os
import shutil
import signal
import struct
import subprocess
import termios
import time
from contextlib import suppress
from typing import Any, Mapping

from .masking import Masker
from .relays import Relay

USUAL_TERM = "xterm-256color"
# Bytes that may begin a secret are shown after this long, if they are this few or have just been typed.
QUIET_SECONDS, HARMLESS_BYTES = 0.05, 2
# How long a shell has to leave by itself once its terminal has gone.
HANG_UP_SECONDS = 1.0
_END_AGAIN_SECONDS = 0.25
_TYPED_BYTES = 4096
_TERMINFO = ("/etc/terminfo", "/lib/terminfo", "/usr/share/terminfo", "/usr/lib/terminfo")
_KEYBOARD_SIGNALS = (signal.SIGINT, signal.SIGQUIT, signal.SIGHUP, signal.SIGTSTP)

# Every shell that has not been seen to end, with the time at which it is killed.
_shells: dict[subprocess.Popen[bytes], float] = {}


def reap_shells(*, kill_all: bool = False) -> None:
    for shell, deadline in list(_shells.items()):
        if kill_all or time.monotonic() > deadline:
            shell.kill()
            with suppress(subprocess.TimeoutExpired):
                shell.wait(HANG_UP_SECONDS)
        if shell.poll() is not None:
            del _shells[shell]


def _take_terminal() -> None:
    fcntl.ioctl(0, termios.TIOCSCTTY, 0)
    # Whatever started the runner may have had it ignore these, which a child would inherit.
    for number in _KEYBOARD_SIGNALS:
        signal.signal(number, signal.SIG_DFL)


def _known(term: str) -> str:
    return term if any(glob.glob(f"{folder}/*/{glob.escape(term)}") for folder in _TERMINFO) else USUAL_TERM


class TerminalRelay(Relay):
    look_seconds = QUIET_SECONDS

    def __init__(self, request: dict[str, Any], variables: Mapping[str, str], folder: str) -> None:
        super().__init__()
        self._request, self._variables, self._folder = request, variables, folder
        self._masker = Masker(request.get("masks", {}))
        self._shell: subprocess.Popen[bytes] | None = None
        self._typed = b""
        self._read_at = 0.0
        self._end_at = float("inf")

    def _open(self) -> None:
        os.makedirs(self._folder, exist_ok=True)
        self.descriptor, theirs = os.openpty()
        try:
            os.set_blocking(self.descriptor, False)
            self._resize(self._request)
            self._shell = subprocess.Popen(
                # Not a login shell, whose profile would replace the job's PATH.
                [shutil.which("bash") or "/bin/sh", "-i"],
                stdin=theirs,
                stdout=theirs,
                stderr=theirs,
                cwd=self._folder,
                env={**os.environ, **self._variables, "TERM": _known(self._request["term"])},
                start_new_session=True,
                preexec_fn=_take_terminal,
            )
        finally:
            os.close(theirs)
        _shells[self._shell] = float("inf")
        self._is_reading = True
        self._say("open")

    def _step(self, can_read: bool, can_write: bool) -> None:
        assert self._shell
        # First, so that all that the shell wrote can be read below. A job of its may hold the terminal on.
        status = self._shell.poll()
        super()._step(can_read or status is not None, can_write)
        if self.is_over:
            return
        now = time.monotonic()
        if status is not None:
            self._send(self._masker.end() if status >= 0 and not self._is_reading else self._masker.cut())
            self._finish(exit_code=status if status >= 0 else 128 - status)
        elif now >= self._end_at and not self._unwritten:
            # Again and again, because Ctrl-D is lost if it comes before the shell is reading.
            self._end_at, self._unwritten = now + _END_AGAIN_SECONDS, memoryview(b"\x04")
        elif now - self._read_at >= QUIET_SECONDS and self.wants_to_read:
            self._send(self._masker.show_if(self._is_harmless))

    def _is_harmless(self, held: bytes) -> bool:
        """Otherwise the echo of a key, or the last letter of a prompt, would wait for the next output."""
        return len(held) <= HARMLESS_BYTES or self._typed.endswith(held)

    def _obey(self, fields: dict[str, Any]) -> None:
        self._typed = (self._typed + self._unwritten[-_TYPED_BYTES:])[-_TYPED_BYTES:]
        if fields["type"] == "resize":
            self._resize(fields)
        elif fields["type"] == "end":
            self._end_at = 0
        super()._obey(fields)

    def _resize(self, size: dict[str, Any]) -> None:
        fcntl.ioctl(
            self.descriptor, termios.TIOCSWINSZ, struct.pack("4H", size["rows"], size["columns"], 0, 0)
        )

    def _pass_output_on(self) -> None:
        data, has_ended = self._gather(self._read)
        self._send(self._masker.feed(data))
        self._read_at, self._is_reading = time.monotonic(), not has_ended

    def _read(self, size: int) -> bytes:
        try:
            return os.read(self.descriptor, size)
        except BlockingIOError:
            raise
        except OSError:
            # That is how Linux says that no program has the terminal open.
            return b""

    def _write(self, data: memoryview) -> int:
        return os.write(self.descriptor, data) if self._is_reading else len(data)

    def _close(self, is_cut: bool) -> None:
        """The shell and its jobs get SIGHUP, as when a window is closed."""
        if self.descriptor >= 0:
            os.close(self.descriptor)
        if self._shell:
            _shells[self._shell] = time.monotonic() + HANG_UP_SECONDS
