"""The host's end of one link: streams over a wire, until the wire breaks or the guest breaks the rules."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Coroutine, Iterator
from contextlib import contextmanager
from typing import Any

from guestyard.common.tasks import cancel_all
from guestyard_vmpool.providers.interface import ChannelError, Wire
from guestyard_vmpool.runner.frames import FRAME_BYTES, WINDOW_BYTES, Multiplexer, Stream
from guestyard_vmpool.runner.relays import Pace
from guestyard_vmpool.runner.wire import (
    BATCH_BYTES,
    BEAT_SECONDS,
    HOST_BEAT_SECONDS,
    message_start,
    pop_message,
)

# After this many missed beats the guest is woken, in case a late pause has landed on it.
WAKE_AFTER_BEATS = 2
# Reading is slowed to this many small frames a second, so that no guest can keep the worker busy.
FRAMES_A_SECOND = 500


class SilenceError(ChannelError):
    """The runner's beats have stopped."""


class Exchange:
    """One stream, on which a request goes out and its results come back."""

    def __init__(self, link: "Link", stream: Stream) -> None:
        self._link, self._stream = link, stream
        self._buffer = bytearray()
        self.has_news, self.has_room = asyncio.Event(), asyncio.Event()
        # Whether it carries a terminal or a port, which the runner ends if the host falls silent.
        self.is_relay = False

    def send(self, fields: dict[str, Any], data: bytes) -> None:
        self._stream.send(message_start(fields, len(data)), data)
        self._link.has_output.set()

    async def send_more(self, fields: dict[str, Any], data: bytes) -> None:
        """Waits until the last message has left. Raises BrokenPipeError once the stream is over."""
        while not (self._stream.is_closed or self._link.fault):
            if not self._stream.unsent:
                self._link.expect_answer()
                return self.send(fields, data)
            self.has_room.clear()
            await self.has_room.wait()
        raise BrokenPipeError

    async def receive(self, limit: int) -> tuple[bytes, bytes]:
        """The next message's JSON and data. Raises ValueError if there is none, or it passes `limit`."""
        while (message := pop_message(self._buffer, limit)) is None:
            if data := self._stream.take():
                self._buffer += data
                # It may owe the guest credit now.
                self._link.has_output.set()
            elif self._stream.is_closed:
                raise ValueError("a stream has ended early")
            elif self._link.fault:
                raise self._link.fault
            else:
                self.has_news.clear()
                await self.has_news.wait()
        return message


class Link:
    """It is dropped after `beats` missed beats in a row. `wake` is called before that."""

    def __init__(self, wire: Wire, beats: int, wake: Callable[[], Awaitable[None]]) -> None:
        self.wire, self._beats, self._wake = wire, beats, wake
        self._frames = Multiplexer(is_host=True)
        self._exchanges: dict[Stream, Exchange] = {}
        self._is_wanted = asyncio.Event()
        self._missed_beats, self._beat_at = 0, 0.0
        # In frames. Time, requests and real data earn it back.
        self._allowance, self._allowed_at = float(FRAMES_A_SECOND), time.monotonic()
        # For the messages of terminals and ports, since one frame can hold thousands.
        self.relay_pace = Pace(FRAMES_A_SECOND)
        self.has_output = asyncio.Event()
        self.fault: Exception | None = None
        # Whether a runner that keeps to the protocol has been at the other end.
        self.has_worked = False
        self._tasks = [
            asyncio.create_task(self._run(step)) for step in (self._read, self._write, self._watch)
        ]

    @contextmanager
    def exchange(self, window: int = WINDOW_BYTES) -> Iterator[Exchange]:
        stream = self._frames.open(window)
        self._exchanges[stream] = Exchange(self, stream)
        self.expect_answer()
        self._is_wanted.set()
        try:
            yield self._exchanges[stream]
        finally:
            del self._exchanges[stream]
            if not stream.is_closed:
                self._frames.close(stream)
                self.has_output.set()

    def expect_answer(self) -> None:
        self._allowance += 4
        self.relay_pace.earn(4)

    def refuse(self, why: str) -> None:
        """Drop the link, because what came over it makes no sense."""
        self.has_worked = False
        self._fail(ChannelError(f"The guest broke the link's protocol: {why}."))

    async def close(self) -> None:
        self._fail(ChannelError("The link was closed."))
        await cancel_all(self._tasks)

    def _fail(self, fault: Exception) -> None:
        if self.fault is None:
            self.fault = fault
            self.wire.close()
            for task in self._tasks:
                task.cancel()
            for exchange in self._exchanges.values():
                exchange.has_news.set()
                exchange.has_room.set()

    async def _run(self, step: Callable[[], Coroutine[Any, Any, None]]) -> None:
        try:
            while self.fault is None:
                await step()
        except ValueError as error:
            self.refuse(str(error))
        except Exception as error:
            self._fail(error)
        finally:
            self._fail(ChannelError("The link was closed."))

    async def _until_wanted(self) -> None:
        while not self._frames.streams:
            self._missed_beats = 0
            self._is_wanted.clear()
            await self._is_wanted.wait()

    async def _read(self) -> None:
        await self._until_wanted()
        if not (data := await self.wire.receive()):
            return
        frames = self._frames
        count, size = frames.frames_read, frames.bytes_delivered
        for stream in frames.feed(data):
            self._exchanges[stream].has_news.set()
            if stream.unsent:
                self.has_output.set()
            else:
                self._exchanges[stream].has_room.set()
        self._missed_beats = 0
        self.has_worked |= frames.frames_read > count
        await self._pay(1 + frames.frames_read - count - (frames.bytes_delivered - size) * 16 / FRAME_BYTES)

    async def _pay(self, cost: float) -> None:
        now = time.monotonic()
        earned, self._allowed_at = (now - self._allowed_at) * FRAMES_A_SECOND, now
        self._allowance = min(self._allowance + earned, FRAMES_A_SECOND) - cost
        if self._allowance < 0:
            await asyncio.sleep(-self._allowance / FRAMES_A_SECOND)

    async def _write(self) -> None:
        await self.has_output.wait()
        self.has_output.clear()
        while data := self._frames.output(BATCH_BYTES + FRAME_BYTES):
            for stream, exchange in self._exchanges.items():
                if not stream.unsent:
                    exchange.has_room.set()
            await self.wire.send(data)

    async def _watch(self) -> None:
        """Counts beats and not seconds, so that a worker which was itself frozen keeps its link."""
        await self._until_wanted()
        await asyncio.sleep(BEAT_SECONDS)
        if time.monotonic() >= self._beat_at and any(each.is_relay for each in self._exchanges.values()):
            self._frames.wants_to_beat, self._beat_at = True, time.monotonic() + HOST_BEAT_SECONDS
            self.has_output.set()
        if self.wire.is_busy or not self._frames.streams:
            return
        self._missed_beats += 1
        if self._missed_beats > self._beats:
            raise SilenceError("The guest has fallen silent.")
        if self._missed_beats == WAKE_AFTER_BEATS + 1:
            await self._wake()
