"""The link's protocol, which carries many streams over one. Both ends use this, and it does no I/O.

A frame is a kind, a stream's number and a count:

    OPEN     the host begins a stream, whose window is `count` bytes. The runner cannot, so the host decides
             how much it has to hold
    DATA     `count` bytes of the stream follow
    CREDIT   the reader has taken `count` bytes, so that many more may be sent
    CLOSE    the stream is over, in both directions
    BEAT     the sender is alive

No stream has more than its window under way, and streams take turns frame by frame. So one whose reader
is slow holds up no other, and grows no buffer.
"""

from __future__ import annotations

import struct
from collections import deque

OPEN, DATA, CREDIT, CLOSE, BEAT = range(1, 6)
HEADER = struct.Struct("!BII")
FRAME_BYTES = 2**16
WINDOW_BYTES = 2**21


class FrameError(ValueError):
    """The other end has broken the protocol, so the link must be dropped."""


class Stream:
    def __init__(self, number: int, window: int) -> None:
        self.number = number
        self.window = window
        self.is_closed = False
        # It closes once all that is unsent has gone.
        self.is_finished = False
        self.unsent: deque[memoryview] = deque()
        self.may_send = self.may_receive = window
        self._received = bytearray()
        # Taken by the reader, and not yet given back as credit.
        self.taken = 0

    def send(self, *parts: bytes) -> None:
        self.unsent.extend(memoryview(part) for part in parts if part)

    def take(self) -> bytearray:
        """All that has arrived, also after the stream has closed."""
        data, self._received = self._received, bytearray()
        self.taken += len(data)
        return data

    def receive(self, data: memoryview) -> None:
        if len(data) > self.may_receive:
            raise FrameError("a stream has sent more than it was allowed to")
        self.may_receive -= len(data)
        self._received += data

    def next_data(self) -> bytes:
        """As much as one frame may carry now."""
        room, parts = min(FRAME_BYTES, self.may_send), []
        while room and self.unsent:
            part = self.unsent.popleft()
            if len(part) > room:
                self.unsent.appendleft(part[room:])
            parts.append(part[:room])
            room -= len(parts[-1])
        data = b"".join(parts)
        self.may_send -= len(data)
        return data


class Multiplexer:
    """One end of a link. Bytes go in through `feed`, and come out of `output`."""

    def __init__(self, *, is_host: bool) -> None:
        self.streams: dict[int, Stream] = {}
        self.wants_to_beat = False
        # What the other end has cost so far, and what of it was of use.
        self.frames_read = self.bytes_delivered = 0
        self._is_host = is_host
        self._newest = 0
        self._unread = bytearray()
        self._control = bytearray()

    def open(self, window: int = WINDOW_BYTES) -> Stream:
        self._control += HEADER.pack(OPEN, self._newest + 1, window)
        return self._add(window)

    def close(self, stream: Stream) -> None:
        """What it has not sent yet is dropped."""
        if not stream.is_closed:
            self._control += HEADER.pack(CLOSE, stream.number, 0)
            self._remove(stream)

    def feed(self, data: bytes) -> set[Stream]:
        """Returns the streams that have news. Raises FrameError."""
        changed: set[Stream] = set()
        view, start = memoryview(bytes(self._unread) + data if self._unread else data), 0
        while len(view) - start >= HEADER.size:
            kind, number, count = HEADER.unpack_from(view, start)
            self._check(kind, number, count)
            end = start + HEADER.size + (count if kind == DATA else 0)
            if end > len(view):
                break
            # A frame for a stream that we have just closed is no fault.
            stream = self._add(count) if kind == OPEN else self.streams.get(number)
            if stream:
                self._apply(kind, stream, count, view[start + HEADER.size : end])
                changed.add(stream)
            self.frames_read += 1
            start = end
        self._unread = bytearray(view[start:])
        return changed

    def output(self, limit: int = 4 * FRAME_BYTES) -> bytes:
        """The next frames to send, up to about `limit` bytes. Empty if there are none."""
        frames, size = [bytes(self._control)], 0
        self._control.clear()
        if self.wants_to_beat:
            self.wants_to_beat = False
            frames.append(HEADER.pack(BEAT, 0, 0))
        for stream in self.streams.values():
            if stream.taken >= stream.window // 2:
                frames.append(HEADER.pack(CREDIT, stream.number, stream.taken))
                stream.may_receive, stream.taken = stream.may_receive + stream.taken, 0
        while size < limit and (ready := next(filter(_is_ready, self.streams.values()), None)):
            if data := ready.next_data():
                frames += [HEADER.pack(DATA, ready.number, len(data)), data]
                size += len(data)
            # To the back of the queue.
            self.streams[ready.number] = self.streams.pop(ready.number)
            if ready.is_finished and not ready.unsent:
                frames.append(HEADER.pack(CLOSE, ready.number, 0))
                self._remove(ready)
        return b"".join(frames)

    def _check(self, kind: int, number: int, count: int) -> None:
        if kind == OPEN:
            is_right = not self._is_host and number == self._newest + 1 and 0 < count <= WINDOW_BYTES
        elif kind == BEAT:
            is_right = (number, count) == (0, 0)
        else:
            least, most = {DATA: (1, FRAME_BYTES), CREDIT: (1, WINDOW_BYTES), CLOSE: (0, 0)}.get(kind, (1, 0))
            is_right = 0 < number <= self._newest and least <= count <= most
        if not is_right:
            raise FrameError(f"a frame makes no sense (kind {kind}, stream {number}, count {count})")

    def _apply(self, kind: int, stream: Stream, count: int, data: memoryview) -> None:
        if kind == DATA:
            stream.receive(data)
            self.bytes_delivered += count
        elif kind == CREDIT:
            stream.may_send += count
            if stream.may_send > stream.window:
                raise FrameError("a stream has been given credit for more than it has sent")
        elif kind == CLOSE:
            self._remove(stream)

    def _add(self, window: int) -> Stream:
        self._newest += 1
        self.streams[self._newest] = Stream(self._newest, window)
        return self.streams[self._newest]

    def _remove(self, stream: Stream) -> None:
        stream.is_closed = True
        stream.unsent.clear()
        del self.streams[stream.number]


def _is_ready(stream: Stream) -> bool:
    return stream.may_send > 0 if stream.unsent else stream.is_finished
