"""A line carries one connection between an API process and a worker, over Redis, which stores none of it.

Each end listens on a channel of its own. They are shard channels, which no pattern subscription hears. So
they can have names under `events:`, which every Redis user may use already, and yet reach nobody else.
"""

import asyncio
import secrets
import struct
from collections import Counter
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress

from pydantic import BaseModel
from redis.asyncio.connection import AbstractConnection
from redis.exceptions import ResponseError

from guestyard.common.tasks import background
from guestyard.settings.connections import ConnectionSettings
from guestyard.store.backend import Backend, translated
from guestyard.store.connections import exchange
from guestyard.types.connections import NOTICES, PIECE_BYTES, Closed, Piece, Target, notice_json
from guestyard.types.errors import StoreUnavailableError

# The most that is under way in one direction, and so the most that Redis ever buffers for one end.
WINDOW_BYTES = 2**19
BEAT_SECONDS, MISSED_BEATS = 1.0, 15
_PARTING_SECONDS = 1
# What any message takes of the window, beside its length.
_OVERHEAD_BYTES = 256
# The sender's name, the message's number and its kind.
_HEADER = struct.Struct("!16sQB")
_GREETING, _DATA, _NOTICE, _CREDIT, _BEAT = range(5)

_GONE = Closed.because(503, "The job's worker has gone. Connect again.")
JOB_IS_OVER = Closed.because(409, "The job is ending or over, and its guest with it.")
NO_REDIS = Closed.because(503, "Redis is not available. Try again shortly.")
_LOST = Closed.because(503, "Redis has lost a part of the connection. Connect again.")


class Wish(BaseModel):
    """What the API's greeting asks for."""

    target: Target
    # The caller, as an owner's name.
    by: str


class LineSlots:
    """Counts the connections of one process."""

    def __init__(self, settings: ConnectionSettings) -> None:
        self.settings = settings
        self._by_job: Counter[str] = Counter()
        self._by_caller: Counter[str] = Counter()

    def refusal(self, job_id: str, caller: str) -> Closed | None:
        if (count := self._by_job[job_id]) >= self.settings.per_job:
            return Closed.because(429, f"The job has {count} connections (connections.per_job). Close one.")
        if (free := self.settings.per_process - self._by_job.total()) <= 0:
            return Closed.because(
                429, "The service has all the connections it takes (connections.per_process)."
            )
        # So one caller gets half of them, the next half of the rest, and none can lock the others out.
        if (count := self._by_caller[caller]) >= free:
            why = f"You have {count} connections, and the rest are for others (connections.per_process)."
            return Closed.because(429, why)
        return None

    @contextmanager
    def one(self, job_id: str, caller: str) -> Iterator[None]:
        self._by_job[job_id] += 1
        self._by_caller[caller] += 1
        try:
            yield
        finally:
            self._by_job -= Counter([job_id])
            self._by_caller -= Counter([caller])


