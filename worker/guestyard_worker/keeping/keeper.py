"""Gives a guest its job's files, and saves them: on request, on a timer, and when the attempt ends."""

import asyncio
import secrets
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import aclosing, asynccontextmanager, suppress
from pathlib import Path
from typing import TypeVar

import structlog
from prometheus_client import Counter

from guestyard.blobs import BlobMissingError, Blobs, BlobStoreError
from guestyard.errors import GuestyardError, LeaseLostError, StoreUnavailableError
from guestyard.jobs import State
from guestyard.projects import Projects
from guestyard.settings import Settings
from guestyard.store import Store
from guestyard.store.attempt import Attempt
from guestyard.tasks import background, cancel_all
from guestyard.text import one_line
from guestyard_vmpool.provider import ChannelError, GuestLostError
from guestyard_vmpool.runner_client import RunnerClient
from guestyard_vmpool.transfer import Packing, TransferCutError, fetch_archive
from guestyard_worker.gitea.catching_up import catch_up
from guestyard_worker.keeping.changes import Changes, most_archive_bytes, too_large
from guestyard_worker.keeping.history import Draft, History
from guestyard_worker.keeping.inputs import Parcel
from guestyard_worker.keeping.workspace import in_thread

log = structlog.get_logger()

RETRY_PAUSES = (0.5, 1, 2, 4, 8, 15)
# A project's bundle goes missing when its owner saves a newer one just as we read it.
_PASSING = (BlobStoreError, BlobMissingError, ChannelError, TransferCutError, StoreUnavailableError)
_FAILURES = Counter("guestyard_failed_saves", "Times that a job's files could not be saved.")

T = TypeVar("T")


class RestoreError(GuestyardError):
    """The job cannot start, because its files cannot be put in its guest."""


def _why(error: Exception) -> str:
    if isinstance(error, TimeoutError):
        return "It took longer than files.save_seconds."
    if isinstance(error, GuestLostError):
        return f"The guest was lost: {error}"
    if isinstance(error, StoreUnavailableError):
        return "Redis was not available."
    return f"The worker's disk failed: {error.strerror}." if isinstance(error, OSError) else str(error)


