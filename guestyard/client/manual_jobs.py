"""The start and the end of a manual job that lasts for one block."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable
from contextlib import aclosing, asynccontextmanager, suppress
from typing import Protocol

import anyio

from guestyard.client.guest import AsyncGuest
from guestyard.common.tasks import background
from guestyard.types.errors import ApiError, GuestyardError, JobFailedError
from guestyard.types.jobs import Event, Job, State

# For a block that is being interrupted. If the service cannot be told by then, the job ends when it is idle.
PARTING_SECONDS = 10
LOOK_SECONDS = 0.5


class Jobs(Protocol):
    """The client."""

    def guest_of(self, job_id: str) -> AsyncGuest: ...

    def events(self, job_id: str) -> AsyncGenerator[Event, None]: ...

    async def get(self, job_id: str) -> Job: ...

    async def wait(self, job_id: str) -> Job: ...

    async def finish(self, job_id: str) -> Job: ...

    async def cancel(self, job_id: str, *, discard: bool) -> Job: ...


@asynccontextmanager
async def manual_job(
    client: Jobs, submit: Callable[[], Awaitable[Job]], *, save: bool, keep_alive: bool
) -> AsyncIterator[AsyncGuest]:
    job = await submit()
    guest = client.guest_of(job.id)
    try:
        idle_seconds = await until_ready(client, job)
        async with background(*([stay_alive(guest, idle_seconds / 3)] if keep_alive else [])):
            yield guest
    except Exception:
        # The block's own error is the one to raise.
        with suppress(GuestyardError):
            await _end(client, guest, save)
        raise
    except BaseException:
        with anyio.move_on_after(PARTING_SECONDS, shield=True), suppress(GuestyardError):
            await _ask_to_end(client, job.id, save)
        raise
    ended = await _end(client, guest, save)
    if save and State.FAILED in (ended.state, ended.ends_as):
        raise JobFailedError(f"The job ended as {ended.reason}. {ended.report}", ended.id)


async def until_ready(client: Jobs, job: Job) -> float:
    """Returns how long the job may be idle."""
    # Following its events would tell the service that a person is there to confirm it.
    while job.state is State.CONFIRMING:
        await asyncio.sleep(LOOK_SECONDS)
        job = await client.get(job.id)
    async with aclosing(client.events(job.id)) as events:
        async for event in events:
            fields = event.model_extra or {}
            if event.type == "ready":
                return float(fields["idle_seconds"])
            if event.type == "question" and fields["question"]["kind"] == "kept":
                break
    job = await client.get(job.id)
    raise JobFailedError(f"The guest did not get ready: {job.reason}. {job.report}", job.id)


async def stay_alive(guest: AsyncGuest, seconds: float) -> None:
    while True:
        await asyncio.sleep(seconds)
        # The block's next call reports what is wrong.
        with suppress(GuestyardError):
            await guest.keep_alive()


async def _ask_to_end(client: Jobs, job_id: str, save: bool) -> Job:
    job = await client.get(job_id)
    # One whose setup has failed is kept if its request says so, for its owner to look at.
    if job.ends_as:
        return job
    return await (client.finish(job_id) if save else client.cancel(job_id, discard=True))


async def _end(client: Jobs, guest: AsyncGuest, save: bool) -> Job:
    try:
        job = await _ask_to_end(client, guest.job_id, save)
    except ApiError as error:
        if error.status != 409:
            raise
        raise JobFailedError(f"The job could not be finished. {error.detail}", guest.job_id) from None
    guest.job = job if job.ends_as else await client.wait(guest.job_id)
    return guest.job
