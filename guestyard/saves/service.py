"""The one way in to saved files, for the API and the worker."""

import time
from contextlib import closing

from guestyard.blobs import Blobs
from guestyard.saves.draft import Draft, DraftWorkspace, Plan
from guestyard.saves.format_1 import Format1
from guestyard.saves.importing import take_save
from guestyard.saves.projects import Head, Projects
from guestyard.saves.reading import Reader
from guestyard.saves.records import new_name, project_store, store_of
from guestyard.saves.stores import NewSave, Stores
from guestyard.saves.workspace import in_thread
from guestyard.settings import Settings
from guestyard.store.backend import Backend
from guestyard.types.errors import ConflictError
from guestyard.types.jobs import Job
from guestyard.types.spec import ProjectRef


class Saves:
    def __init__(self, settings: Settings, backend: Backend, blobs: Blobs) -> None:
        self.stores = Stores(blobs)
        self.reader = Reader(self.stores)
        self.projects = Projects(backend, self.stores)
        self._settings = settings
        self._format_1 = Format1(backend, self.stores, self.projects, self.new_workspace)

    def new_workspace(self) -> DraftWorkspace:
        return DraftWorkspace(self._settings, self.reader)

    async def opened(self, job: Job) -> Job:
        """The job with a `base` and a `saved` that can be read, whichever version made them."""
        return await self._format_1.job(job)

    async def head(self, project: ProjectRef) -> Head | None:
        await self._format_1.project(project)
        return await self.projects.head(project)

    async def commit_of(self, project: ProjectRef) -> str | None:
        """Unlike `head`, this is always quick."""
        old = await self._format_1.commit_of(project)
        head = await self.projects.head(project)
        return head.commit if head else old

    async def drop_history(self, project: ProjectRef, head: Head) -> None:
        """Start the project anew, in a new store, with the files and repositories that it has."""
        holder, store = self.projects.holder(project), project_store(new_name())

        def copy(workspace: DraftWorkspace) -> NewSave:
            current = self.reader.snapshot(head.save)
            with closing(Draft(workspace, Plan(f"{store}/{new_name()}", None, int(time.time())))) as draft:
                take_save(draft, current)
                save = draft.seal("Start from the project's files\n")
            # The files are the same, so a job that stayed out of the project can still be followed into it.
            save.manifest.edition = current.manifest.edition
            return save

        with closing(self.new_workspace()) as workspace:
            save = await in_thread(copy, workspace)
            await self.stores.hold(holder, store)
            await self.stores.put(save)
        # Listed first, because a store that is held after our head was made may be that of a later drop.
        earlier = await self.stores.held_by(holder)
        await self.projects.replace(project, head, save.manifest)
        # Only the head tells which store is wanted. Others are left from earlier drops that were cut off.
        now = await self.projects.head(project)
        wanted = store_of(now.save) if now else None
        unwanted = earlier if wanted == store else [store]
        await self.stores.let_go(holder, [each for each in unwanted if each != wanted])
        if wanted != store:
            raise ConflictError("The project changed meanwhile. Try again when none of its jobs is running.")
