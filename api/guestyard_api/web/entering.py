"""Who may get into a job's guest: with a command, a terminal, a forwarded port or the screen."""

from typing import Annotated, NamedTuple

from fastapi import Depends, Request

from guestyard.types.errors import ForbiddenError
from guestyard.types.jobs import Job
from guestyard_api.web.auth import Caller, Owner, find_job, identify, with_owner
from guestyard_api.web.services import Provided, Services, services_of

MAX_ENTERED = 256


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


class Entrance(NamedTuple):
    services: Services
    caller: Caller
    # As it was at this caller's first call. Use only its id and the names of its secrets.
    job: Job


async def _quick_entrance(request: Request, job_id: str) -> Entrance:
    """For calls, which come by the thousand. Each nested dependency would cost as much as a trip to Redis."""
    services, caller = await services_of(request), await with_owner(await identify(request))
    # The right to enter depends only on the key and the job's request, and neither ever changes.
    entered, who = services.entered, (caller.owner, job_id)
    if (job := entered.get(who)) is None:
        job = await job_to_enter(services, caller, job_id)
        if job.manual:
            # Without the parts that may be large.
            entered[who] = job.model_copy(update={"setup": [], "env": {}, "checks": [], "history": []})
        if len(entered) > MAX_ENTERED:
            del entered[next(iter(entered))]
    return Entrance(services, caller, job)


QuickEntrance = Annotated[Entrance, Depends(_quick_entrance)]
