"""Keeps a guest's runner running and linked: installs it, connects, and does both again after a fault."""

import asyncio
import math
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Annotated

import structlog
from pydantic import BaseModel, Field, ValidationError

from guestyard.common.tasks import cancel_all
from guestyard.types.errors import GuestyardError
from guestyard_vmpool.link.link import Link, SilenceError
from guestyard_vmpool.link.program import PROGRAM, program_files
from guestyard_vmpool.link.tunnel import Tunnel
from guestyard_vmpool.providers.interface import Channel, ChannelError, GuestLostError
from guestyard_vmpool.runner.wire import VERSION, unseal

log = structlog.get_logger()

# How many missed beats end a link. The next one gets twice as many, in case the guest is only slow.
FEWEST_BEATS, MOST_BEATS = 4, 20
RESTART_SECONDS = 2
MAX_START_SECONDS = 20
# The first and the longest pause between tries to connect to a guest that is reached through a tunnel.
REDIAL_SECONDS = (1.0, 300.0)
# A guest could answer and hang up without end. After this many times it is dialled once a second.
QUICK_REDIALS = 30
_HELLO_BYTES = 4096


class _Hello(BaseModel):
    generation: Annotated[str, Field(pattern=r"^[0-9a-f]{16}$")]


class _Outage:
    """The time since the runner last answered."""

    def __init__(self) -> None:
        self.began = self.counted_at = time.monotonic()
        self.seconds = self.start_again_at = 0.0
        self.starts = 0

    def count(self) -> None:
        """In bounded steps, so that a worker which was itself frozen does not give its guest up."""
        before, self.counted_at = self.counted_at, time.monotonic()
        self.seconds += min(self.counted_at - before, 2 * MAX_START_SECONDS)


class Dialler:
    """`wake` is called when the guest falls silent, in case a late pause has landed on it."""

    def __init__(self, channel: Channel, wake: Callable[[], Awaitable[None]] | None) -> None:
        self.channel = channel
        self.folder = f"{channel.paths.runner}/v{VERSION}"
        self._wake_guest = wake
        self._link: Link | None = None
        self._redialling: list[asyncio.Task[None]] = []
        self._outage: _Outage | None = None
        self._beats = FEWEST_BEATS
        self._redial_at = -math.inf
        self._one_at_a_time = asyncio.Lock()
        self._why = ""

    async def generation(self) -> str:
        """Installs the runner if it is not there."""
        outage = _Outage()
        while True:
            with suppress(ChannelError, ValidationError):
                content = await self.channel.read(f"{self.folder}/hello", _HELLO_BYTES)
                return _Hello.model_validate(unseal(content or b"")).generation
            await self._recover(outage)

    async def link(self) -> Link:
        """One that is not known to be broken. Raises GuestLostError if the runner stays away too long."""
        if self._link and not self._link.fault:
            return self._link
        async with self._one_at_a_time:
            while self._link is None or self._link.fault:
                if self._link:
                    await cancel_all(self._redialling)
                    broken, self._link = self._link, None
                    await self._after(broken)
                try:
                    wire = await self.channel.connect(self.folder)
                except ChannelError:
                    self._outage = self._outage or _Outage()
                    await self._recover(self._outage)
                else:
                    self._link = Link(wire, self._beats, self._wake) if wire else self._tunnel()
            return self._link

    def _tunnel(self) -> Link:
        link = Link(Tunnel(self.channel, self.folder), self._beats, self._wake)
        self._redialling = [asyncio.create_task(self._replace_with_direct(link))]
        return link

    async def _replace_with_direct(self, slow: Link) -> None:
        """A route may come later. Requests then attach again, as after any broken link."""
        pause, wire = REDIAL_SECONDS[0], None
        while wire is None:
            await asyncio.sleep(pause)
            pause = min(4 * pause, REDIAL_SECONDS[1])
            with suppress(GuestyardError):
                wire = await self.channel.connect(self.folder)
        self._link = Link(wire, self._beats, self._wake)
        await slow.close()

    async def close(self) -> None:
        await cancel_all(self._redialling)
        self._redial_at = -math.inf
        if self._link:
            link, self._link, self._outage = self._link, None, None
            await link.close()

    async def _after(self, broken: Link) -> None:
        log.info("link_broken", error=str(broken.fault))
        await broken.close()
        if broken.has_worked:
            self._outage, self._beats = None, FEWEST_BEATS
        if is_silent := isinstance(broken.fault, SilenceError):
            self._beats = min(2 * self._beats, MOST_BEATS)
        if broken.has_worked and not is_silent:
            now = time.monotonic()
            self._redial_at = max(self._redial_at, now - QUICK_REDIALS) + 1
            await asyncio.sleep(max(self._redial_at - now, 0.02))
        else:
            self._outage = self._outage or _Outage()
            await self._recover(self._outage)

    async def _recover(self, outage: _Outage) -> None:
        """Start a runner if it is time to, which is harmless beside a live one, and pause."""
        limits = self.channel.limits
        outage.count()
        if outage.seconds >= outage.start_again_at:
            if outage.starts and outage.seconds >= limits.patience_seconds:
                raise GuestLostError(
                    f"its runner does not answer, and could not be started. {self._why}".strip()
                )
            if outage.starts:
                log.warning("runner_silent")
            if outage.starts or outage is self._outage:
                await self._wake()
            # A slow guest would never catch up if we kept starting more.
            patient = min(limits.patience_seconds / 6, MAX_START_SECONDS)
            seconds = patient if await self._start() else RESTART_SECONDS
            outage.count()
            outage.starts, outage.start_again_at = outage.starts + 1, outage.seconds + seconds
        waited = time.monotonic() - outage.began
        await asyncio.sleep(min(limits.first_look_seconds + waited / 8, limits.poll_seconds))

    async def _start(self) -> bool:
        try:
            for name, content in program_files(with_bytecode=self.channel.limits.is_local).items():
                await self.channel.write(f"{self.folder}/{name}", content)
            await self.channel.start_python(
                [f"{self.folder}/{PROGRAM}", self.folder, self.channel.paths.project]
            )
        except ChannelError as error:
            if str(error) != self._why:
                log.warning("runner_not_started", error=str(error))
            self._why = str(error)
            return False
        self._why = ""
        return True

    async def _wake(self) -> None:
        if self._wake_guest:
            await self._wake_guest()
