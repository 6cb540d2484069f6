"""Saves the work of a job that was stopped from outside, before its guest is destroyed."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import aclosing, asynccontextmanager, suppress

import structlog

from guestyard.common.tasks import background
from guestyard.saves.service import Saves
from guestyard.settings import Settings
from guestyard.store import Store
from guestyard.store.attempt import Attempt
from guestyard.types.errors import GuestyardError, LeaseLostError
from guestyard.types.guests import GuestRecord
from guestyard_vmpool.pool.pool import Pool
from guestyard_worker.saves.history import History
from guestyard_worker.saves.project_folder import title_of
from guestyard_worker.saves.saver import Saver, why
from guestyard_worker.saves.secrets import load_secrets, use_masks

log = structlog.get_logger()

# How long the guest is kept for this, which leaves time to destroy it within ten seconds of a cancel.
GUEST_SECONDS = 7


class LastSaves:
    def __init__(self, settings: Settings, store: Store, pool: Pool, saves: Saves) -> None:
        self._settings, self._store, self._pool, self._saves = settings, store, pool, saves

    @asynccontextmanager
    async def before_destroying(self, guest: GuestRecord, token: str) -> AsyncIterator[None]:
        """Destroy the guest in the block. Storing what it has handed over may go on meanwhile."""
        if not (
            guest.wants_last_save and (attempt := await self._store.guests.begin_last_save(guest, token))
        ):
            yield
            return
        fetched = asyncio.Event()
        async with background(self._save(attempt, guest, token, fetched)) as (saving,):
            await asyncio.wait([saving], timeout=GUEST_SECONDS)
            if not (saving.done() or fetched.is_set()):
                saving.cancel()
            try:
                yield
            except Exception:
                await self._end(attempt, saving)
                raise
            await self._end(attempt, saving)

    async def _save(self, attempt: Attempt, guest: GuestRecord, token: str, fetched: asyncio.Event) -> None:
        history = History(attempt, self._saves, self._settings.files)
        try:
            async with aclosing(await self._pool.attach(guest, token)) as attached:
                await attached.stop_commands()
                await load_secrets(attempt, self._store.secrets)
                await history.mask_secrets_in_base()
                saver = Saver(attempt, attached, history, self._settings)
                # A kept job had finished its work, so this save goes into its project like any job's last.
                await saver.save(
                    title_of(attempt.job), "ending" if attempt.job.ends_as else "stopped", fetched
                )
        finally:
            history.drop_workspace()

    async def _end(self, attempt: Attempt, saving: asyncio.Task[None]) -> None:
        await asyncio.wait([saving])
        # The save set them in a task of its own.
        use_masks(attempt, attempt.masks)
        lost = None
        if saving.cancelled():
            lost = f"The guest did not hand it over within {GUEST_SECONDS} s."
        elif isinstance(error := saving.exception(), GuestyardError):
            lost = why(error)
        elif error:
            log.error("last_save_crashed", exc_info=error)
            lost = "The worker's log has the cause."
        with suppress(LeaseLostError):
            await attempt.end_last_save(lost)
