"""Joins a stream of the link to something in the guest, for as long as both last. Nothing is kept.

After its request, such a stream carries messages both ways, each with a `type`:

    open     from the runner, first, unless the relay is refused
    data     with bytes
    end      no more bytes come this way
    resize   from the host, with `rows` and `columns`
    closed   the last. The runner's may have an `exit_code`, or a `detail` that says what went wrong
"""

from __future__ import annotations

import errno
import json
import os
import socket
import struct
import time
from contextlib import suppress
from typing import Any, Callable, Collection

from .frames import Stream
from .wire import RELAY_BYTES, message_start, pop_message

# The host slows a whole link down for many small frames, so small reads are made this often at most.
SMALL_READS_A_SECOND = 100
_SMALL_BYTES = 8192
_LOOPBACK = ((socket.AF_INET, "127.0.0.1"), (socket.AF_INET6, "::1"))
_UNDER_WAY = (0, errno.EINPROGRESS, errno.EWOULDBLOCK)
# Two shorts on Windows.
_NO_LINGER = struct.pack("HH" if os.name == "nt" else "ii", 1, 0)


class Pace:
    """Delays reads while relays get many small pieces, so that those gather into larger frames."""

    def __init__(self, reads_a_second: int = SMALL_READS_A_SECOND) -> None:
        self._rate = reads_a_second
        self._reads, self._counted_at = float(reads_a_second), time.monotonic()

    def pause(self) -> float:
        """Seconds until the next read."""
        self.earn(0)
        return max(-self._reads / self._rate, 0)

    def spend(self, size: int) -> None:
        self.earn(size / _SMALL_BYTES - 1)

    def earn(self, reads: float) -> None:
        before, self._counted_at = self._counted_at, time.monotonic()
        reads += (self._counted_at - before) * self._rate
        self._reads = min(self._reads + reads, self._rate)


class Relay:
    """The switchboard's thread drives it, so no method waits."""

    # How often it must be served, even if nothing happens.
    look_seconds = float("inf")
    is_connecting = False

    def __init__(self) -> None:
        self.descriptor = -1
        self.is_over = False
        self._is_reading = False
        self._unwritten = memoryview(b"")

    def begin(self, stream: Stream, arrived: bytearray, pace: Pace) -> None:
        self._stream, self._arrived, self._pace = stream, arrived, pace
        try:
            self._open()
        except (OSError, ValueError) as error:
            self._finish(detail=str(error))

    @property
    def wants_to_read(self) -> bool:
        # What the host has no room for stays with the guest's program, which then waits.
        return self._is_reading and not self._stream.unsent

    @property
    def wants_to_write(self) -> bool:
        return bool(self._unwritten)

    def serve(self, readable: Collection[object], writable: Collection[object]) -> None:
        if self._stream.is_closed:
            self.cut()
            return
        try:
            self._step(self.descriptor in readable, self.descriptor in writable)
        except OSError as error:
            self._finish(detail=f"The connection broke in the guest: {error.strerror or error}.")

    def cut(self) -> None:
        """End it with no word to the host, which has gone."""
        if not self.is_over:
            self.is_over = True
            self._close(is_cut=True)

    def _step(self, can_read: bool, can_write: bool) -> None:
        self._pass_input_on()
        if can_read and not self.is_over:
            self._pass_output_on()

    def _pass_input_on(self) -> None:
        while not self.is_over:
            if self._unwritten:
                try:
                    self._unwritten = self._unwritten[self._write(self._unwritten) :]
                except BlockingIOError:
                    return
            elif message := pop_message(self._arrived, 2 * RELAY_BYTES):
                # The host expects an answer to what it sends, and so does not slow down for one.
                self._pace.earn(2)
                self._unwritten = memoryview(message[1])
                self._obey(json.loads(message[0]))
            elif more := self._stream.take():
                self._arrived += more
            else:
                return

    def _obey(self, fields: dict[str, Any]) -> None:
        if fields["type"] == "closed":
            self._finish()

    def _gather(self, read: Callable[[int], bytes]) -> tuple[bytes, bool]:
        """What can be read at once, and whether the end came after it."""
        parts: list[bytes] = []
        room = RELAY_BYTES
        with suppress(BlockingIOError):
            while room and (not parts or parts[-1]):
                parts.append(read(room))
                room -= len(parts[-1])
        self._pace.spend(RELAY_BYTES - room)
        return b"".join(parts), b"" in parts[-1:]

    def _say(self, kind: str, **fields: object) -> None:
        self._stream.send(message_start(dict(fields, type=kind)))

    def _send(self, data: bytes) -> None:
        for start in range(0, len(data), RELAY_BYTES):
            part = data[start : start + RELAY_BYTES]
            self._stream.send(message_start({"type": "data"}, len(part)), part)

    def _finish(self, **fields: object) -> None:
        self._say("closed", **fields)
        self.is_over = self._stream.is_finished = True
        self._close(is_cut="detail" in fields)

    def _open(self) -> None:
        raise NotImplementedError

    def _pass_output_on(self) -> None:
        raise NotImplementedError

    def _write(self, data: memoryview) -> int:
        raise NotImplementedError

    def _close(self, is_cut: bool) -> None:
        raise NotImplementedError


