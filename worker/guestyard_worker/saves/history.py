"""A job's line of saves: where each goes, and how Redis and the job's project come to know of it."""

import asyncio
import time
from collections.abc import Callable
from contextlib import closing, suppress
from dataclasses import dataclass

from guestyard.blobs import BlobStoreError
from guestyard.saves.draft import Draft, DraftWorkspace, Plan
from guestyard.saves.records import Manifest, Snapshot, is_project_store, new_name, project_store, store_of
from guestyard.saves.service import Saves
from guestyard.saves.stores import NewSave
from guestyard.saves.workspace import in_thread
from guestyard.settings.files import FileSettings
from guestyard.store.attempt import Attempt
from guestyard.types.spec import ProjectRef, Save
from guestyard_worker.saves.secrets import use_masks

_TIDY_SECONDS = 2
DIVERGED = (
    "The project has moved on since the files that this job started from, so its work stays with the job, "
    "and is not in the project."
)
FULL = (
    "The project's history is over {history_mb} MiB (files.history_mb), so this work stays with its job. "
    "Drop the history with DELETE /v1/projects/{name}/history, then follow this job in the project."
)


@dataclass(frozen=True)
class Place:
    store: str
    # Why a project's job cannot save to its project.
    obstacle: str | None = None
    is_full: bool = False


