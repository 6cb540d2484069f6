"""One attempt at a job: load, attach, continue. A first start, a take-over and an answer all come here."""

import asyncio
from contextlib import aclosing

import structlog

from guestyard.common.tasks import until_redis_answers
from guestyard.saves.service import Saves
from guestyard.settings import Settings
from guestyard.store import Store
from guestyard.store.attempt import Attempt
from guestyard.types.errors import GuestyardError, LeaseLostError, StoreUnavailableError
from guestyard.types.jobs import Outcome, Question, Reason, State
from guestyard_vmpool.pool.pool import Pool
from guestyard_vmpool.providers.interface import GuestLostError, InstanceDownError, ProviderError
from guestyard_worker.kinds.kind import Services, Work
from guestyard_worker.kinds.registry import KINDS
from guestyard_worker.model.client import ModelClients
from guestyard_worker.saves.project_folder import ProjectFolder, RestoreError
from guestyard_worker.saves.secrets import load_secrets
from guestyard_worker.steps.journal import Journal
from guestyard_worker.steps.network import recording_hosts
from guestyard_worker.steps.screenshots import Screenshots

log = structlog.get_logger()


class AttemptRunner:
    def __init__(
        self, settings: Settings, store: Store, pool: Pool, models: ModelClients, saves: Saves
    ) -> None:
        self._settings = settings
        self._pool = pool
        self._services = Services(settings.agent, store, saves.stores.blobs, models)
        self._saves = saves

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
            # A foreign error's text may hold anything, and Redis's its address, so only the log gets them.
            known = isinstance(error, GuestyardError) and not isinstance(error, StoreUnavailableError)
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
        journal = Journal(
            attempt, await until_redis_answers(lambda: self._services.store.jobs.transcript(job.id))
        )
        secrets = await load_secrets(attempt, self._services.store.secrets)
        try:
            guest = await self._pool.attach(attempt.guest, attempt.token, unused=job.state is State.STARTING)
            await self._pool.open_network(guest, attempt.spec.network)
        except InstanceDownError:
            raise
        except ProviderError as error:
            return Outcome.failed(Reason.START_FAILED, str(error))
        guest.add_variables(attempt.spec.env)
        guest.secrets = secrets
        guest.masks = attempt.masks
        folder = ProjectFolder(attempt, guest, self._settings, self._saves)
        work = Work(journal, guest, Screenshots(guest, self._services.blobs, journal), folder, self._services)
        try:
            return await folder.around(lambda: _drive(work))
        except RestoreError as error:
            return Outcome.failed(Reason.START_FAILED, str(error))
        finally:
            await guest.aclose()


async def _drive(work: Work) -> Outcome | Question:
    # Makes the job `running`, and so starts its clock.
    await work.journal.add()
    async with aclosing(work.guest.screen), recording_hosts(work.journal.attempt, work.guest):
        return await work.setup().run() or await KINDS[work.spec.kind](work)