class Refusal(Relay):
    def __init__(self, why: str) -> None:
        super().__init__()
        self._why = why

    def _open(self) -> None:
        raise ValueError(self._why)

    def _close(self, is_cut: bool) -> None:
        pass


class PortRelay(Relay):
    """A TCP connection to the guest's own loopback, over IPv4 or else IPv6."""

    def __init__(self, port: int) -> None:
        super().__init__()
        self._port = port
        self._untried = list(_LOOPBACK)
        self._socket: socket.socket | None = None
        self.is_connecting = self._is_writing = True
        # Reported only after what the other end sent before it, such as the reason for its refusal.
        self._error: OSError | None = None

    @property
    def wants_to_write(self) -> bool:
        return self.is_connecting or super().wants_to_write

    def _open(self) -> None:
        while self._untried:
            self._close(is_cut=False)
            family, address = self._untried.pop(0)
            with suppress(OSError):
                self._socket = socket.socket(family)
                self._socket.setblocking(False)
                self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                self.descriptor = self._socket.fileno()
                if self._socket.connect_ex((address, self._port)) in _UNDER_WAY:
                    return
        self._finish(detail=f"Nothing in the guest listens on port {self._port}, at 127.0.0.1 or ::1.")

    def _step(self, can_read: bool, can_write: bool) -> None:
        assert self._socket
        if not self.is_connecting:
            super()._step(can_read, can_write)
            if self._error and not (self._is_reading or self.is_over):
                raise self._error
            if not (self._is_reading or self._is_writing or self.is_over):
                self._finish()
        elif can_write and self._socket.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR):
            self._open()
        elif can_write:
            self.is_connecting, self._is_reading = False, True
            self._say("open")
            self._pass_input_on()

    def _obey(self, fields: dict[str, Any]) -> None:
        assert self._socket
        if fields["type"] == "end":
            self._is_writing = False
            with suppress(OSError):
                self._socket.shutdown(socket.SHUT_WR)
        super()._obey(fields)

    def _pass_output_on(self) -> None:
        data, has_ended = self._gather(self._read)
        self._send(data)
        if has_ended:
            self._is_reading = False
            if not self._error:
                self._say("end")

    def _read(self, size: int) -> bytes:
        assert self._socket
        try:
            return self._socket.recv(size)
        except ConnectionError as error:
            self._error = error
            return b""

    def _write(self, data: memoryview) -> int:
        assert self._socket
        try:
            return self._socket.send(data)
        except ConnectionError as error:
            self._error = error
            return len(data)

    def _close(self, is_cut: bool) -> None:
        if self._socket:
            with suppress(OSError):
                if is_cut:
                    # A reset, so that the program does not take what it has got for the whole.
                    self._socket.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, _NO_LINGER)
            self._socket.close()
