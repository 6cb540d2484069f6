"""The routes under /v1/jobs."""

import time
from typing import Annotated, get_args

from fastapi import APIRouter, Header, Query, Response

from guestyard.store.needs import require_known_fields
from guestyard.types.errors import ConflictError
from guestyard.types.jobs import Job, State
from guestyard.types.requests import (
    AnswerRequest,
    CancelRequest,
    JobLimits,
    JobRequest,
    RecordedCall,
    ReplayRequest,
    Source,
)
from guestyard.types.transcript import NOT_REPLAYED, Resumed, Transcript, Visit
from guestyard_api.jobs import actions, removal
from guestyard_api.jobs.idempotency import IdempotencyKey, fingerprint, once_for, or_earlier_job
from guestyard_api.web.auth import Owner, OwnJob
from guestyard_api.web.bodies import JsonRoute
from guestyard_api.web.event_stream import EVENTS, event_stream
from guestyard_api.web.links import Linked
from guestyard_api.web.services import Provided
from guestyard_api.web.viewing import Viewed

MAX_WAIT_SECONDS = 86_400
_REPLAYABLE = get_args(RecordedCall.model_fields["name"].annotation)

router = APIRouter(prefix="/v1/jobs", route_class=JsonRoute)


def created(job: Job, response: Response) -> Job:
    response.headers["Location"] = f"{router.prefix}/{job.id}"
    return job


@router.post("", status_code=202)
async def submit_job(
    body: JobRequest,
    services: Provided,
    caller: Owner,
    response: Response,
    idempotency_key: IdempotencyKey = None,
) -> Job:
    once = once_for(idempotency_key, body)
    submitting = actions.submit(services, caller, body, once)
    return created(await or_earlier_job(services.store.jobs, caller.owner, once, submitting), response)


@router.get("/{job_id}")
async def get_job(
    view: Viewed,
    services: Provided,
    wait: Annotated[float, Query(ge=0, le=MAX_WAIT_SECONDS)] = 0,
) -> Job:
    """With `wait`, returns early once the job is final or has an open question."""
    wait = min(wait, view.links.not_after - time.time())
    job = await services.hub.wait(view.job, lambda seen: seen.has_ended or bool(seen.question), wait)
    return await view.of(job)


@router.delete("/{job_id}", status_code=204)
async def delete_job(job: OwnJob, services: Provided) -> None:
    """Removes a finished job for good, with its transcript and files. Projects and followers keep theirs."""
    await removal.delete_job(services, job)


@router.get("/{job_id}/events", response_class=Response, responses={200: EVENTS})
async def stream_events(
    view: Viewed,
    services: Provided,
    last_event_id: Annotated[int, Header(ge=0, lt=10**14)] = 0,
) -> Response:
    """Ends after the final state, or with its link. An owner who watches picks a confirmation up."""
    unseen = view.job.state is State.CONFIRMING and view.job.owner == view.viewer
    return event_stream(services, view.job.id, last_event_id, pick_up=unseen, until=view.links.not_after)


@router.post("/{job_id}/cancel")
async def cancel_job(
    job: OwnJob, services: Provided, links: Linked, body: CancelRequest | None = None
) -> Job:
    """Safe to repeat. The job is `stopping` until its work is saved and its guest is off."""
    return await links.fill(await services.store.jobs.cancel(job.id, discard=bool(body and body.discard)))


@router.post("/{job_id}/answer")
async def answer_job(body: AnswerRequest, job: OwnJob, services: Provided) -> Job:
    return await actions.answer(services, job, body)


@router.get("/{job_id}/transcript")
async def get_transcript(job: OwnJob, services: Provided) -> Transcript:
    return await services.store.jobs.transcript(job.id)


@router.post("/{job_id}/replay", status_code=202)
async def replay_job(
    job: OwnJob,
    services: Provided,
    caller: Owner,
    response: Response,
    body: ReplayRequest | None = None,
    idempotency_key: IdempotencyKey = None,
) -> Job:
    """A new job that runs this one's recorded tool calls on a fresh guest, with no model.

    It has the same setup, variables and network, and only the secrets that are sent now.
    """
    if job.manual:
        raise ConflictError("A manual job cannot be replayed, because its calls are not recorded in full.")
    require_known_fields(await services.store.jobs.needs(job.id), "A replay of this job")
    transcript = await services.store.jobs.transcript(job.id)
    calls = [
        RecordedCall.model_validate(
            {"name": call.name, "arguments": call.arguments_to_replay(), "ok": result.status == "ok"}
        )
        for call, result in transcript.own_calls()
        if call.name in _REPLAYABLE and result.status not in NOT_REPLAYED
    ]
    if not calls:
        raise ConflictError("This job has finished no tool call, so there is nothing to replay.")
    # A kept job had its time again each time that it was sent back to work.
    seconds = job.limits.seconds * (1 + len(transcript.every(Resumed)))
    request = JobRequest(
        script=job.script,
        calls=None if job.script else calls,
        image=job.image,
        files=[file.id for file in job.files],
        source=Source(**dict(job.source)) if job.source and not job.follows else None,
        follows=job.follows,
        limits=JobLimits(seconds=min(seconds, (await services.store.rules()).limits.job_seconds)),
        labels={"replay_of": job.id} | ({"stepped_in": "yes"} if transcript.every(Visit) else {}),
        secrets=body.secrets if body else {},
    ).model_copy(update={"setup": job.setup, "env": job.env, "network": job.network})
    # Not by `request`, which changes with the settings and as the job goes on. Format 1 stored that.
    once = once_for(idempotency_key, "replay", job.id, also=fingerprint(request))
    submitting = actions.submit(services, caller, request, once)
    return created(await or_earlier_job(services.store.jobs, caller.owner, once, submitting), response)
