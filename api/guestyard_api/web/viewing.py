"""Who may look at a job: its owner, or anyone with its read-only link."""

from dataclasses import dataclass, replace
from typing import Annotated

from fastapi import APIRouter, Depends, Request
from fastapi.security import APIKeyQuery
from pydantic import BaseModel

from guestyard.links import Links
from guestyard.types.audiences import FOR_LINKS, shown
from guestyard.types.jobs import Job
from guestyard_api.web.auth import BEARER, OwnJob, find_job, identify, with_owner
from guestyard_api.web.links import Linked
from guestyard_api.web.services import Provided

PURPOSE = "view"

router = APIRouter(prefix="/v1/jobs")

_TOKEN = APIKeyQuery(
    name="view", scheme_name="ViewLink", description="The token of a job's read-only link.", auto_error=False
)


class ViewLink(BaseModel):
    url: str
    token: str
    expires_at: int


async def view_link(links: Links, job: Job) -> ViewLink:
    token, expires = await links.token(PURPOSE, job, "")
    return ViewLink(url=f"{links.base}/#/jobs/{job.id}?view={token}", token=token, expires_at=expires)


@dataclass(frozen=True)
class View:
    job: Job
    # Whose key it was, or None for a link.
    viewer: str | None
    links: Links

    async def of(self, job: Job) -> Job:
        job = await self.links.fill(job)
        return job if self.viewer else Job.model_validate(shown(job, FOR_LINKS))


async def _view(
    request: Request,
    services: Provided,
    links: Linked,
    job_id: str,
    _scheme: Annotated[object, BEARER],
    token: Annotated[str | None, Depends(_TOKEN)],
) -> View:
    if token:
        expires = await links.verify(token, PURPOSE, job_id, "")
        return View(await services.store.jobs.get(job_id), None, replace(links, not_after=expires))
    caller = await with_owner(await identify(request))
    return View(await find_job(services, caller, job_id), caller.owner, links)


Viewed = Annotated[View, Depends(_view)]


async def _viewed_job(view: Viewed) -> Job:
    return view.job


# Only for routes that change nothing.
ViewedJob = Annotated[Job, Depends(_viewed_job)]


@router.post("/{job_id}/link")
async def make_link(job: OwnJob, links: Linked) -> ViewLink:
    """A link that shows this job in the console, read-only and with no key."""
    return await view_link(links, job)
