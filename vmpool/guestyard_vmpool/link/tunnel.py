"""The slow path: a link through files, for a guest that cannot be connected to. See runner/tunnel.py."""

import asyncio
import secrets
import time
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from typing import TypeVar

from pydantic import BaseModel, NonNegativeInt, StrictBytes, ValidationError
from tenacity import retry_if_exception_type

from guestyard.common.retries import attempts_with_pauses
from guestyard.common.tasks import wait_for
from guestyard_vmpool.providers.interface import Channel, ChannelError
from guestyard_vmpool.runner.frames import WINDOW_BYTES
from guestyard_vmpool.runner.wire import seal, unseal

# Room for a file's checksum and fields.
_SEAL_BYTES = 256
# What the host has read is read again at each look, until it says so. That costs a write.
REREAD_BYTES = 2**17
# A provider may write without waiting to hear whether that worked.
LOST_PIECE_SECONDS = 20
RETRY_PAUSES = (0.1, 0.2, 0.5, 1)

T = TypeVar("T")


class _Outbox(BaseModel):
    life: str
    start: NonNegativeInt
    received: NonNegativeInt
    data: StrictBytes = b""


class Tunnel:
    def __init__(self, channel: Channel, folder: str) -> None:
        self._channel, self._folder = channel, folder
        self._name = secrets.token_hex(8)
        self._room = min(channel.limits.read_bytes - _SEAL_BYTES, WINDOW_BYTES)
        self._sent = self._arrived = self._read = self._told = self._pieces = self._calls = 0
        self._active_at = self._arrived_at = time.monotonic()
        self._life: str | None = None
        self._is_sending = asyncio.Lock()
        self._has_sent = asyncio.Event()

    @property
    def is_busy(self) -> bool:
        return self._calls > 0

    async def send(self, data: bytes) -> None:
        size = self._channel.limits.write_bytes - _SEAL_BYTES
        async with self._is_sending:
            for start in range(0, len(data), size):
                await self._put(data[start : start + size])
        self._has_sent.set()

    async def receive(self) -> bytes:
        """One look. They come soon after a request, and then less and less often."""
        limits = self._channel.limits
        pause = min(limits.first_look_seconds + (time.monotonic() - self._active_at) / 8, limits.poll_seconds)
        self._has_sent.clear()
        await wait_for(self._has_sent, pause)
        # A look among the pieces of an upload would only slow it down.
        if self._has_sent.is_set() or self._is_sending.locked():
            return b""
        if self._read - self._told >= min(REREAD_BYTES, self._room):
            async with self._is_sending:
                await self._put(b"")
        path = f"{self._folder}/outbox/{self._name}"
        content = await self._call(lambda: self._channel.read(path, self._room + _SEAL_BYTES))
        if content is None and self._life:
            raise ChannelError("The runner has restarted.")
        try:
            outbox = _Outbox.model_validate(unseal(content or b""))
        except ValidationError:
            return b""
        return self._take(outbox)

    def close(self) -> None:
        """The runner's end is pushed out by later ones."""

    def _take(self, outbox: _Outbox) -> bytes:
        self._life, now = self._life or outbox.life, time.monotonic()
        if outbox.life != self._life or outbox.start > self._read:
            raise ChannelError("The runner has lost part of the link.")
        if outbox.received >= self._sent or outbox.received > self._arrived:
            self._arrived, self._arrived_at = min(outbox.received, self._sent), now
        elif now - max(self._arrived_at, self._active_at) > LOST_PIECE_SECONDS:
            raise ChannelError("A part of a request did not reach the runner.")
        data = outbox.data[self._read - outbox.start :]
        self._read += len(data)
        return data

    async def _put(self, data: bytes) -> None:
        fields = {"do": "tunnel", "tunnel": self._name, "room": self._room, "offset": self._sent}
        piece, read = seal({**fields, "read": self._read}, data), self._read

        async def write() -> None:
            self._pieces += 1
            await self._channel.post(f"{self._folder}/inbox/{self._name}-{self._pieces:08}", piece)

        await self._call(write)
        self._sent, self._told, self._active_at = self._sent + len(data), read, time.monotonic()

    async def _call(self, call: Callable[[], Awaitable[T]]) -> T:
        """Rides out a few faults, because a new tunnel would have to send every request again."""
        async for attempt in attempts_with_pauses(retry_if_exception_type(ChannelError), RETRY_PAUSES):
            with attempt, self._busy():
                result = await call()
        return result

    @contextmanager
    def _busy(self) -> Iterator[None]:
        self._calls += 1
        try:
            yield
        finally:
            self._calls -= 1
