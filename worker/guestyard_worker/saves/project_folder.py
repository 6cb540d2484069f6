"""Gives a guest its job's files, and saves them: on request, on a timer, and when the attempt ends."""

import asyncio
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from functools import partial

from guestyard.common.tasks import background, cancel_all
from guestyard.saves.service import Saves
from guestyard.settings import Settings
from guestyard.store.attempt import Attempt
from guestyard.types.errors import GuestyardError, LeaseLostError
from guestyard.types.jobs import Job, Outcome, Question, Reason, State
from guestyard.types.text import one_line
from guestyard_vmpool.guest import Guest
from guestyard_vmpool.providers.interface import GuestLostError
from guestyard_worker.saves.history import History
from guestyard_worker.saves.inputs import place_inputs, place_nothing, place_save
from guestyard_worker.saves.saver import Occasion, Result, Saver, baseline_name, why
from guestyard_worker.saves.starting import Start

# Long enough for a blob store's restart. Nothing is lost if a job cannot start.
START_PATIENCE_SECONDS = 30
_NOT_PLACED = "The job's files could not be put in its guest."


class RestoreError(GuestyardError):
    """The job cannot start, because its files cannot be put in its guest."""


@contextmanager
def _failing_as(what: str) -> Iterator[None]:
    try:
        yield
    except (LeaseLostError, GuestLostError):
        raise
    except (GuestyardError, OSError) as error:
        raise RestoreError(f"{what} {why(error)}") from None


def title_of(job: Job) -> str:
    return one_line(job.task or ("Run a manual job" if job.manual else f"Run a {job.kind}"), 72)


class ProjectFolder:
    def __init__(self, attempt: Attempt, guest: Guest, settings: Settings, saves: Saves) -> None:
        self._attempt = attempt
        self._guest = guest
        self._settings = settings
        self._limits = settings.files
        self._history = History(attempt, saves, settings.files)
        self._saver = Saver(attempt, guest, self._history, settings)
        self._one_at_a_time = asyncio.Lock()
        self._saving: set[asyncio.Task[Result]] = set()

    @property
    def awaits_clone(self) -> bool:
        return self._history.awaits_clone

    async def start_from_clone(self) -> None:
        """Makes the guest's fresh clone the job's first save, and adds the uploads. Safe to repeat."""
        history, uploads = self._history, self._attempt.job.files
        with _failing_as("The clone could not be saved."):
            if history.saved is None:
                await self.save("Start from the job's source", "cloned")
            if history.saved is None:
                raise RestoreError("The guest has handed back no repository.")
            await self._patiently(partial(Start(history, self._settings).note_clone, history.saved))
            await self._patiently(history.move_head)
        if uploads:
            with _failing_as(_NOT_PLACED):
                await self._patiently(
                    partial(place_inputs, self._guest, history.saves.stores.blobs, uploads, "start")
                )
                await self.save("Add the job's uploads", "uploads")
        history.base = history.saved
        await history.record(history.saved, history.note)
        await self._mask_secrets()

    async def around(self, work: Callable[[], Awaitable[Outcome | Question]]) -> Outcome | Question:
        """`work` makes the attempt's first write. If it is cancelled nothing is saved, to end at once."""
        title = title_of(self._attempt.job)
        async with self._open():
            async with background(self._save_on_a_timer()):
                try:
                    ending = await work()
                except (LeaseLostError, GuestLostError):
                    raise
                except Exception:
                    await self.save(title)
                    raise
            if isinstance(ending, Question):
                await self.save(title)
                return ending
            return self._judged(ending, await self.save(title, "ending"))

    @asynccontextmanager
    async def saving(self) -> AsyncIterator[None]:
        """For a job that has done its work, or waits. In the block it saves on the timer and on request."""
        async with self._open():
            async with background(self._save_on_a_timer()):
                yield
            # The attempt may go on, and half a save would mislead its next.
            await asyncio.gather(*self._saving)

    @asynccontextmanager
    async def _open(self) -> AsyncIterator[None]:
        try:
            # Nothing has run in the guest of a job that is still starting.
            if self._attempt.job.state is State.STARTING:
                await self._restore()
            await self._mask_secrets()
            yield
        finally:
            await cancel_all(self._saving)
            self._history.drop_workspace()

    async def save(self, message: str, occasion: Occasion = "meanwhile") -> Result:
        async def in_turn() -> Result:
            async with self._one_at_a_time:
                return await self._saver.save(message, occasion)

        saving = asyncio.create_task(in_turn())
        self._saving.add(saving)
        saving.add_done_callback(self._saving.discard)
        # A tool call can be cut off while the attempt goes on, and half a save would mislead the next.
        return await asyncio.shield(saving)

    def _judged(self, outcome: Outcome, result: Result) -> Outcome:
        self._attempt.has_made_last_save = True
        if result.is_whole or outcome.state is not State.DONE:
            return outcome
        failed = outcome.model_copy(update={"state": State.FAILED, "reason": Reason.SAVE_FAILED})
        return failed.noting(f"Not all of this work was saved. {self._history.note}")

    async def _save_on_a_timer(self) -> None:
        with suppress(LeaseLostError):
            while True:
                await asyncio.sleep(self._limits.autosave_seconds)
                # A save holds the job's deadline off, which only its last one may do.
                if self._attempt.seconds_left() > 0 or self._attempt.job.state is State.WAITING:
                    await self.save("Save the work in progress", "timer")

    async def _restore(self) -> None:
        job, history = self._attempt.job, self._history
        if not (job.project or job.starts_from or job.source or job.inherits or job.files):
            return
        with _failing_as(_NOT_PLACED):
            for step in (history.open, Start(history, self._settings).run, self._send_files):
                await self._patiently(step)

    async def _mask_secrets(self) -> None:
        if self._history.base and self._history.base.holds_secrets:
            await self._patiently(self._history.mask_secrets_in_base)
        self._guest.masks = self._attempt.masks

    async def _patiently(self, step: Callable[[], Awaitable[object]]) -> None:
        patience = min(START_PATIENCE_SECONDS, self._limits.save_seconds)
        await self._saver.patiently(step, time.monotonic() + patience)

    async def _send_files(self) -> None:
        history, uploads = self._history, self._attempt.job.files

        async def on_progress(share: float) -> None:
            shown = f" ({int(share * 10) * 10}%)" if share < 1 else ""
            await self._attempt.moving_files(
                self._limits.save_seconds, f"Copying files into the guest{shown}"
            )

        if history.awaits_clone:
            await place_nothing(self._guest, baseline_name(None))
            return
        save = await history.snapshot(history.saved)
        are_in_it = save is not None and save.manifest.is_uploads and save.manifest.job == history.job.id
        if save:
            baseline, names = baseline_name(history.saved), {file.name for file in uploads if are_in_it}
            held = await place_save(self._guest, history.saves.reader, save, names, baseline, on_progress)
            if held != baseline:
                raise GuestLostError("the copying of the job's files into it was cut off.")
        if not are_in_it:
            await place_inputs(self._guest, history.saves.stores.blobs, uploads, "start", on_progress)
