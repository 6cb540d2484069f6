"""The routes that change a job's course while it works."""

from fastapi import APIRouter, Depends

from guestyard.types.errors import ConflictError
from guestyard.types.jobs import Job, Message
from guestyard.types.requests import Body, MessageRequest, ShortText
from guestyard_api.jobs.idempotency import IdempotencyKey
from guestyard_api.jobs.pasted_secrets import refuse_in
from guestyard_api.routes.pool import ADMIN
from guestyard_api.web.auth import Owner, OwnJob
from guestyard_api.web.bodies import JsonRoute
from guestyard_api.web.services import Provided

router = APIRouter(prefix="/v1/jobs/{job_id}", route_class=JsonRoute)


async def _seen(job: OwnJob) -> None:
    """Before the scope, because someone else's job is a 404 on every route."""


_ADMIN = [Depends(_seen), *ADMIN]


class Hold(Body):
    reason: ShortText = ""


class Typing(Body):
    question_id: ShortText


@router.post("/typing")
async def report_typing(body: Typing, job: OwnJob, services: Provided) -> Job:
    """A person is typing an answer, so a confirmation's wait starts again. 409 if the question is closed."""
    return await services.store.steering.typing(job.id, body.question_id)


@router.post("/messages")
async def tell_job(
    body: MessageRequest,
    job: OwnJob,
    services: Provided,
    caller: Owner,
    idempotency_key: IdempotencyKey = None,
) -> Job:
    """The agent reads it before its next step. 409 once it no longer can. A kept task goes back to work."""
    if job.kind != "task":
        what = "a manual job" if job.manual else f"a {job.kind}"
        raise ConflictError(f"This job is {what}, so no agent would read a message.")
    masks = await services.store.secrets.masks_of(job)
    files = await services.store.uploads.resolve(caller.owner, body.files)
    refuse_in("files", [file.name for file in files], masks)
    message = Message(text=masks.hide(body.text), files=files)
    return await services.store.steering.tell(job.id, message, idempotency_key)


@router.post("/finish")
async def finish_job(job: OwnJob, services: Provided) -> Job:
    """Stop what is running, and end with a best-effort report. A kept job ends. Safe to repeat."""
    return await services.store.steering.finish(job.id)


@router.post("/hold", dependencies=_ADMIN)
async def hold_job(job: OwnJob, services: Provided, body: Hold | None = None) -> Job:
    """Pause the guest, and open an `operator` question. A job that has not started is held as it starts."""
    why = f"An operator holds this job. {body.reason if body else ''}"
    masks = await services.store.secrets.masks_of(job)
    return await services.store.steering.hold(job.id, masks.hide(why.strip()))


@router.post("/release", dependencies=_ADMIN)
async def release_job(job: OwnJob, services: Provided) -> Job:
    return await services.store.steering.end_hold(job.id)
