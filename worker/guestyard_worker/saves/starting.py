"""Decides which files a job starts from, and makes them its first save."""

from dataclasses import replace
from itertools import chain

from guestyard.blobs import BlobMissingError
from guestyard.saves.draft import Draft, Plan
from guestyard.saves.importing import take_save, take_source
from guestyard.saves.records import EXECUTABLE, FILE, Manifest, Snapshot
from guestyard.saves.sources import open_source
from guestyard.saves.stores import NewSave
from guestyard.saves.workspace import in_thread
from guestyard.settings import Settings
from guestyard.settings.files import FileSettings
from guestyard.types.spec import InputFile, ProjectRef, Save
from guestyard_worker.saves.catching_up import catch_up
from guestyard_worker.saves.changes import RefusedError
from guestyard_worker.saves.history import History
from guestyard_worker.saves.inputs import is_script, upload_blocks, upload_is_gone
from guestyard_worker.saves.left_out import LeftOut, note_on

_FIRST = "first-save"


class Start:
    """Each step is recorded, so that all attempts at a job start from the same files."""

    def __init__(self, history: History, settings: Settings) -> None:
        self._history, self._settings = history, settings
        self._job, self._saves = history.job, history.saves
        self._obstacle: str | None = None

    async def run(self) -> None:
        history = self._history
        if not history.saved and (first := await self._first_once()):
            first = await self._searched(first)
            notes = [first.source_note if first.job == self._job.id else None, self._obstacle]
            await history.record(first.summary, " ".join(filter(None, notes)) or None)
        await history.move_head()
        if history.base is None and (history.saved or not history.awaits_clone):
            history.base = await self._with_uploads()
            notes = [history.note, await self._withheld_note(history.base)]
            await history.record(history.base, " ".join(filter(None, notes)) or None)

    async def note_clone(self, save: Save) -> None:
        if self._job.project:
            await self._history.holder.shelf.create(_FIRST, save.id.encode())

    async def _searched(self, first: Manifest) -> Manifest:
        """An earlier job's files may hold this job's secrets. A new save then withholds them."""
        if first.job == self._job.id or not self._job.secret_names:
            return first
        obstacle, plan = self._obstacle, await self._plan_after(first)

        def fill(draft: Draft) -> NewSave | None:
            assert plan.parent
            take_save(draft, plan.parent)
            save = draft.seal(self._signed("Withhold the files that hold a secret"))
            return None if draft.details.secrets == plan.parent.details.secrets else save

        if made := await self._history.make(plan, None, fill):
            return made
        self._obstacle, self._history.searched = obstacle, first.id
        return first

    async def _withheld_note(self, save: Save | None) -> str | None:
        if not (save and save.holds_secrets):
            return None
        return (await self._saves.stores.manifest(save.id)).withheld_note

    async def _first_once(self) -> Manifest | None:
        """A restored Redis can bring back a job that has run. Its project must not go back with it."""
        shelf = self._history.holder.shelf
        if not (self._job.project and (self._job.source or self._job.inherits)):
            return await self._first()
        if not await shelf.has(_FIRST):
            first = await self._first()
            # Another attempt may have been quicker, and then its save counts.
            if first is None or await shelf.create(_FIRST, first.id.encode()):
                return first
        return await self._saves.stores.manifest((await shelf.read(_FIRST)).decode())

    async def _first(self) -> Manifest | None:
        job, project = self._job, self._history.project
        head = await self._borrow(project) if project else None
        if project and not head:
            await self._check_room_for(project)
        if job.source:
            # A repository is cloned later, by the guest.
            return await self._from_source(job.source.upload, head) if job.source.upload else None
        if job.inherits:
            return await self._from_followed(await self._saves.stores.manifest(job.inherits.id), head)
        if job.starts_from and (lent := await self._borrow(job.starts_from)):
            # Its files are lent to this job's owner, and its past is not.
            plan = self._history.plan(self._history.own_place, None)
            return await self._copy(lent, plan, "Start from a project's files", with_repositories=False)
        return head and (await catch_up(self._settings, self._history, head) or head)

    async def _borrow(self, project: ProjectRef) -> Manifest | None:
        saves = self._saves
        if not (head := await saves.head(project)):
            return None
        manifest = await saves.stores.manifest(head.save)
        await saves.stores.borrow(self._history.holder, saves.projects.holder(project), manifest.stores)
        return manifest

    async def _check_room_for(self, project: ProjectRef) -> None:
        most = self._settings.files.projects_per_owner
        if len(set(await self._saves.projects.names(project.owner)) - {project.name}) >= most:
            fix = "Continue one of them, or remove one with DELETE /v1/projects/{name}."
            raise RefusedError(f"You already have {most} projects (files.projects_per_owner). {fix}")

    async def _plan_after(self, head: Manifest | None) -> Plan:
        history = self._history
        parent = await history.snapshot(head)
        place = await history.place_after(parent)
        self._obstacle = place.obstacle
        return history.plan(place, parent)

    async def _from_source(self, upload_id: str, head: Manifest | None) -> Manifest | None:
        plan, scratch = await self._plan_after(head), self._history.workspace.scratch()
        try:
            await self._saves.stores.blobs.uploads.download(upload_id, scratch / "source")
        except BlobMissingError:
            raise upload_is_gone("that is the job's source") from None

        def fill(draft: Draft) -> NewSave | None:
            with open_source(scratch / "source", scratch, self._settings.files) as source:
                take_source(draft, source, plan.parent, self._settings.files.job_mb << 20)
                note = note_on(
                    [LeftOut(path, why) for path, why in source.left_out], "Left out of the source"
                )
            has_history = "" in draft.details.repositories
            message = (
                "Uncommitted changes in the job's source" if has_history else "Start from the job's source"
            )
            if draft.is_same_as(plan.parent) and not note:
                return None
            save = draft.seal(self._signed(message))
            save.manifest.source_note = note
            return save

        return await self._history.make(plan, None, fill) or head

    async def _from_followed(self, followed: Manifest, head: Manifest | None) -> Manifest | None:
        history = self._history
        await self._saves.stores.unmark(followed)
        if history.project is None:
            if followed.history_bytes <= self._settings.files.history_mb << 19:
                return followed
            # In a store of its own, or a long line of jobs would never give any room back.
            plan = history.plan(history.own_place, None)
            return await self._copy(
                followed, replace(plan, borrows=False), "Start from an earlier job's files"
            )
        # If the project has moved on, these files would roll it back, so they stay out of it.
        if head and (head.id == followed.id or head.edition != followed.edition):
            return followed
        return (
            await self._copy(followed, await self._plan_after(head), "Take up an earlier job's files") or head
        )

    async def _copy(
        self, original: Manifest, plan: Plan, message: str, *, with_repositories: bool = True
    ) -> Manifest | None:
        def fill(draft: Draft) -> NewSave | None:
            take_save(draft, save)
            if not with_repositories:
                draft.details.repositories.clear()
            return None if draft.is_same_as(plan.parent) else draft.seal(f"{message}\n")

        save = await in_thread(self._saves.reader.snapshot, original.id)
        return await self._history.make(plan, save, fill)

    async def _with_uploads(self) -> Save | None:
        """They stay out of the history, and out of the project, until the job has had its say."""
        history = self._history
        parent = await history.snapshot(history.saved) if self._job.files else None
        if not (self._job.files and _uploads_fit(self._job.files, parent, self._settings.files)):
            return history.saved

        def fill(draft: Draft) -> NewSave | None:
            if parent:
                take_save(draft, parent)
            for file in self._job.files:
                first = next(blocks := upload_blocks(self._saves.stores.blobs, file), b"")
                draft.add(
                    file.name, EXECUTABLE if is_script(first) else FILE, file.size, chain([first], blocks)
                )
            save = draft.seal(self._signed("Add the job's uploads"))
            save.manifest.is_uploads = True
            return save

        made = await history.make(history.plan(history.own_place, parent), None, fill)
        return made.summary if made else history.saved

    def _signed(self, message: str) -> str:
        return f"{message}\n\nJob: {self._job.id}\n"


def _uploads_fit(files: list[InputFile], save: Snapshot | None, limits: FileSettings) -> bool:
    """Whether a save can hold them on top of this one. If not, they go straight to the guest."""
    entries = save.entries if save else {}
    new = [file for file in files if file.name not in entries]
    size = sum(file.size - (entries[file.name].content.size if file.name in entries else 0) for file in files)
    size += save.manifest.size + save.details.history_size if save else 0
    return size <= limits.job_mb << 20 and len(entries) + len(new) <= limits.job_files