class Keeper:
    def __init__(
        self, attempt: Attempt, runner: RunnerClient, settings: Settings, store: Store, blobs: Blobs
    ) -> None:
        self._attempt = attempt
        self._runner = runner
        self._settings = settings
        self._limits = settings.files
        self._blobs = blobs
        self._history = History(attempt, settings, blobs, Projects(store.backend, blobs))
        self._one_at_a_time = asyncio.Lock()
        self._saving: set[asyncio.Task[tuple[bool, str]]] = set()

    @asynccontextmanager
    async def keeping(self) -> AsyncIterator["Keeper"]:
        """Enter before the attempt's first write. A cancelled block saves nothing, to end at once."""
        job = self._attempt.job
        title = one_line(job.task or f"Run a {job.kind}", 72)
        try:
            # Nothing has run in the guest of a job that is still starting.
            if job.state is State.STARTING:
                await self._restore()
            async with background(self._save_on_a_timer()):
                try:
                    yield self
                except (LeaseLostError, GuestLostError):
                    raise
                except Exception:
                    await self.save(title)
                    raise
                await self.save(title)
        finally:
            await cancel_all(self._saving)
            self._history.drop()

    async def save(self, message: str) -> tuple[bool, str]:
        """Whether it worked, and a line on how it went. A failure is recorded, and ends nothing."""
        saving = asyncio.create_task(self._save(message))
        self._saving.add(saving)
        saving.add_done_callback(self._saving.discard)
        # A tool call can be cut off while the attempt goes on, and half a save would mislead the next.
        return await asyncio.shield(saving)

    async def _save(self, message: str) -> tuple[bool, str]:
        history = self._history
        async with self._one_at_a_time:
            try:
                draft = await self._patiently(lambda: self._draft(message))
            except LeaseLostError:
                raise
            except (GuestyardError, OSError) as error:
                return False, await self._record_failure(_why(error), message)
            await history.record(draft, message)
        count = draft.saved.files if draft.saved else 0
        return True, f"Saved {count} file{'s' * (count != 1)}. {draft.note or ''}".strip()

    async def _record_failure(self, why: str, message: str) -> str:
        log.warning("save_failed", error=why)
        _FAILURES.inc()
        saved = self._history.saved
        note = f"The files could not be saved. {why}{' Those of an earlier save are kept.' if saved else ''}"
        await self._history.record(Draft(saved, note), message)
        return note

    @property
    def _baseline(self) -> str:
        return self._history.saved.id if self._history.saved else "start"

    async def _save_on_a_timer(self) -> None:
        with suppress(LeaseLostError):
            while True:
                await asyncio.sleep(self._limits.autosave_seconds)
                # A save holds the job's deadline off, which only its last one may do.
                if self._attempt.seconds_left() > 0:
                    await self.save("Save the work in progress")

    async def _restore(self) -> None:
        job = self._attempt.job
        try:
            if (job.project or job.starts_from) and not self._history.saved:
                await self._history.record(await self._patiently(self._draft_of_project))
            if not (self._history.saved or job.files):
                return
            held = await self._patiently(self._send_files)
        except (LeaseLostError, GuestLostError):
            raise
        except (GuestyardError, OSError) as error:
            raise RestoreError(f"The job's files could not be put in its guest. {_why(error)}") from None
        if held != self._baseline:
            raise GuestLostError("the copying of the job's files into it was cut off.")

    async def _draft_of_project(self) -> Draft:
        """The job's first save is its project as it stands, so all its attempts start from the same."""
        if not (repository := await self._history.open_project()):
            return Draft(None)
        await catch_up(self._settings, self._attempt.job, repository)
        return await self._history.draft(secrets.token_hex(8))

    async def _send_files(self) -> str:
        history, seconds = self._history, self._limits.save_seconds

        async def on_progress(moved: int, size: int) -> None:
            share = f" ({moved * 10 // size * 10}%)" if moved < size else ""
            await self._attempt.moving_files(seconds, f"Copying files into the guest{share}")

        project = await history.repository() if history.saved else None
        parcel = Parcel(self._blobs, self._attempt.job.files, project, self._baseline, history.folder)
        return await parcel.send(self._runner, on_progress)

    async def _draft(self, message: str) -> Draft:
        history, save_id = self._history, secrets.token_hex(8)
        async with asyncio.timeout(self._limits.save_seconds):
            if not (archive := await self._fetch(save_id)):
                return Draft(history.saved)
            changes, repository = Changes(archive, self._limits), await history.repository()
            await in_thread(repository.apply, changes, f"{message}\n\nJob: {self._attempt.job.id}\n")
            archive.unlink()
            return await history.draft(save_id, changes.note())

    async def _fetch(self, save_id: str) -> Path | None:
        """None if nothing has changed, which takes one request and touches no disk."""
        history, limits = self._history, self._limits
        packing = Packing(
            name=save_id,
            since=self._baseline,
            has_files=history.saved is not None,
            # What the note names may be gone by now.
            in_any_case=history.note is not None,
            most_files=limits.job_files,
            most_bytes=limits.job_mb << 20,
        )
        archive = None
        async with aclosing(fetch_archive(self._runner, packing)) as pieces:
            async for piece in pieces:
                archive = history.folder / "incoming"
                with archive.open("ab") as file:
                    if file.tell() + file.write(piece) > most_archive_bytes(limits):
                        raise too_large(limits)
        return archive

    async def _patiently(self, work: Callable[[], Awaitable[T]]) -> T:
        seconds, pauses = self._limits.save_seconds, iter(RETRY_PAUSES)
        deadline = time.monotonic() + seconds
        while True:
            await self._attempt.moving_files(seconds)
            try:
                return await work()
            except Exception as error:
                # It may be half changed, or still be in the hands of a thread.
                self._history.drop()
                pause = next(pauses, None)
                if not (isinstance(error, _PASSING) and pause and time.monotonic() + pause < deadline):
                    raise
            await asyncio.sleep(pause)
