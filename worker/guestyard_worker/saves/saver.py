"""Makes one save: fetches what has changed in the guest, stores it, and has it recorded."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from contextlib import aclosing
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal, TypeVar

import structlog
from prometheus_client import Counter
from tenacity import retry_if_exception, wait_exponential

from guestyard.blobs import BlobMissingError, BlobStoreError
from guestyard.common.retries import attempts
from guestyard.saves.draft import Draft
from guestyard.saves.git import GitError, GitMissingError, GitRefusedError
from guestyard.saves.records import is_project_store, new_name, store_of
from guestyard.saves.stores import NewSave
from guestyard.saves.workspace import Workspace
from guestyard.settings import Settings
from guestyard.store.attempt import Attempt
from guestyard.types.errors import GuestyardError, LeaseLostError, StoreUnavailableError
from guestyard.types.spec import Save
from guestyard_vmpool.guest import Guest
from guestyard_vmpool.link.transfer import Packing, TransferCutError
from guestyard_vmpool.providers.interface import ChannelError, GuestLostError
from guestyard_worker.saves.changes import RefusedError, most_archive_bytes, too_large
from guestyard_worker.saves.history import DIVERGED, History
from guestyard_worker.saves.left_out import REPOSITORY_APART, LeftOut, note_on
from guestyard_worker.saves.merging import Merge

log = structlog.get_logger()

FIRST_PAUSE_SECONDS, LONGEST_PAUSE_SECONDS = 0.25, 5
# For a fault that holds up a job which could go on without this save.
SHORT_PATIENCE_SECONDS = 30
# A blob goes missing when its project is converted or trimmed just as we read it.
_PASSING = (
    BlobStoreError,
    BlobMissingError,
    ChannelError,
    TransferCutError,
    StoreUnavailableError,
    OSError,
    GitError,
)
_FAILURES = Counter("guestyard_failed_saves", "Times that a job's files could not be saved.")

T = TypeVar("T")
# By the timer; otherwise while the job goes on; as it ends by itself; or after it was stopped from outside.
# A job that starts from a clone first saves that, and then its uploads.
Occasion = Literal["timer", "meanwhile", "ending", "stopped", "cloned", "uploads"]
_AT_THE_START = ("cloned", "uploads")


@dataclass(frozen=True)
class Result:
    # Whether all of the job's work is where it belongs, and a line on how it went.
    is_whole: bool
    line: str


def why(error: Exception) -> str:
    if isinstance(error, TimeoutError):
        return "It took longer than files.save_seconds."
    if isinstance(error, GuestLostError):
        return f"The guest was lost: {error}"
    if isinstance(error, StoreUnavailableError):
        return "Redis was not available."
    return f"The worker's disk failed: {error.strerror}." if isinstance(error, OSError) else str(error)


def baseline_name(saved: Save | None) -> str:
    """What the guest calls its record of this save's files."""
    return saved.id.rpartition("/")[2].partition("_")[0] if saved else "start"


@dataclass
class _Incoming:
    name: str = field(default_factory=new_name)
    workspace: Workspace | None = None
    tries: int = 0

    def next_save_name(self) -> str:
        """Each try has its own, because a write or a removal that timed out can land after the next try."""
        self.tries += 1
        return self.name if self.tries == 1 else f"{self.name}_{self.tries}"

    @property
    def archive(self) -> Path | None:
        return self.workspace.folder / "archive" if self.workspace else None

    def close(self) -> None:
        if self.workspace:
            self.workspace.close()
        self.workspace = None


def _may_pass(error: BaseException) -> bool:
    return isinstance(error, _PASSING) and not isinstance(error, GitMissingError | GitRefusedError)


