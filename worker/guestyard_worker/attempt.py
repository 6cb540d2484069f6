"""One attempt at a job: load, attach, continue. A first start, a take-over and an answer all come here."""

import asyncio
import time

import structlog

from guestyard.errors import GuestyardError, LeaseLostError, StoreUnavailableError
from guestyard.jobs import Outcome, Question, Reason
from guestyard.settings import Settings
from guestyard.store import Store
from guestyard.store.attempt import Attempt
from guestyard.tasks import RETRY_SECONDS
from guestyard_vmpool.pool import Pool
from guestyard_vmpool.provider import GuestLostError, InstanceDownError, ProviderError
from guestyard_worker.agent.journal import Journal
from guestyard_worker.agent.loop import Driver, run_loop
from guestyard_worker.agent.model_driver import ModelDriver
from guestyard_worker.agent.recorded_drivers import ReplayDriver, ScriptDriver
from guestyard_worker.agent.toolbox import Toolbox
from guestyard_worker.model.client import ModelClients, ModelError

log = structlog.get_logger()


class AttemptRunner:
    def __init__(self, settings: Settings, store: Store, pool: Pool, models: ModelClients) -> None:
        self._settings = settings
        self._store = store
        self._pool = pool
        self._models = models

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
        except (GuestLostError, InstanceDownError) as error:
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
        try:
            journal, driver = await self._load(attempt)
            lease = await self._pool.attach(attempt.guest, attempt.token)
        except ModelError as error:
            return Outcome.failed(Reason.MODEL_ERROR, str(error))
        except InstanceDownError:
            raise
        except ProviderError as error:
            return Outcome.failed(Reason.START_FAILED, str(error))
        job = attempt.job
        deadline = time.monotonic() + job.limits.seconds - job.seconds
        toolbox = Toolbox(journal, lease.runner, driver.tools, deadline, self._settings.agent.command_seconds)
        return await run_loop(journal, driver, toolbox, deadline)

    async def _load(self, attempt: Attempt) -> tuple[Journal, Driver]:
        while True:
            try:
                journal = Journal(attempt, await self._store.jobs.transcript(attempt.job.id))
                return journal, await self._driver(journal)
            except StoreUnavailableError:
                await asyncio.sleep(RETRY_SECONDS)

    async def _driver(self, journal: Journal) -> Driver:
        job = journal.attempt.job
        if job.script is not None:
            return ScriptDriver(journal, job.script)
        if job.kind == "replay":
            return ReplayDriver(journal, await self._store.jobs.recorded_calls(job.id))
        return ModelDriver(journal, self._models.get(job.model))
