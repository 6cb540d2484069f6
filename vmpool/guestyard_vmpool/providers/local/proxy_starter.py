"""The warden's part in a guest's network: it starts the proxy whenever a connection waits and none runs."""

import os
import signal
import socket
import subprocess
import sys
import time
from contextlib import suppress

from guestyard_vmpool.runner.processes import descendants, send

RESTART_SECONDS = 0.5
# QEMU starts one for each of a VM's connections, however many the guest makes.
MAX_HAND_OVERS = 128
HAND_OVER = "hand_over.py"

_MODULE = "guestyard_vmpool.network.proxy"


class ProxyStarter:
    def __init__(self, listener: socket.socket) -> None:
        self.listener = listener
        self._process: subprocess.Popen[bytes] | None = None
        self._started_at = -RESTART_SECONDS

    def is_awaited(self) -> bool:
        """Whether a connection on the listener should now start one."""
        if self._process and self._process.poll() is not None:
            self._process = None
        return self._process is None and time.monotonic() - self._started_at >= RESTART_SECONDS

    def runs_as(self, pid: int) -> bool:
        return self._process is not None and self._process.pid == pid

    def start(self) -> None:
        self._started_at = time.monotonic()
        # The warden's environment has none of the worker's secrets.
        with suppress(OSError):
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", _MODULE], stdin=self.listener.fileno()
            )

    def limit_hand_overs(self) -> None:
        if self.listener.family != socket.AF_UNIX or len(tree := descendants(os.getpid())) <= MAX_HAND_OVERS:
            return
        for pid in list(filter(_is_hand_over, tree))[MAX_HAND_OVERS:]:
            send(pid, signal.SIGKILL)


def _is_hand_over(pid: int) -> bool:
    with suppress(OSError), open(f"/proc/{pid}/cmdline", "rb") as file:
        return any(word.endswith(f"/{HAND_OVER}".encode()) for word in file.read().split(b"\0"))
    return False
