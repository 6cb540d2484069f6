"""Copies bytes both ways between a guest and a server, holding one piece of each at a time."""

import socket
import threading
import time
from collections.abc import Callable
from contextlib import suppress

PIECE_BYTES = 2**17
IDLE_SECONDS = 600
# Once one side has finished, silence more likely means that it is gone.
HALF_CLOSED_SECONDS = 60
_LOOK_SECONDS = 10


class Tunnel:
    def __init__(self, guest: socket.socket, server: socket.socket) -> None:
        self._ends = guest, server
        self._moved_at = time.monotonic()
        self._patience = IDLE_SECONDS

    def run(self) -> None:
        guest, server = self._ends
        for end in self._ends:
            end.settimeout(_LOOK_SECONDS)
        outward = threading.Thread(target=self._copy, args=(guest, server), daemon=True)
        outward.start()
        self._copy(server, guest)
        outward.join()

    def _copy(self, source: socket.socket, target: socket.socket) -> None:
        piece = memoryview(bytearray(PIECE_BYTES))
        with suppress(OSError):
            while left := piece[: self._patiently(source.recv_into, piece)]:
                while left:
                    left = left[self._patiently(target.send, left) :]
        # Only this way is closed, because a server's last words may still be on their way back.
        with suppress(OSError):
            target.shutdown(socket.SHUT_WR)
        self._patience = HALF_CLOSED_SECONDS

    def _patiently(self, call: Callable[[memoryview], int], data: memoryview) -> int:
        """Waits for as long as bytes still move either way."""
        while True:
            try:
                count = call(data)
            except TimeoutError as error:
                # With an errno it is the connection that has timed out, and not our wait.
                if error.errno or time.monotonic() - self._moved_at > self._patience:
                    raise
            else:
                self._moved_at = time.monotonic()
                return count
