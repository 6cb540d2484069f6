"""Who may get into a job's guest: with a command, a terminal, a forwarded port or the screen."""

from typing import Annotated

from fastapi import Depends

from guestyard.types.errors import ForbiddenError
from guestyard.types.jobs import Job
from guestyard_api.web.auth import Caller, Owner, find_job
from guestyard_api.web.services import Provided, Services


async def job_to_enter(services: Services, caller: Caller, job_id: str) -> Job:
    """The caller has a key, so a read-only link never gets here. The store says if there is a guest."""
    caller.require("jobs:run")
    job = await find_job(services, caller, job_id)
    # Such a guest has what the author lends only to the agent: secrets, and the author's own limits.
    if job.agent and (job.run_as or job.secret_names) and not caller.has("admin"):
        why = "has secrets" if job.secret_names else "runs as its author"
        raise ForbiddenError(f"The saved agent {job.agent} {why}, so only an admin may enter its guests.")
    return job


async def _job_in_path(services: Provided, caller: Owner, job_id: str) -> Job:
    return await job_to_enter(services, caller, job_id)


JobToEnter = Annotated[Job, Depends(_job_in_path)]
