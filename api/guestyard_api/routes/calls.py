"""The routes by which a job's owner runs tools in its guest."""

import math
from typing import Annotated, Any

from fastapi import APIRouter, Path, Query, Request, Response

from guestyard.store.calls import Offsets
from guestyard.types.calls import CALL_ID, MAX_CALL_BYTES, CallRequest, CallResult, StreamName
from guestyard_api.jobs.calls import Patience, make_call, open_stream, picture_of, wait_for_call
from guestyard_api.jobs.idempotency import IdempotencyKey
from guestyard_api.routes.jobs import MAX_WAIT_SECONDS
from guestyard_api.routes.screenshots import PngResponse, png_response
from guestyard_api.web.auth import BEARER
from guestyard_api.web.bodies import JsonRoute
from guestyard_api.web.downloads import Download, headers_for
from guestyard_api.web.entering import JobToEnter, QuickEntrance
from guestyard_api.web.services import Provided


class _LargeJsonRoute(JsonRoute):
    max_body_bytes = MAX_CALL_BYTES


router = APIRouter(prefix="/v1/jobs/{job_id}", route_class=_LargeJsonRoute)

CallId = Annotated[str, Path(pattern=CALL_ID)]
Wait = Annotated[float, Query(ge=0, le=MAX_WAIT_SECONDS)]
Offset = Annotated[int | None, Query(ge=0, lt=2**50)]
_RUNNING: dict[int | str, dict[str, Any]] = {202: {"model": CallResult, "description": "It is still running"}}


def _patience(request: Request, wait: float | None, stdout: int | None, stderr: int | None) -> Patience:
    after = None if stdout is None and stderr is None else Offsets(stdout or 0, stderr or 0)
    return Patience(math.inf if wait is None else wait, after, request.is_disconnected)


def _respond(result: CallResult) -> Response:
    text = result.model_dump_json(include=set(CallResult.model_fields))
    return Response(text, 202 if result.status == "running" else 200, media_type="application/json")


@router.post("/calls", response_model=CallResult, responses=_RUNNING, dependencies=[BEARER])
async def call_tool(
    body: CallRequest,
    entrance: QuickEntrance,
    request: Request,
    idempotency_key: IdempotencyKey = None,
    wait: Annotated[float | None, Query(ge=0, le=MAX_WAIT_SECONDS)] = None,
    stdout_from: Offset = None,
    stderr_from: Offset = None,
) -> Response:
    """Runs one tool in the job's guest, at most once for each `Idempotency-Key`, and waits for its result.

    It returns 202 after `wait` seconds, or once `exec` has output beyond `stdout_from` or `stderr_from`.
    """
    patience = _patience(request, wait, stdout_from, stderr_from)
    return _respond(await make_call(*entrance, body, idempotency_key, patience))


@router.get("/calls/{call_id}", response_model=CallResult, responses=_RUNNING)
async def get_call(
    job: JobToEnter,
    services: Provided,
    request: Request,
    call_id: CallId,
    wait: Wait = 0,
    stdout_from: Offset = None,
    stderr_from: Offset = None,
) -> Response:
    """Goes on waiting for a call, or gives its result again."""
    patience = _patience(request, wait, stdout_from, stderr_from)
    return _respond(await wait_for_call(services, job, call_id, patience))


@router.post("/calls/{call_id}/cancel", response_model=CallResult, responses=_RUNNING)
async def cancel_call(
    job: JobToEnter, services: Provided, request: Request, call_id: CallId, wait: Wait = 0
) -> Response:
    """Stops a command with all that it has started, or sees that it never starts. Safe to repeat."""
    patience = _patience(request, wait, None, None)
    return _respond(await wait_for_call(services, job, call_id, patience, stop=True))


@router.get("/calls/{call_id}/streams/{name}", response_class=Download)
async def download_stream(
    job: JobToEnter,
    services: Provided,
    call_id: CallId,
    name: StreamName,
    start: Annotated[int, Query(ge=0, lt=2**50)] = 0,
) -> Download:
    """The bytes of a stream for which the call's result gives a `url`."""
    chunks, size = await open_stream(services, job, call_id, name, start)
    return Download(chunks, headers=headers_for(name, size))


@router.get("/calls/{call_id}/picture", response_class=PngResponse)
async def download_picture(job: JobToEnter, services: Provided, call_id: CallId) -> PngResponse:
    """The screen as a call left it, or the image that it read."""
    return png_response(
        await picture_of(services, job, await wait_for_call(services, job, call_id, Patience(0)))
    )


@router.post("/keep-alive", status_code=204)
async def keep_alive(job: JobToEnter, services: Provided) -> None:
    """Counts as a use of the guest, so that `limits.idle_seconds` and `limits.keep_seconds` start again."""
    await services.store.calls.keep_alive(job.id)
