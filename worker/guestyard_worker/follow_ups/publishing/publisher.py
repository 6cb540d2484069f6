"""Publishes a job that has ended. Every step is safe to repeat."""

import json
from contextlib import closing
from functools import partial
from pathlib import Path

from guestyard.blobs import BlobMissingError
from guestyard.saves.exports import BRANCH, load_history, zip_chunks
from guestyard.saves.git import Git
from guestyard.saves.records import Manifest
from guestyard.saves.service import Saves
from guestyard.saves.workspace import Workspace, in_thread
from guestyard.settings import Settings
from guestyard.store.follow_ups import FollowUp, FollowUpStore
from guestyard.store.views import job_from_view
from guestyard.types.jobs import Job, State
from guestyard.types.spec import ProjectRef
from guestyard.types.text import one_line
from guestyard_worker.follow_ups.publishing.notes import notes, title
from guestyard_worker.follow_ups.publishing.readers import admit_owner
from guestyard_worker.follow_ups.publishing.releases import Release, make_release
from guestyard_worker.follow_ups.publishing.withheld import WITHOUT_HISTORY, commit_without_history
from guestyard_worker.follow_ups.tries import Done, HopelessError
from guestyard_worker.gitea.api import GiteaError, open_api
from guestyard_worker.gitea.remote import Remote
from guestyard_worker.gitea.transport import Transport


def _as_it_will_end(follow_up: FollowUp) -> Job:
    view = json.loads(follow_up.data)["view"]
    view["record"]["state"] = view["record"]["outcome"]
    return job_from_view(view)


class Publisher:
    def __init__(self, settings: Settings, store: FollowUpStore, saves: Saves) -> None:
        self._settings = settings
        self._store = store
        self._saves = saves

    async def publish(self, follow_up: FollowUp) -> Done:
        try:
            return await self._publish(follow_up, _as_it_will_end(follow_up))
        except BlobMissingError:
            raise HopelessError("The job's files are no longer in the blob store.") from None

    async def _publish(self, follow_up: FollowUp, job: Job) -> Done:
        if not (save := await self._last_save(job)):
            raise HopelessError("The job saved no files.")
        if self._settings.gitea is None:
            # In a rolling upgrade, the next try may reach a worker that has it.
            raise GiteaError("The worker's settings have no [gitea].")
        async with open_api(self._settings.gitea) as api:
            remote = await Remote.of(api, self._settings.namespace, job)
            await remote.prepare(one_line(f"The project {job.project} of {job.owner}", 250))
            key = self._settings.keys.get(job.owner.partition("/")[0])
            remarks = [await admit_owner(remote, key, job.owner_email)]
            with closing(Workspace(self._settings)) as workspace:
                git, asset = (
                    Git(workspace.folder / "git"),
                    workspace.folder / f"{job.project}-{job.id[:8]}.zip",
                )
                await in_thread(self._unpack, save, git, asset)
                project = ProjectRef(owner=job.owner, name=job.project or "")
                is_in_project = await self._saves.projects.has_in_its_store(project, save.id)
                transport = Transport(git, remote)
                if commit := await commit_without_history(self._saves.reader, save, git, transport):
                    remarks.append(await _push_to_branch(transport, commit, job.id, WITHOUT_HISTORY))
                else:
                    remarks.append(await _push(transport, commit := save.commit, job.id, is_in_project))
                await remote.wait_for_content()
                is_partial = job.state is not State.DONE or job.acceptance == "unaccepted"
                release = Release(f"job-{job.id}", commit, title(job), notes(job), is_partial, asset)
                made = await make_release(remote, release, partial(self._store.confirm, follow_up))
        return Done(made.url, " ".join(filter(None, [*remarks, save.withheld_note, made.note])) or None)

    async def _last_save(self, job: Job) -> Manifest | None:
        stores, saved = self._saves.stores, (await self._saves.opened(job)).saved
        save = await stores.manifest(saved.id) if saved else None
        # Uploads are not published before the job has had its say.
        if save and save.is_uploads:
            return await stores.manifest(save.parent) if save.parent else None
        return save

    def _unpack(self, save: Manifest, git: Git, asset: Path) -> None:
        reader = self._saves.reader
        git.create()
        load_history(reader, save.id, git)
        shared = [entry for entry in reader.snapshot(save.id).entries.values() if not entry.ignored]
        with asset.open("wb") as file:
            file.writelines(zip_chunks(reader, save, shared))


async def _reach_main(transport: Transport, commit: str) -> bool:
    """Gitea also refuses a push if main moves during it, as when two jobs of a project publish at once."""
    tips: set[str | None] = set()
    while not await transport.push(commit, BRANCH):
        theirs = await transport.fetch_main()
        # A later job of the project may have been published first.
        if theirs and await transport.includes(theirs, commit):
            return True
        is_protected = theirs in tips
        if is_protected or (theirs and not await transport.includes(commit, theirs)):
            return False
        tips.add(theirs)
    return True


async def _push(transport: Transport, commit: str, job_id: str, is_in_project: bool) -> str | None:
    if is_in_project and await _reach_main(transport, commit):
        return None
    why = "main has others or is protected" if is_in_project else "they are not in the project"
    return await _push_to_branch(transport, commit, job_id, why)


async def _push_to_branch(transport: Transport, commit: str, job_id: str, why: str) -> str:
    branch = f"guestyard/{job_id}"
    if not await transport.push(commit, f"refs/heads/{branch}"):
        raise GiteaError("Gitea refused the push, to main and to a new branch.")
    return f"The job's commits are on the branch {branch}, because {why}."
