"""The runner's end of one link. Each stream brings one request, and takes its results back or is relayed."""

from __future__ import annotations

import json
import time
from typing import Any, Callable, Collection, Protocol

from .frames import FRAME_BYTES, Multiplexer, Stream
from .relays import Pace, Relay
from .wire import HOST_BEAT_SECONDS, message_start, pop_message

MAX_REQUEST_BYTES = 64 * 2**20
# A virtio port gives this much in a read, and TLS four times as much.
_PAGE_BYTES = 4096


class Call:
    """A request as far as it has come. Any number of streams may follow it."""

    def __init__(self, result: dict[str, Any] | None = None) -> None:
        self.result = result
        # A piece of a file or an archive, which goes with the final result.
        self.data = b""

    @property
    def is_over(self) -> bool:
        return self.result is not None and self.result["state"] != "running"


Accept = Callable[["dict[str, Any]", bytes], "Call | Relay"]


class Connection:
    """Subclasses move its bytes. Its methods raise OSError or ValueError once it is of no more use."""

    def __init__(self, accept: Accept) -> None:
        self.frames = Multiplexer(is_host=False)
        self._accept = accept
        self._arriving: dict[Stream, bytearray] = {}
        # With the result that each was sent last.
        self._following: dict[Stream, tuple[Call, object]] = {}
        self.relays: dict[Stream, Relay] = {}
        self.pace = Pace()
        self._heard_at = time.monotonic()

    def feed(self, data: bytes) -> None:
        self._heard_at = time.monotonic()
        # In order, so that a cancel does not overtake its command.
        for stream in sorted(self.frames.feed(data), key=lambda stream: stream.number):
            if stream not in self._following and stream not in self.relays:
                self._read_request(stream)

    def serve_relays(self, readable: Collection[object], writable: Collection[object]) -> None:
        if self.relays and time.monotonic() - self._heard_at > 4 * HOST_BEAT_SECONDS:
            raise TimeoutError("The host has fallen silent.")
        for stream, relay in list(self.relays.items()):
            if not relay.is_over:
                relay.serve(readable, writable)
            if stream.is_closed:
                del self.relays[stream]

    def flush(self) -> None:
        """Send what is new. A stream whose reader lags skips to the newest result."""
        for stream, (call, sent) in list(self._following.items()):
            if stream.is_closed:
                del self._following[stream]
            elif call.result is not None and call.result is not sent and not stream.unsent:
                self._following[stream] = (call, call.result)
                stream.send(message_start(call.result, len(call.data)), call.data)
                stream.is_finished = call.is_over
        self._write()

    def close(self) -> None:
        raise NotImplementedError

    def _write(self) -> None:
        raise NotImplementedError

    def _read_request(self, stream: Stream) -> None:
        buffer = self._arriving.pop(stream, bytearray())
        buffer += stream.take()
        if message := pop_message(buffer, MAX_REQUEST_BYTES):
            accepted = self._accept(json.loads(message[0]), message[1])
            if isinstance(accepted, Relay):
                self.relays[stream] = accepted
                accepted.begin(stream, buffer, self.pace)
            else:
                self._following[stream] = (accepted, None)
        elif not stream.is_closed:
            self._arriving[stream] = buffer


class End(Protocol):
    """A non-blocking socket, or something like one. It raises BlockingIOError where it would have to wait."""

    def fileno(self) -> int: ...

    def recv(self, size: int, /) -> bytes: ...

    def send(self, data: memoryview, /) -> int: ...

    def close(self) -> None: ...


class DirectConnection(Connection):
    def __init__(self, accept: Accept, end: End) -> None:
        super().__init__(accept)
        self.end = end
        self.unwritten = memoryview(b"")

    def read(self) -> None:
        parts, size = [], 0
        try:
            while size < 4 * FRAME_BYTES:
                parts.append(self.end.recv(FRAME_BYTES))
                size += len(parts[-1])
                if len(parts[-1]) < _PAGE_BYTES:
                    break
        except BlockingIOError:
            pass
        self.feed(b"".join(parts))
        if parts and not parts[-1]:
            raise ConnectionResetError("The host has closed the link.")

    def close(self) -> None:
        self.end.close()

    def _write(self) -> None:
        try:
            while True:
                self.unwritten = self.unwritten or memoryview(self.frames.output())
                if not self.unwritten:
                    return
                self.unwritten = self.unwritten[self.end.send(self.unwritten) :]
        except BlockingIOError:
            pass