class Saver:
    def __init__(self, attempt: Attempt, guest: Guest, history: History, settings: Settings) -> None:
        self._attempt, self._guest, self._history = attempt, guest, history
        self._settings, self._limits = settings, settings.files

    async def save(self, message: str, occasion: Occasion, fetched: asyncio.Event | None = None) -> Result:
        """A failure is recorded in the job's note. `fetched` is set once the guest is no longer needed."""
        if self._history.awaits_clone and occasion not in _AT_THE_START:
            # Half a clone is nobody's work, and must not replace a project's files.
            return Result(True, "There is nothing to save yet.")
        seconds = self._limits.save_seconds
        until = time.monotonic() + (seconds if occasion == "ending" else min(seconds, SHORT_PATIENCE_SECONDS))
        incoming = _Incoming()
        try:
            async with asyncio.timeout(seconds + LONGEST_PAUSE_SECONDS * (occasion == "ending")):
                await self.patiently(lambda: self._fetch(incoming, occasion), until)
                if fetched:
                    fetched.set()
                return await self._finish(incoming, message, occasion, until)
        except LeaseLostError:
            raise
        except (GuestyardError, OSError) as error:
            if occasion in _AT_THE_START:
                raise
            return await self.record_failure(why(error), message)
        finally:
            incoming.close()
            await self._history.tidy()

    async def record_failure(self, cause: str, message: str) -> Result:
        log.warning("save_failed", error=cause)
        _FAILURES.inc()
        saved = self._history.saved
        note = (
            f"The files could not be saved. {cause}{' Those of an earlier save are kept.' if saved else ''}"
        )
        await self._history.record(saved, note, message)
        return Result(False, note)

    async def patiently(self, work: Callable[[], Awaitable[T]], until: float) -> T:
        backoff = wait_exponential(FIRST_PAUSE_SECONDS, LONGEST_PAUSE_SECONDS)
        async for attempt in attempts(
            retry_if_exception(_may_pass),
            wait=lambda state: min(backoff(state), until - time.monotonic()),
            stop=lambda _: time.monotonic() >= until,
        ):
            await self._attempt.moving_files(self._limits.save_seconds + LONGEST_PAUSE_SECONDS)
            with attempt:
                try:
                    result = await work()
                except BaseException:
                    # It may be half changed, or still be in the hands of a thread.
                    self._history.drop_workspace()
                    raise
        return result

    async def _fetch(self, incoming: _Incoming, occasion: Occasion) -> None:
        """If nothing has changed, that takes one request and touches no disk."""
        history, limits = self._history, self._limits
        incoming.close()
        incoming.name = new_name()
        packing = Packing(
            name=incoming.name,
            since=baseline_name(history.saved),
            has_files=history.saved is not None,
            # What the note names may be gone by now. Uploads enter the project with the job's first save.
            in_any_case=history.note is not None
            or (bool(history.job.files) and history.saved == history.base),
            most_files=limits.job_files,
            most_bytes=limits.job_mb << 20,
            is_source=occasion == "cloned",
        )
        async with aclosing(self._guest.fetch_archive(packing)) as pieces:
            async for piece in pieces:
                incoming.workspace = incoming.workspace or Workspace(self._settings)
                with (incoming.workspace.folder / "archive").open("ab") as file:
                    if file.tell() + file.write(piece) > most_archive_bytes(limits):
                        raise too_large(limits)

    async def _finish(self, incoming: _Incoming, message: str, occasion: Occasion, until: float) -> Result:
        history, note, is_whole = self._history, None, True
        before = saved = history.saved
        if archive := incoming.archive:
            saved, note, is_whole = await self.patiently(
                lambda: self._store(archive, incoming.next_save_name(), message, occasion), until
            )
        await history.record(saved, note, message)
        if saved != before and occasion != "stopped" and not await self.patiently(history.move_head, until):
            await history.record(saved, note := " ".join(filter(None, [note, DIVERGED])))
        count = saved.files if saved else 0
        return Result(is_whole, f"Saved {count} file{'s' * (count != 1)}. {note or ''}".strip())

    async def _store(
        self, archive: Path, name: str, message: str, occasion: Occasion
    ) -> tuple[Save | None, str | None, bool]:
        history, left_out = self._history, list[LeftOut]()
        await history.open()
        last = await history.snapshot(history.saved)
        parent = await (history.project_head() if occasion == "cloned" else history.parent_for_next(last))
        place = history.own_place if occasion in ("stopped", "uploads") else await history.place_after(parent)
        plan = replace(history.plan(place, parent, name), is_interim=occasion == "timer")

        def fill(draft: Draft) -> NewSave | None:
            found = Merge(draft, last, self._limits).run(archive)
            # Before a note shortens them.
            left_out[:] = [replace(each, path=plan.masks.hide(each.path)) for each in found]
            if occasion == "cloned" and (lost := note_on([each for each in left_out if each.is_work])):
                raise RefusedError(lost)
            if parent is last and draft.is_same_as(last):
                return None
            save = draft.seal(f"{message}\n\nJob: {history.job.id}\n")
            save.manifest.is_uploads = occasion == "uploads"
            # A job's last save is always taken, so this limit loses no work.
            if (
                occasion in ("timer", "meanwhile")
                and plan.borrows
                and save.manifest.history_bytes > self._limits.history_mb << 20
            ):
                raise RefusedError(
                    f"This job's saves take over {self._limits.history_mb} MiB (files.history_mb), "
                    "so the next one is made when it ends."
                )
            return save

        newest = await history.make(plan, last, fill) or (last.manifest if last else None)
        own = newest if newest and newest.job == history.job.id else None
        stays_out = own is not None and not is_project_store(store_of(own.id))
        notes = [own.source_note if own else None, note_on(left_out), place.obstacle if stays_out else None]
        if own and own.repository == "apart":
            notes.append(REPOSITORY_APART)
        notes.append(newest.withheld_note if newest else None)
        is_whole = not (any(each.is_work for each in left_out) or (stays_out and place.is_full))
        return newest.summary if newest else None, " ".join(filter(None, notes)) or None, is_whole
