"""Converts what stored format 1 wrote, when it is first used. It can be cut off anywhere, and run again.

jobs/JOB/saves/ID.bundle                      a job's save. ID.converted then names the saves that replace it
projects/OWNER/PROJECT/NUMBER-COMMIT.bundle   a project, if NUMBER-COMMIT.head or Redis's `heads` names it
"""

import re
from collections.abc import Awaitable, Callable
from contextlib import closing, suppress
from typing import cast

from pydantic import BaseModel

from guestyard.blobs import BlobMissingError, Shelf
from guestyard.saves.draft import Draft, DraftWorkspace, Plan
from guestyard.saves.git import Git
from guestyard.saves.importing import take_commit, take_history
from guestyard.saves.projects import Projects, field_of
from guestyard.saves.records import Manifest, Snapshot, new_name, project_store
from guestyard.saves.stores import NewSave, Stores
from guestyard.saves.workspace import in_thread
from guestyard.store.backend import Backend
from guestyard.store.jobs import digest
from guestyard.types.jobs import Job
from guestyard.types.spec import ProjectRef, Save

_OLD_NAME = re.compile(r"([0-9]{10}-[0-9a-f]{40})\.(head|bundle)")


class _Converted(BaseModel):
    base: Save | None
    saved: Save


class Format1:
    def __init__(
        self,
        backend: Backend,
        stores: Stores,
        projects: Projects,
        new_workspace: Callable[[], DraftWorkspace],
    ) -> None:
        self._backend = backend
        self._stores = stores
        self._projects = projects
        self._new_workspace = new_workspace

    async def job(self, job: Job) -> Job:
        """The job with saves that can be read."""
        if job.saved is None or "/" in job.saved.id:
            return job
        shelf, name = self._stores.blobs.of_job(job.id), f"saves/{job.saved.id}.converted"
        if not await shelf.has(name):
            converted = await self._convert_job(job, job.saved, shelf)
            await shelf.create(name, converted.model_dump_json().encode())
        return job.model_copy(update=dict(_Converted.model_validate_json(await shelf.read(name))))

    async def commit_of(self, project: ProjectRef) -> str | None:
        """That of a project which has not been converted."""
        stem = await self._head_among(project, await self._old_names(project))
        return stem and stem[-40:]

    async def project(self, project: ProjectRef) -> None:
        if not (names := await self._old_names(project)):
            return
        holder = self._projects.holder(project)
        if not await self._projects.head(project):
            if not (stem := await self._head_among(project, names)):
                return
            # Another process may have converted it meanwhile, and removed the bundle.
            with suppress(BlobMissingError):
                await self._convert_project(project, stem)
            if not await self._projects.head(project):
                raise BlobMissingError
        async with self._backend.connection() as redis:
            await cast(Awaitable[int], redis.hdel(self._backend.key("heads"), field_of(project)))
        await holder.shelf.remove(sorted(names, key=lambda name: name.endswith(".bundle")))

    async def _old_names(self, project: ProjectRef) -> list[str]:
        return list(filter(_OLD_NAME.fullmatch, await self._projects.holder(project).shelf.names()))

    async def _head_among(self, project: ProjectRef, names: list[str]) -> str | None:
        async with self._backend.connection() as redis:
            key = self._backend.key("heads")
            unmarked = await cast(Awaitable[str | None], redis.hget(key, field_of(project)))
        stems = [name.removesuffix(".bundle") for name in names if name.endswith(".bundle")]
        return max((stem for stem in stems if stem == unmarked or f"{stem}.head" in names), default=None)

    async def _convert_project(self, project: ProjectRef, stem: str) -> None:
        holder, store = self._projects.holder(project), project_store(digest(field_of(project), stem))
        with closing(self._new_workspace()) as workspace:
            git = await _unbundled(holder.shelf, f"{stem}.bundle", workspace)
            save = await in_thread(_drafted, workspace, git, stem[-40:], store, None)
            await self._stores.hold(holder, store)
            await self._stores.put(save)
            await self._projects.replace(project, None, save.manifest)
            head = await self._projects.head(project)
            if head and head.number == 1 and head.save != save.manifest.id:
                await self._stores.discard(save.manifest.id)

    async def _convert_job(self, job: Job, saved: Save, shelf: Shelf) -> _Converted:
        with closing(self._new_workspace()) as workspace:
            git = await _unbundled(shelf, f"saves/{saved.id}.bundle", workspace)
            await self._stores.hold(self._stores.job(job.id), job.id)
            if not (last := await self._as_head(job, saved)):
                await self._stores.put(
                    save := await in_thread(_drafted, workspace, git, saved.commit, job.id, None)
                )
                last = save.manifest
            start = await in_thread(_start_of, job.id, saved.commit, git)
            if start in (None, saved.commit):
                return _Converted(base=last.summary if start else None, saved=last.summary)
            similar = await in_thread(workspace.reader.snapshot, last.id)
            await self._stores.put(
                base := await in_thread(_drafted, workspace, git, str(start), job.id, similar)
            )
            return _Converted(base=base.manifest.summary, saved=last.summary)

    async def _as_head(self, job: Job, saved: Save) -> Manifest | None:
        """The project's head if that is the job's save, so that the job's next save can follow it."""
        if not job.project:
            return None
        project = ProjectRef(owner=job.owner, name=job.project)
        if await self.commit_of(project) == saved.commit:
            await self.project(project)
        head = await self._projects.head(project)
        if not (head and head.commit == saved.commit):
            return None
        manifest = await self._stores.manifest(head.save)
        # A later save has the same commit if it changed only ignored files.
        if manifest.parent:
            return None
        await self._stores.borrow(self._stores.job(job.id), self._projects.holder(project), manifest.stores)
        return manifest


async def _unbundled(shelf: Shelf, name: str, workspace: DraftWorkspace) -> Git:
    git, bundle = Git(workspace.folder / "old"), workspace.folder / "old.bundle"
    await shelf.download(name, bundle)
    await in_thread(git.create)
    await in_thread(git.run, "bundle", "unbundle", str(bundle))
    return git


def _start_of(job_id: str, commit: str, git: Git) -> str | None:
    """Each commit that a job made names it."""
    options = ("--first-parent", "--max-count=1", "--invert-grep", f"--grep=^Job: {job_id}$")
    return git.run("rev-list", *options, commit).decode().strip() or None


def _drafted(workspace: DraftWorkspace, git: Git, commit: str, store: str, later: Snapshot | None) -> NewSave:
    """With a `later` save, this one is only what a diff starts from, and needs no history."""
    time = int(git.run("log", "--max-count=1", "--format=%ct", commit))
    plan = Plan(f"{store}/{new_name()}", None, time, borrows=later is not None)
    with closing(Draft(workspace, plan, later)) as draft:
        if later is None:
            take_history(draft, git, commit)
        return draft.seal("", take_commit(draft, git, commit))
