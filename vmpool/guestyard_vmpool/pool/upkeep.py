"""Creates warm guests, pauses waiting ones and destroys the unwanted. Runs in every worker, however full."""

import asyncio
import secrets
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager
from typing import NoReturn

import structlog

from guestyard.common.tasks import cancel_all, repeat
from guestyard.store.guests import GuestStore
from guestyard.types.errors import GuestyardError, LeaseLostError
from guestyard.types.guests import GuestRecord
from guestyard_vmpool.pool.pool import Pool

log = structlog.get_logger()

# Only the caps limit how many guests are tended at once, so that slow boots hold up no cancel.
BATCH = 16
POLL_SECONDS = 0.25

# Gets a guest and its keeper's token. The guest is destroyed inside the block.
BeforeDestroying = Callable[[GuestRecord, str], AbstractAsyncContextManager[None]]


class Upkeep:
    def __init__(
        self, pool: Pool, store: GuestStore, start_seconds: float, before_destroying: BeforeDestroying
    ) -> None:
        self._before_destroying = before_destroying
        self._start_seconds = start_seconds
        self.wake = asyncio.Event()
        self._pool = pool
        self._store = store
        self._tending: dict[asyncio.Task[None], tuple[str, str]] = {}

    async def run(self) -> NoReturn:
        try:
            await repeat("upkeep", self._take_upkeep, POLL_SECONDS, self.wake)
        finally:
            # A guest that is dropped now waits a lease for its next keeper, and most are nearly done.
            if self._tending:
                await asyncio.wait(self._tending, timeout=0.5)
            await cancel_all(self._tending)

    async def _take_upkeep(self) -> None:
        token = secrets.token_hex(16)
        guests = await self._store.take_upkeep(token, BATCH, self._tending.values())
        if len(guests) == BATCH:
            self.wake.set()
        for guest in guests:
            task = asyncio.create_task(self._tend(guest, token))
            self._tending[task] = (guest.id, token)
            task.add_done_callback(self._tending.pop)

    async def _tend(self, guest: GuestRecord, token: str) -> None:
        structlog.contextvars.bind_contextvars(guest=guest.id, job=guest.job)
        try:
            await self._settle(guest, token)
        except LeaseLostError:
            log.info("upkeep_taken_over")

    async def _settle(self, guest: GuestRecord, token: str) -> None:
        try:
            if guest.state == "starting":
                async with asyncio.timeout(self._start_seconds):
                    await self._pool.attach(guest, token)
                log.info("guest_warmed")
            elif guest.state == "paused":
                await self._pool.pause(guest, token)
                log.info("guest_paused")
            else:
                async with self._before_destroying(guest, token):
                    await self._pool.provider(guest).destroy(guest.name, guest)
                    await self._store.report(guest.id, token, "gone")
                log.info("guest_destroyed")
        except LeaseLostError:
            raise
        except Exception as error:
            unexpected = not isinstance(error, GuestyardError)
            log.error("chore_failed", state=guest.state, error=str(error), exc_info=unexpected)
            await self._store.report(guest.id, token, "failed")
