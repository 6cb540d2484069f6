"""Connects a caller to a job's guest, through the worker that holds the job."""

import asyncio
import time
from contextlib import suppress

from guestyard.common.relay import relay
from guestyard.common.tasks import background
from guestyard.store.lines import JOB_IS_OVER, NO_REDIS, Line, Wish, open_line
from guestyard.types.connections import Closed
from guestyard.types.errors import ConflictError, JobNotFoundError, StoreUnavailableError
from guestyard.types.jobs import Job
from guestyard_api.web.services import Services
from guestyard_api.web.sockets import GONE, CallerSide

# For a job that is queued, starting, or between two workers.
WORKER_SECONDS = 120.0
FIRST_PAUSE_SECONDS, LONGEST_PAUSE_SECONDS = 0.1, 1.0


async def connect(services: Services, job: Job, wish: Wish, caller: CallerSide) -> Closed:
    """Until the connection is over. Gives what the caller is to be told."""
    if refusal := services.connections.refusal(job.id, wish.by):
        return refusal
    try:
        with services.connections.one(job.id, wish.by):
            async with open_line(services.store.backend) as line:
                closed = GONE
                try:
                    closed = await _relay(services, job, wish, caller, line)
                finally:
                    await line.close(closed)
        return await _with_cause(services, job, closed) if closed.status in (502, 503) else closed
    except StoreUnavailableError:
        return NO_REDIS
    except (ConflictError, JobNotFoundError) as error:
        return Closed.because(409, str(error))


async def _relay(services: Services, job: Job, wish: Wish, caller: CallerSide, line: Line) -> Closed:
    began = time.monotonic()
    async with background(caller.until_gone()) as (leaving,):
        while not line.greeting.done():
            waited = time.monotonic() - began
            if leaving.done():
                return GONE
            if waited > WORKER_SECONDS:
                job = await services.store.jobs.get(job.id)
                return Closed.because(504, f"No worker has answered for the job, which is {job.state}.")
            await services.store.steering.call_worker(job.id, line.name)
            pause = min(FIRST_PAUSE_SECONDS + waited / 4, LONGEST_PAUSE_SECONDS)
            await asyncio.wait([line.greeting, leaving], timeout=pause, return_when=asyncio.FIRST_COMPLETED)
    await line.greet(text=wish.model_dump_json().encode())
    return await relay(caller, line, services.settings.connections.idle_seconds)


async def _with_cause(services: Services, job: Job, closed: Closed) -> Closed:
    """A worker does not know why it has lost a job."""
    with suppress(StoreUnavailableError):
        job = await services.store.jobs.get(job.id)
        if job.question and job.question.kind == "operator":
            return Closed.because(409, "An admin has put the job on hold.")
        if job.has_ended or job.state == "stopping":
            return JOB_IS_OVER
    return closed
