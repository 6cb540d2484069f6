"""A guest's screen for as long as one holder needs it: opened on first use, and again after a drop."""

import asyncio
import time
from collections.abc import Callable, Sequence
from contextlib import AbstractAsyncContextManager, AsyncExitStack, suppress

from PIL import Image
from tenacity import retry_if_exception_type

from guestyard.common.retries import attempts_with_pauses
from guestyard_vmpool.providers.interface import ChannelError, ProviderError, ScreenWire
from guestyard_vmpool.screen.reader import ScreenError
from guestyard_vmpool.screen.rfb import Connection, connect

TRIES = 3
ANSWER_SECONDS = 30.0
# Faster input loses keys in an emulated guest, and says nothing.
PACE_SECONDS = 0.05
LOOK_SECONDS = 0.25
REACT_SECONDS = 1.0
SETTLE_SECONDS = 3.0

OpenWire = Callable[[], AbstractAsyncContextManager[ScreenWire]]

_FAULTS = (ScreenError, ChannelError, ProviderError, TimeoutError)


class InputUncertainError(ScreenError):
    """The connection failed after input had been sent, so any part of it may have arrived."""


def _why(error: Exception) -> str:
    return str(error) or f"The VNC server gave no whole answer in {ANSWER_SECONDS:g} s."


class Session:
    def __init__(self, open_wire: OpenWire) -> None:
        self._open_wire = open_wire
        self._stack = AsyncExitStack()
        self._connection: Connection | None = None

    async def picture(self) -> Image.Image:
        """The whole screen. Looking changes nothing, so a failure is tried again on a new connection."""
        pauses = [tried * LOOK_SECONDS for tried in range(TRIES - 1)]
        async for attempt in attempts_with_pauses(retry_if_exception_type(ScreenError), pauses):
            with attempt:
                picture = await self._picture()
        return picture

    async def send(self, events: Sequence[bytes]) -> Image.Image:
        """Send input once, at a pace, and return the screen when it has come to rest."""
        return await self._at_rest(*await self.deliver(events))

    async def deliver(self, events: Sequence[bytes]) -> tuple[Image.Image, Image.Image]:
        """Gives the screen from just before the input, and from just after it."""
        # A write to a connection that has dropped may succeed, so it is proved before and after.
        before = await self.picture()
        connection = await self._connect()
        try:
            for event in events:
                async with asyncio.timeout(ANSWER_SECONDS):
                    await connection.send(event)
                await asyncio.sleep(PACE_SECONDS)
            after = await self._picture()
        except _FAULTS as error:
            await self.close()
            raise InputUncertainError(_why(error)) from None
        return before, after

    async def after_input(self, before: Image.Image) -> Image.Image:
        """The screen at rest, after input that reached the guest in another way."""
        try:
            return await self._at_rest(before, await self.picture())
        except ScreenError as error:
            raise InputUncertainError(str(error)) from None

    async def close(self) -> None:
        self._connection = None
        with suppress(*_FAULTS):
            async with asyncio.timeout(ANSWER_SECONDS):
                await self._stack.aclose()

    async def _at_rest(self, before: Image.Image, last: Image.Image) -> Image.Image:
        started = time.monotonic()
        with suppress(ScreenError):
            while (waited := time.monotonic() - started) < SETTLE_SECONDS:
                await asyncio.sleep(LOOK_SECONDS)
                previous, last = last, await self.picture()
                if await _same(previous, last) and (waited > REACT_SECONDS or not await _same(before, last)):
                    break
        return last

    async def _picture(self) -> Image.Image:
        try:
            async with asyncio.timeout(ANSWER_SECONDS):
                return await (await self._connect()).picture()
        except _FAULTS as error:
            await self.close()
            raise ScreenError(_why(error)) from None

    async def _connect(self) -> Connection:
        if self._connection is None:
            # An opening that was cancelled half-way has left its wire here.
            await self._stack.aclose()
            wire = await self._stack.enter_async_context(self._open_wire())
            self._connection = await self._stack.enter_async_context(connect(wire))
        return self._connection


async def _same(one: Image.Image, other: Image.Image) -> bool:
    return await asyncio.to_thread(lambda: one == other)
