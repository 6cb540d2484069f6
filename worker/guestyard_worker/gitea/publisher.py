"""Publishes a job that has ended. Every step is safe to repeat."""

import json
from contextlib import closing
from functools import partial
from pathlib import Path

from guestyard.blobs import BlobMissingError, Blobs
from guestyard.jobs import Job, Save, State
from guestyard.settings import Settings
from guestyard.store.follow_ups import FollowUp, FollowUpStore
from guestyard.store.views import job_from_view
from guestyard.text import one_line
from guestyard_worker.follow_ups.tries import Done, HopelessError
from guestyard_worker.gitea.api import GiteaError, open_api
from guestyard_worker.gitea.notes import notes, title
from guestyard_worker.gitea.readers import admit_owner
from guestyard_worker.gitea.releases import Release, make_release
from guestyard_worker.gitea.remote import Remote
from guestyard_worker.gitea.transport import Transport
from guestyard_worker.keeping.repository import BRANCH, Repository
from guestyard_worker.keeping.workspace import Workspace, in_thread


def _as_it_will_end(follow_up: FollowUp) -> Job:
    view = json.loads(follow_up.data)["view"]
    view["record"]["state"] = view["record"]["outcome"]
    return job_from_view(view)


class Publisher:
    def __init__(self, settings: Settings, store: FollowUpStore, blobs: Blobs) -> None:
        self._settings = settings
        self._store = store
        self._blobs = blobs

    async def publish(self, follow_up: FollowUp) -> Done:
        job = _as_it_will_end(follow_up)
        if job.saved is None:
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
                repository, asset = await self._unpack(job, job.saved, workspace.folder)
                remarks.append(await _push(Transport(repository.git, remote), job.saved.commit, job.id))
                await remote.wait_for_content()
                is_partial = job.state is not State.DONE or job.acceptance == "unaccepted"
                release = Release(
                    f"job-{job.id}", job.saved.commit, title(job), notes(job), is_partial, asset
                )
                made = await make_release(remote, release, partial(self._store.confirm, follow_up))
        return Done(made.url, " ".join(filter(None, [*remarks, made.note])) or None)

    async def _unpack(self, job: Job, saved: Save, folder: Path) -> tuple[Repository, Path]:
        repository, shelf = Repository(folder / "git"), self._blobs.of_job(job.id)
        bundle, asset = folder / "bundle", folder / f"{job.project}-{job.id[:8]}.zip"
        try:
            await shelf.download(saved.bundle_blob, bundle)
            await shelf.download(saved.zip_blob, asset)
        except BlobMissingError:
            raise HopelessError("The job's files are no longer in the blob store.") from None
        await in_thread(repository.git.create)
        await in_thread(repository.load, bundle, saved.commit)
        return repository, asset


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


async def _push(transport: Transport, commit: str, job_id: str) -> str | None:
    if await _reach_main(transport, commit):
        return None
    branch = f"guestyard/{job_id}"
    if not await transport.push(commit, f"refs/heads/{branch}"):
        raise GiteaError("Gitea refused the push, to main and to a new branch.")
    return f"The job's commits are on the branch {branch}, because main has others or is protected."