class Line:
    """One end, which is a `Side`. The worker greets the API's end by its name, and the API greets back."""

    def __init__(self, backend: Backend) -> None:
        self.name = secrets.token_hex(8)
        self.fault: Closed | None = None
        # What the other end said first. It is empty if the line has ended before that.
        self.greeting: asyncio.Future[bytes] = asyncio.get_running_loop().create_future()
        self._backend = backend
        self._peer: str | None = None
        self._arrived: asyncio.Queue[tuple[Piece, int]] = asyncio.Queue()
        self._sent = self._heard = self._taken = self._missed_beats = 0
        self._room = WINDOW_BYTES
        self._has_room = asyncio.Event()
        self._one_at_a_time = asyncio.Lock()
        self._is_over = False

    async def greet(self, peer: str | None = None, text: bytes = b"") -> None:
        """The end that greeted this one, unless another is named."""
        self._peer = peer or self._peer
        await self._publish(_GREETING, text)

    async def receive(self) -> Piece:
        if self._taken >= WINDOW_BYTES // 2:
            taken, self._taken = self._taken, 0
            await self._publish(_CREDIT, b"%d" % taken)
        piece, cost = await self._arrived.get()
        self._taken += cost
        return piece

    async def send(self, piece: Piece) -> None:
        if not isinstance(piece, bytes):
            await self._send(_NOTICE, notice_json(piece).encode())
            return
        for start in range(0, len(piece), PIECE_BYTES):
            await self._send(_DATA, piece[start : start + PIECE_BYTES])

    async def close(self, closed: Closed) -> None:
        """It needs no room in the window, and comes after all that was sent."""
        with suppress(TimeoutError):
            # A worker that is stopping waits for this.
            async with asyncio.timeout(_PARTING_SECONDS if closed.status else None):
                await self._publish(_NOTICE, notice_json(closed).encode())
        self._end(closed)

    async def _send(self, kind: int, body: bytes) -> None:
        cost = len(body) + _OVERHEAD_BYTES
        while self._room < cost and not self._is_over:
            self._has_room.clear()
            await self._has_room.wait()
        self._room -= cost
        if not await self._publish(kind, body):
            raise BrokenPipeError

    async def _publish(self, kind: int, body: bytes) -> bool:
        # Shielded, because the other end could not be told of a message that was cut off half-way.
        return await asyncio.shield(self._publish_in_turn(kind, body))

    async def _publish_in_turn(self, kind: int, body: bytes) -> bool:
        async with self._one_at_a_time:
            if self._is_over or self._peer is None:
                return False
            message = _HEADER.pack(self.name.encode(), self._sent, kind) + body
            self._sent += 1
            try:
                async with self._backend.connection() as redis:
                    (listeners,) = await exchange(redis, (b"SPUBLISH", self.channel(self._peer), message))
                    if isinstance(listeners, Exception):
                        raise listeners
            except (StoreUnavailableError, ResponseError):
                self._end(NO_REDIS)
                return False
            if not listeners:
                # Not at once, because its last messages may still be on their way here.
                self._missed_beats = max(self._missed_beats, MISSED_BEATS - 1)
            return bool(listeners)

    def channel(self, name: str) -> str:
        return self._backend.key("events", "line", name)

    async def listen(self, subscription: AbstractConnection) -> None:
        with suppress(StoreUnavailableError, ResponseError):
            async with translated(None):
                while True:
                    kind, _, message = await subscription.read_response(disable_decoding=True)
                    if kind == b"smessage" and not self._is_over:
                        self._take(message)
        self._end(NO_REDIS)

    async def beat(self) -> None:
        """Counts beats and not seconds, so that a process which was itself frozen blames nobody."""
        while self._missed_beats <= MISSED_BEATS:
            await asyncio.sleep(BEAT_SECONDS)
            if self._sent:
                self._missed_beats += 1
                await self._publish(_BEAT, b"")
        self._end(_GONE)

    def _take(self, message: bytes) -> None:
        sender, number, kind = _HEADER.unpack_from(message)
        self._peer = self._peer or sender.decode()
        if sender.decode() != self._peer:
            # A worker that no longer holds the job may still answer a call for it.
            return
        if number != self._heard:
            self._end(_LOST)
            return
        self._heard, self._missed_beats, body = self._heard + 1, 0, message[_HEADER.size :]
        if kind == _GREETING:
            self.greeting.set_result(body)
        elif kind == _CREDIT:
            self._room += int(body)
            self._has_room.set()
        elif kind != _BEAT:
            piece = body if kind == _DATA else NOTICES.validate_json(body)
            if isinstance(piece, Closed):
                self._end(piece)
            else:
                self._arrived.put_nowait((piece, len(body) + _OVERHEAD_BYTES))

    def _end(self, closed: Closed) -> None:
        if not self._is_over:
            self._is_over, self.fault = True, closed if closed.status else None
            self._arrived.put_nowait((closed, 0))
            self._has_room.set()
            if not self.greeting.done():
                self.greeting.set_result(b"")


@asynccontextmanager
async def open_line(backend: Backend) -> AsyncIterator[Line]:
    """On a Redis connection of its own, so that no line can hold up another, or overfill a shared buffer."""
    line, pool = Line(backend), backend.redis.connection_pool
    async with translated():
        subscription = await pool.get_connection()
    try:
        async with translated():
            await subscription.send_command("SSUBSCRIBE", line.channel(line.name))
            await subscription.read_response()
        async with background(line.listen(subscription), line.beat()):
            yield line
    finally:
        await subscription.disconnect(nowait=True)
        await pool.release(subscription)
