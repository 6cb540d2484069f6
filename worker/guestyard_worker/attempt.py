"""One attempt at a job: load, attach, continue. A first start, a take-over and an answer all come here."""

import asyncio
from contextlib import aclosing

import structlog

from guestyard.blobs import Blobs
from guestyard.errors import GuestyardError, LeaseLostError, StoreUnavailableError
from guestyard.jobs import Outcome, Question, Reason, State
from guestyard.requests import RecordedCall
from guestyard.settings import Settings
from guestyard.store import Store
from guestyard.store.attempt import Attempt
from guestyard.tasks import RETRY_SECONDS
from guestyard_vmpool.pool import Lease, Pool
from guestyard_vmpool.provider import GuestLostError, InstanceDownError, ProviderError
from guestyard_worker.agent.briefing import Briefing
from guestyard_worker.agent.budget import Budget
from guestyard_worker.agent.conclusion import run_to_the_end
from guestyard_worker.agent.desktop import Desktop
from guestyard_worker.agent.inbox import Inbox
from guestyard_worker.agent.journal import Journal
from guestyard_worker.agent.loop import Driver
from guestyard_worker.agent.model_calls import ModelCalls
from guestyard_worker.agent.model_driver import ModelDriver
from guestyard_worker.agent.plan import risks_allowed
from guestyard_worker.agent.recorded_drivers import ReplayDriver, ScriptDriver
from guestyard_worker.agent.tool import Bench
from guestyard_worker.keeping.keeper import Keeper, RestoreError
from guestyard_worker.model.client import ModelClient, ModelClients, ModelError

log = structlog.get_logger()


class AttemptRunner:
    def __init__(
        self, settings: Settings, store: Store, pool: Pool, models: ModelClients, blobs: Blobs
    ) -> None:
        self._settings = settings
        self._store = store
        self._pool = pool
        self._models = models
        self._blobs = blobs

    async def run(self, attempt: Attempt) -> None:
        job = attempt.job
        structlog.contextvars.bind_contextvars(job=job.id, attempt=job.attempts, guest=attempt.guest.id)
        log.info("attempt_started", state=job.state)
        try:
            await self._run_and_report(attempt)
        except LeaseLostError:
            log.info("attempt_lost_job")
        except asyncio.CancelledError:
            log.info("attempt_dropped")
            raise

    async def _run_and_report(self, attempt: Attempt) -> None:
        try:
            ending = await self._continue(attempt)
        except LeaseLostError:
            raise
        except InstanceDownError as error:
            log.warning("instance_down", error=str(error))
            await attempt.instance_down(str(error))
        except GuestLostError as error:
            log.warning("guest_lost", error=str(error))
            await attempt.guest_lost(str(error))
        except Exception as error:
            log.exception("attempt_crashed")
            # A foreign error's text may hold anything, so only the log gets it.
            known = isinstance(error, GuestyardError)
            await attempt.crashed(str(error) if known else f"{type(error).__name__}. See the worker's log.")
        else:
            if isinstance(ending, Question):
                await attempt.ask(ending)
                log.info("question_asked")
            else:
                await attempt.finish(ending)
                log.info("attempt_finished", state=ending.state, reason=ending.reason)

    async def _continue(self, attempt: Attempt) -> Outcome | Question:
        job = attempt.job
        try:
            model = self._models.get(job.model) if job.kind == "task" else None
            journal, recorded = await self._load(attempt)
            lease = await self._pool.attach(attempt.guest, attempt.token, unused=job.state is State.STARTING)
        except ModelError as error:
            return Outcome.failed(Reason.MODEL_ERROR, str(error))
        except InstanceDownError:
            raise
        except ProviderError as error:
            return Outcome.failed(Reason.START_FAILED, str(error))
        try:
            async with Keeper(
                attempt, lease.runner, self._settings, self._store, self._blobs
            ).keeping() as keeper:
                return await self._work(journal, recorded, lease, keeper, model)
        except RestoreError as error:
            return Outcome.failed(Reason.START_FAILED, str(error))

    async def _work(
        self,
        journal: Journal,
        recorded: list[RecordedCall],
        lease: Lease,
        keeper: Keeper,
        model: ModelClient | None,
    ) -> Outcome | Question:
        job = journal.attempt.job
        # Makes the job `running`, and so starts its clock.
        await journal.add()
        briefing = Briefing(job, lease.image, model.settings if model else None)
        async with aclosing(Desktop(lease, self._blobs, journal)) as desktop:
            bench = self._bench(journal, briefing, lease, desktop, keeper)
            inbox = Inbox(bench, self._blobs)
            ending = await run_to_the_end(bench, await _driver(bench, briefing, inbox, recorded), inbox)
        # A fallback may have taken over from a model that could see.
        last = (
            Briefing(job, lease.image, bench.models.settings(bench.models.current())) if model else briefing
        )
        if isinstance(ending, Outcome) and (briefing.is_blind or last.is_blind):
            return ending.noting("Note: the agent could not see the screen, because its model is text-only.")
        return ending

    def _bench(
        self, journal: Journal, briefing: Briefing, lease: Lease, desktop: Desktop, keeper: Keeper
    ) -> Bench:
        limits, coordination = journal.attempt.job.limits, self._store.coordination
        return Bench(
            journal=journal,
            budget=Budget(journal, limits.seconds, limits.steps),
            tools=briefing.tools(self._settings.agent),
            risks=lambda: risks_allowed(journal),
            runner=lease.runner,
            desktop=desktop,
            keeper=keeper,
            models=ModelCalls(self._models, coordination, journal),
            coordination=coordination,
            settings=self._settings.agent,
        )

    async def _load(self, attempt: Attempt) -> tuple[Journal, list[RecordedCall]]:
        jobs, job = self._store.jobs, attempt.job
        while True:
            try:
                journal = Journal(attempt, await jobs.transcript(job.id))
                return journal, await jobs.recorded_calls(job.id) if job.kind == "replay" else []
            except StoreUnavailableError:
                await asyncio.sleep(RETRY_SECONDS)


async def _driver(bench: Bench, briefing: Briefing, inbox: Inbox, calls: list[RecordedCall]) -> Driver:
    job = briefing.job
    if job.kind != "task":
        return (
            ReplayDriver(bench.budget, calls)
            if job.script is None
            else ScriptDriver(bench.budget, job.script)
        )
    if not bench.journal.said("task"):
        await bench.journal.add(*briefing.opening(await inbox.images_among(job.files)))
    return ModelDriver(bench, inbox)