class History:
    def __init__(self, attempt: Attempt, saves: Saves, settings: FileSettings) -> None:
        job = attempt.job
        self.job, self.saves, self.settings = job, saves, settings
        self.base, self.saved, self.note = job.base, job.saved, job.files_note
        self.project = ProjectRef(owner=job.owner, name=job.project) if job.project else None
        self.holder = saves.stores.job(job.id)
        # An earlier job's save that holds no more of this job's secrets than it lists.
        self.searched: str | None = None
        self._attempt = attempt
        self._workspace: DraftWorkspace | None = None
        self._unwanted: list[NewSave] = []

    @property
    def awaits_clone(self) -> bool:
        """The job starts from a clone, and that has not become its first save yet."""
        return bool(self.job.source and self.job.source.git) and self.base is None

    @property
    def workspace(self) -> DraftWorkspace:
        """It is made when it is first needed, and holds nothing that cannot be made again."""
        self._workspace = self._workspace or self.saves.new_workspace()
        return self._workspace

    def drop_workspace(self) -> None:
        if self._workspace:
            self._workspace.close()
        self._workspace = None

    async def open(self) -> None:
        """Call before `saved` is used."""
        job = await self.saves.opened(self.job.model_copy(update={"base": self.base, "saved": self.saved}))
        self.base, self.saved = job.base, job.saved

    async def mask_secrets_in_base(self) -> None:
        """The files that the job starts from may hold the secrets of earlier jobs."""
        if self.base and self.base.holds_secrets:
            held = (await in_thread(self.saves.reader.snapshot, self.base.id)).details.secrets
            use_masks(self._attempt, self._attempt.masks.and_also(each.pair for each in held))

    async def snapshot(self, save: Save | Manifest | str | None) -> Snapshot | None:
        if save is None:
            return None
        return await in_thread(self.saves.reader.snapshot, save if isinstance(save, str) else save.id)

    async def project_head(self) -> Snapshot | None:
        head = await self.saves.head(self.project) if self.project else None
        return await self.snapshot(head.save if head else None)

    async def parent_for_next(self, last: Snapshot | None) -> Snapshot | None:
        if last and last.manifest.is_uploads and last.manifest.job == self.job.id:
            last = await self.snapshot(last.manifest.parent)
        head = await self.saves.head(self.project) if self.project else None
        # Redis may have lost this job's later saves. Their work is still there only if this guest made them.
        if head and head.save != (last and last.manifest.id):
            newer = await self.saves.stores.manifest(head.save)
            if (
                newer.guest == self._attempt.guest.id
                and last
                and await self._descends(newer, last.manifest.id)
            ):
                return await self.snapshot(head.save)
        return last

    @property
    def own_place(self) -> Place:
        """Jobs that follow one another share a store."""
        store = self.saved and store_of(self.saved.id)
        return Place(store if store and not is_project_store(store) else self.job.id)

    async def place_after(self, parent: Snapshot | None) -> Place:
        if self.project is None:
            return self.own_place
        head = await self.saves.head(self.project)
        store = store_of(head.save) if head else project_store(new_name())
        if (
            head
            and (await self.saves.stores.manifest(head.save)).history_bytes > self.settings.history_mb << 20
        ):
            full = FULL.format(history_mb=self.settings.history_mb, name=self.project.name)
            return Place(self.own_place.store, full, is_full=True)
        if (head and head.save) != (parent and parent.manifest.id):
            return Place(self.own_place.store, DIVERGED)
        return Place(store)

    def plan(self, place: Place, parent: Snapshot | None, name: str | None = None) -> Plan:
        """A project's store must stand alone, because it outlives every job."""
        save_id = f"{place.store}/{name or new_name()}"
        return Plan(
            save_id,
            self.job.id,
            int(time.time()),
            parent,
            not is_project_store(place.store),
            self._attempt.guest.id,
            masks=self._attempt.masks,
            searched=self.searched,
        )

    async def make(
        self, plan: Plan, similar: Snapshot | None, fill: Callable[[Draft], NewSave | None]
    ) -> Manifest | None:
        """Drafts a save in a thread, and stores it. It counts only once it is recorded."""
        workspace = self.workspace

        def draft() -> NewSave | None:
            with closing(Draft(workspace, plan, similar)) as draft:
                return fill(draft)

        try:
            save = await in_thread(draft)
            if save:
                await self._put(save)
        finally:
            workspace.clear()
        return save.manifest if save else None

    async def record(self, saved: Save | None, note: str | None, message: str | None = None) -> None:
        """With a `message`, the job's watchers are told."""
        # Redis is told even what it should know, since a fail-over may have lost it.
        if not (saved or note or self.note):
            return
        may_lead = bool(
            self.project and saved and saved != self.saved and is_project_store(store_of(saved.id))
        )
        await self._attempt.save(self.base, saved, note, may_lead, message)
        self.saved, self.note = saved, note

    async def move_head(self) -> bool:
        """To the last save. False if the project has moved on."""
        if not (self.project and self.saved and is_project_store(store_of(self.saved.id))):
            return True
        return await self.saves.projects.advance(self.project, self.saved.id)

    async def tidy(self) -> None:
        """Removes what failed saves have left in the blob store, if that is back.

        Another attempt may have the job by now, so this removes only what has a name that we made up.
        """
        stores = self.saves.stores
        with suppress(TimeoutError, BlobStoreError):
            async with asyncio.timeout(_TIDY_SECONDS):
                while self._unwanted:
                    save = self._unwanted[-1]
                    await stores.discard(save.manifest.id)
                    await stores.unmark(save.manifest)
                    store = store_of(save.manifest.id)
                    if is_project_store(store) and not (self.saved or save.manifest.parent):
                        await stores.let_go(self.holder, [store])
                    self._unwanted.pop()

    async def _put(self, save: NewSave) -> None:
        await self.tidy()
        self._unwanted.append(save)
        await self.saves.stores.hold(self.holder, store_of(save.manifest.id))
        if self.project and is_project_store(store_of(save.manifest.id)):
            # A project's store never expires, so it would keep for ever what a killed worker left there.
            project = self.project.model_dump_json().encode()
            await self.saves.stores.unaccepted(self.job.id).put(save.manifest.id, project)
        await self.saves.stores.put(save)
        self._unwanted.pop()

    async def _descends(self, save: Manifest, ancestor: str) -> bool:
        while save.job == self.job.id and save.parent not in (None, ancestor):
            save = await self.saves.stores.manifest(str(save.parent))
        return save.parent == ancestor
