"""One attempt: load, attach, continue. A first start, a take-over, an answer and a visit all come here."""

import asyncio

import structlog

from guestyard.common.tasks import until_redis_answers
from guestyard.saves.service import Saves
from guestyard.settings import Settings
from guestyard.store import Store
from guestyard.store.attempt import Attempt
from guestyard.store.lines import LineSlots
from guestyard.types.errors import GuestyardError, LeaseLostError, StoreUnavailableError
from guestyard.types.jobs import Outcome, Reason, State
from guestyard_vmpool.pool.pool import Pool
from guestyard_vmpool.providers.interface import GuestLostError, InstanceDownError, ProviderError
from guestyard_worker.engine.phases import LastWord, finishing, go_through_phases
from guestyard_worker.kinds.kind import Services, Work
from guestyard_worker.model.client import ModelClients
from guestyard_worker.saves.project_folder import ProjectFolder
from guestyard_worker.saves.secrets import load_secrets
from guestyard_worker.steps.journal import Journal
from guestyard_worker.steps.presence import Presence
from guestyard_worker.steps.screenshots import Screenshots

log = structlog.get_logger()


class AttemptRunner:
    def __init__(
        self, settings: Settings, store: Store, pool: Pool, models: ModelClients, saves: Saves
    ) -> None:
        self._settings = settings
        self._pool = pool
        connections = LineSlots(settings.connections)
        self._services = Services(
            settings.agent, store, saves.stores.blobs, models, settings.files, connections
        )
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
            last_word = await self._continue(attempt)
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
            await last_word()

    async def _continue(self, attempt: Attempt) -> LastWord:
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
            if job.state is State.WAITING:
                # Only its visitors needed the guest.
                raise
            return finishing(attempt, Outcome.failed(Reason.START_FAILED, str(error)))
        guest.add_variables(attempt.spec.env)
        guest.secrets = secrets
        guest.masks = attempt.masks
        folder = ProjectFolder(attempt, guest, self._settings, self._saves)
        screenshots = Screenshots(guest, self._services.blobs, journal)
        try:
            return await go_through_phases(
                Work(journal, guest, screenshots, folder, self._services, Presence(journal))
            )
        finally:
            await guest.aclose()
