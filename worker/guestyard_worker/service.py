"""A worker process: its loops, and its start and drain."""

import asyncio
import os
import secrets
import socket
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from functools import partial
from typing import Literal

import structlog

from guestyard.blobs import Blobs, BlobStoreError
from guestyard.common.tasks import background, cancel_all, repeat
from guestyard.saves.expiry import remove_expired, remove_orphans
from guestyard.saves.service import Saves
from guestyard.saves.workspace import in_thread, remove_abandoned
from guestyard.settings import Settings
from guestyard.store import Store
from guestyard.store.attempt import Attempt
from guestyard.store.follow_ups import TRY_SECONDS, Kind
from guestyard.types.errors import StoreUnavailableError
from guestyard_vmpool.pool.pool import Pool
from guestyard_vmpool.pool.survey import Survey
from guestyard_vmpool.pool.upkeep import Upkeep
from guestyard_worker.engine.arq_worker import FollowUpWorker, StreamWorker
from guestyard_worker.engine.attempt import AttemptRunner
from guestyard_worker.engine.health import serve_health
from guestyard_worker.follow_ups.publishing.publisher import Publisher
from guestyard_worker.follow_ups.publishing.removal import remove_repositories
from guestyard_worker.follow_ups.tries import Handler, Tries
from guestyard_worker.follow_ups.webhooks import Webhooks
from guestyard_worker.model.client import ModelClients
from guestyard_worker.saves.last_save import LastSaves

log = structlog.get_logger()

RENEWALS_PER_LEASE = 4
BACKSTOP_MARGIN_SECONDS = 600
ORPHAN_SWEEP_SECONDS = 3600
FOLLOW_UPS_PER_LANE = 8


class WorkerService:
    def __init__(self, settings: Settings, store: Store, *, tethered: bool = False) -> None:
        self.name = f"{socket.gethostname()}-{os.getpid()}-{secrets.token_hex(3)}"
        self._settings = settings
        self._store = store
        self._intake = store.intake(self.name)
        self._pool = Pool(settings, store, tethered=tethered)
        self._models = ModelClients(settings.models, settings.worker.max_jobs)
        self._blobs = Blobs(settings)
        self._saves = Saves(settings, store.backend, self._blobs)
        last_saves = LastSaves(settings, store, self._pool, self._saves)
        self._upkeep = Upkeep(
            self._pool, store.guests, settings.limits.start_seconds, last_saves.before_destroying
        )
        self._runner = AttemptRunner(settings, store, self._pool, self._models, self._saves)
        self._attempts: dict[str, Attempt] = {}
        limits = settings.limits
        self._arq = StreamWorker(
            store.backend,
            self._intake,
            self._run_attempt,
            max_jobs=settings.worker.max_jobs,
            backstop_seconds=limits.start_seconds
            + limits.job_seconds
            + 2 * settings.files.save_seconds
            + BACKSTOP_MARGIN_SECONDS,
        )
        self._webhooks = Webhooks(settings, store)
        publisher = Publisher(settings, store.follow_ups, self._saves)
        handlers: dict[Kind, Handler] = {
            "webhook": self._webhooks.send,
            "release": publisher.publish,
            "removal": partial(remove_repositories, settings, self._saves.projects),
        }
        self._follow_ups = FollowUpWorker(
            store.backend,
            Tries(store.follow_ups, handlers).run,
            per_lane=FOLLOW_UPS_PER_LANE,
            poll_seconds=min(settings.worker.lease_seconds / RENEWALS_PER_LEASE, 1),
            backstop_seconds=TRY_SECONDS + BACKSTOP_MARGIN_SECONDS,
        )

    @asynccontextmanager
    async def running(
        self, *, forget_host: bool = False, destroy: Literal["spare", "all"] | None = None
    ) -> AsyncIterator[None]:
        """Work for as long as the block lasts, then hand every job over.

        The only worker of a private deployment can `destroy` guests as it stops, since nobody else will.
        """
        for provider in self._pool.providers.values():
            await provider.check()
        async with AsyncExitStack() as stack:
            loops: list[asyncio.Task[object]] = []
            worker = self._settings.worker
            await stack.enter_async_context(
                serve_health(worker, self._store, lambda: not any(t.done() for t in loops))
            )
            await self._store.configure(self._pool.host(), forget_host)
            stack.push_async_callback(self._models.close)
            stack.push_async_callback(self._webhooks.close)
            stack.push_async_callback(self._pool.close)
            if destroy:
                stack.push_async_callback(self._pool.destroy_guests, spare_only=destroy == "spare")

            beat = worker.lease_seconds / RENEWALS_PER_LEASE
            surveys = [Survey(name, each, self._store.guests) for name, each in self._pool.providers.items()]
            await self._renew()
            loops += await stack.enter_async_context(
                background(
                    self._store.keep_sweeping(),
                    self._upkeep.run(),
                    self._follow_ups.main(),
                    repeat("blobs", self._tend_blobs, beat),
                    repeat("orphans", self._remove_orphans, ORPHAN_SWEEP_SECONDS),
                    repeat(
                        "nudges", partial(self._intake.listen, self._arq.abort, self._wake, self._attempts), 0
                    ),
                    *(survey.run(beat) for survey in surveys),
                )
            )
            taking = [
                asyncio.create_task(self._arq.main()),
                asyncio.create_task(repeat("renew", self._renew, beat)),
            ]
            loops += taking
            log.info("worker_started", worker=self.name)
            try:
                yield
            finally:
                await cancel_all(taking)
                await self._leave()

    async def _run_attempt(self, attempt: Attempt) -> None:
        self._attempts[attempt.token] = attempt
        try:
            await self._runner.run(attempt)
        finally:
            del self._attempts[attempt.token]

    def _wake(self) -> None:
        self._upkeep.wake.set()
        self._follow_ups.wake.set()

    async def _renew(self) -> None:
        for token in await self._intake.renew(self._attempts.values(), self._settings.worker.max_jobs):
            self._arq.abort(token)

    async def _tend_blobs(self) -> None:
        # It has been logged, and the next round is soon enough.
        with suppress(BlobStoreError):
            await self._saves.projects.advance_leftovers()
            await remove_expired(self._blobs, self._store)

    async def _remove_orphans(self) -> None:
        await in_thread(remove_abandoned, self._settings)
        with suppress(BlobStoreError):
            await remove_orphans(self._blobs, self._store, self._settings)

    async def _leave(self) -> None:
        try:
            await self._intake.leave()
        except StoreUnavailableError as error:
            log.warning("hand_over_left_to_the_lease", error=str(error))
        log.info("worker_stopped", worker=self.name)
