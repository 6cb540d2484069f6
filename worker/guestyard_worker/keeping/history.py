"""A job's saves: between the repository on this worker, the blob store and Redis."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from guestyard.blobs import Blobs, BlobStoreError, Shelf
from guestyard.files import ZIP_INDEX
from guestyard.jobs import ProjectRef, Save
from guestyard.projects import Head, Projects
from guestyard.settings import Settings
from guestyard.store.attempt import Attempt
from guestyard_worker.keeping.changes import RefusedError, too_large, too_many
from guestyard_worker.keeping.repository import Repository
from guestyard_worker.keeping.workspace import Workspace, in_thread


@dataclass(frozen=True)
class Draft:
    """A save that is in the blob store, and that counts only once Redis has taken it."""

    saved: Save | None
    note: str | None = None
    head: Head | None = None


class History:
    """The repository is a cache: it is made when it is first needed, and can be dropped at any time."""

    def __init__(self, attempt: Attempt, settings: Settings, blobs: Blobs, projects: Projects) -> None:
        job = attempt.job
        self.saved, self.note = job.saved, job.files_note
        self._attempt = attempt
        self._settings = settings
        self._projects = projects
        self._shelf = blobs.of_job(job.id)
        self._project = ProjectRef(owner=job.owner, name=job.project) if job.project else None
        self._before: Save | None = None
        self._workspace: Workspace | None = None
        self._repository: Repository | None = None

    @property
    def folder(self) -> Path:
        self._workspace = self._workspace or Workspace(self._settings)
        return self._workspace.folder

    def drop(self) -> None:
        if self._workspace:
            self._workspace.close()
        self._workspace = self._repository = None

    async def repository(self) -> Repository:
        """At the job's last save, or empty."""
        if self._repository is None:
            self._repository = Repository(self.folder / "git")
            await in_thread(self._repository.git.create)
            if self.saved:
                await self._load(self._shelf, self.saved.bundle_blob, self.saved.commit)
        return self._repository

    async def open_project(self) -> Repository | None:
        """The repository at the head of the project that the job starts from, unless that is new."""
        project = self._project or self._attempt.job.starts_from
        if not (project and (head := await self._projects.head(project))):
            await self._check_room_for_a_project()
            return None
        repository = await self._load(self._projects.shelf(project), head.bundle, head.commit)
        if not self._project:
            # Its files are lent to this job's owner, and its past is not.
            await in_thread(repository.forget_history)
        return repository

    async def draft(self, save_id: str, note: str | None = None) -> Draft:
        repository = await self.repository()
        if repository.commit is None or (self.saved and self.saved.commit == repository.commit):
            return Draft(self.saved, note)
        size = sum(file.size for file in repository.files)
        saved = Save(id=save_id, commit=repository.commit, files=len(repository.files), size=size)
        await self._store(repository, saved)
        return Draft(saved, note, await self._next_head(saved))

    async def record(self, draft: Draft, message: str | None = None) -> None:
        """With a `message`, the job's watchers are told."""
        # Redis is told even what it should know, since a fail-over may have lost it.
        if not (draft.saved or draft.note or self.note):
            return
        await self._attempt.save(draft.saved, draft.note, draft.head.stem if draft.head else None, message)
        outdated = None
        if draft.saved != self.saved:
            # The save before stays, for a download that has begun and for a Redis that falls back to it.
            outdated, self._before = self._before, self.saved
        self.saved, self.note = draft.saved, draft.note
        # The save stands. A sweep marks the head, and old blobs go with the job.
        with suppress(BlobStoreError):
            if self._project and draft.head:
                await self._projects.mark(self._project, draft.head)
            if outdated:
                await self._shelf.remove([outdated.bundle_blob, outdated.zip_blob, outdated.index_blob])

    async def _check_room_for_a_project(self) -> None:
        most = self._settings.files.projects_per_owner
        if (
            self._project
            and len(set(await self._projects.names(self._project.owner)) - {self._project.name}) >= most
        ):
            fix = "Continue one of them, or remove one with DELETE /v1/projects/{name}."
            raise RefusedError(f"You already have {most} projects (files.projects_per_owner). {fix}")

    async def _load(self, shelf: Shelf, name: str, commit: str) -> Repository:
        repository, bundle = await self.repository(), self.folder / "bundle"
        await shelf.download(name, bundle)
        await in_thread(repository.load, bundle, commit)
        bundle.unlink()
        return repository

    async def _store(self, repository: Repository, saved: Save) -> None:
        limits, path = self._settings.files, self.folder / "outgoing"
        if saved.files > limits.job_files:
            raise too_many(limits)
        if saved.size > limits.job_mb << 20:
            raise too_large(limits)
        await in_thread(repository.write_bundle, path)
        if path.stat().st_size > limits.history_mb << 20:
            raise RefusedError(
                f"With their history they take over {limits.history_mb} MiB (files.history_mb)."
            )
        await self._shelf.put(saved.bundle_blob, path)
        members = await in_thread(repository.write_zip, path)
        await self._shelf.put(saved.zip_blob, path)
        await self._shelf.put(saved.index_blob, ZIP_INDEX.dump_json(members))
        path.unlink()

    async def _next_head(self, saved: Save) -> Head | None:
        if self._project is None:
            return None
        now = await self._projects.head(self._project)
        if now and now.commit == saved.commit:
            return None
        head = Head(now.number + 1 if now else 1, saved.commit)
        await self._shelf.copy(saved.bundle_blob, self._projects.shelf(self._project), head.bundle)
        return head
