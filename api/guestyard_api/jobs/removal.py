"""Removes a job, or all of an owner's data. Redis forgets first, and then names the blobs that are to go."""

import asyncio
import time
from contextlib import suppress

from guestyard.blobs import BlobStoreError
from guestyard.common.tasks import background, repeat
from guestyard.saves.expiry import remove_expired, remove_job
from guestyard.store.agents import AgentNotFoundError
from guestyard.types.errors import ConflictError, JobNotFoundError
from guestyard.types.jobs import Job, State
from guestyard.types.owners import Forgotten
from guestyard.types.spec import ProjectRef
from guestyard_api.web.auth import shared_agents
from guestyard_api.web.services import Services

HOLD_AGAIN_SECONDS = 15
# Less than a proxy waits for a reply. With no worker, a job takes `limits.stop_seconds` to end.
WAIT_SECONDS = 20
LOOK_SECONDS = 0.1


async def delete_job(services: Services, job: Job) -> None:
    if not job.state.is_final:
        raise ConflictError(f"The job is {job.state}. Cancel it, or wait until it has ended.")
    if job.project:
        # If its worker died before moving the project's head, this does, so that its save stays.
        await services.saves.projects.head(ProjectRef(owner=job.owner, name=job.project))
    await services.store.jobs.delete(job.id)
    # Otherwise a worker removes them, once the blob store is back.
    with suppress(BlobStoreError):
        await remove_job(services.blobs, job.id)
        await services.store.expired([f"job:{job.id}"])


async def forget_owner(services: Services, owner: str) -> Forgotten:
    """Whatever a call that was cut off has left, the next one finds."""
    store, done = services.store, Forgotten(owner=owner)
    await store.owners.hold_back(owner)
    async with background(repeat("forgetting", lambda: store.owners.hold_back(owner), HOLD_AGAIN_SECONDS)):
        await _end_jobs(services, owner)
        done.agents = await _delete_agents(services, owner)
        # Others' runs of those agents would go on with the owner's secrets. They keep what they have done.
        for job_id in await store.owners.jobs_run_as(owner):
            with suppress(JobNotFoundError):
                await store.jobs.cancel(job_id)
        async for rows in store.jobs.outlines(owner):
            for row in rows:
                with suppress(JobNotFoundError):
                    await store.jobs.delete(row["id"])
                    done.jobs += 1
        await store.owners.drop_follow_ups(owner)
        for upload_id in await store.uploads.sizes(owner):
            done.uploads += await store.uploads.forget(owner, upload_id)
        # First, because a save that has yet to become a head would make its project anew, or be lost to it.
        await services.saves.projects.advance_leftovers()
        for name in await services.saves.projects.names(owner):
            done.projects += await services.saves.projects.remove(ProjectRef(owner=owner, name=name))
        await remove_expired(services.blobs, store)
    done.gitea = await store.owners.forget(owner)
    return done


async def _delete_agents(services: Services, owner: str) -> int:
    agents, shared, deleted = services.store.agents, shared_agents(services.settings), 0
    for agent in await agents.all(owner):
        with suppress(AgentNotFoundError):
            await agents.delete(agent.name, owner, is_admin=False, keep_name=agent.name in shared)
            deleted += 1
    for name in shared:
        await agents.disown(name, owner)
    return deleted


async def _end_jobs(services: Services, owner: str) -> None:
    """Cancels them with no last save, and waits until their guests are off."""
    jobs = services.store.jobs
    live: list[str] = []
    # Newest first, so that the slot of a cancelled job does not go to another that is about to be.
    async for rows in jobs.outlines(owner):
        for row in rows:
            with suppress(JobNotFoundError):
                if (
                    not State(row["state"]).is_final
                    and not (await jobs.cancel(row["id"], discard=True)).has_ended
                ):
                    live.append(row["id"])
    deadline = time.monotonic() + WAIT_SECONDS
    for job_id in live:
        with suppress(JobNotFoundError):
            while not (await jobs.get(job_id)).has_ended:
                if time.monotonic() > deadline:
                    raise ConflictError("Some of the owner's jobs are still stopping. Send this again.")
                await asyncio.sleep(LOOK_SECONDS)
