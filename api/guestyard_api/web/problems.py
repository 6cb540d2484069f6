"""Every error as an RFC 9457 problem document."""

import asyncio
from collections.abc import Mapping
from http import HTTPStatus
from typing import Any

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from pydantic import BaseModel
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from guestyard.blobs import BlobStoreError
from guestyard.saves.git import GitError
from guestyard.saves.reading import DamagedSaveError
from guestyard.types import errors
from guestyard.types.requests import explain

MEDIA_TYPE = "application/problem+json"
_MAX_FIELDS = 10
_STATUSES: dict[type[Exception], int] = {
    errors.ForbiddenError: 403,
    errors.NotFoundError: 404,
    errors.ConflictError: 409,
    errors.InvalidRequestError: 422,
    errors.QueueFullError: 429,
    errors.StoreUnavailableError: 503,
    errors.SetupError: 503,
    BlobStoreError: 503,
    GitError: 500,
    DamagedSaveError: 500,
}
_RETRY_AFTER = {429: "30", 503: "2"}


class Problem(BaseModel):
    type: str = "about:blank"
    title: str
    status: int
    detail: str
    field: str | None = None


# For the API's description. Not as `default`, which would also excuse any other status.
DESCRIBED: dict[int | str, dict[str, Any]] = {
    statuses: {"description": "A problem", "content": {MEDIA_TYPE: {"schema": Problem.model_json_schema()}}}
    for statuses in ("4XX", "5XX")
}


def _respond(
    status: int, detail: str, field: str | None = None, headers: Mapping[str, str] | None = None
) -> JSONResponse:
    problem = Problem(title=HTTPStatus(status).phrase, status=status, detail=detail, field=field)
    retry = {"Retry-After": _RETRY_AFTER[status]} if status in _RETRY_AFTER else {}
    return JSONResponse(
        problem.model_dump(exclude_none=True), status, {**retry, **(headers or {})}, MEDIA_TYPE
    )


def _invalid(error: RequestValidationError) -> JSONResponse:
    # The first part of a location only says body, query or header.
    found = [
        explain(detail | {"loc": detail["loc"][1:] or ["body"]}) for detail in error.errors()[:_MAX_FIELDS]
    ]
    return _respond(422, "; ".join(f"{field}: {message}" for field, message in found), found[0][0])


def _wrong_method(request: Request, error: HTTPException) -> JSONResponse:
    # Starlette names the methods of the path's first route only.
    path = getattr(request.scope.get("route"), "path_format", None)
    described = ", ".join(request.app.openapi()["paths"].get(path, ())).upper()
    allowed = described or (error.headers or {}).get("Allow", "GET")
    return _respond(405, f"This path takes only {allowed}.", headers={"Allow": allowed})


async def _handle(request: Request, error: Exception) -> JSONResponse:
    if isinstance(error, RequestValidationError):
        return _invalid(error)
    if isinstance(error, HTTPException) and error.status_code == 405:
        return _wrong_method(request, error)
    if isinstance(error, HTTPException):
        return _respond(error.status_code, error.detail, headers=error.headers)
    if isinstance(error, errors.InvalidRequestError):
        return _respond(422, f"{error.field}: {error}", error.field)
    if isinstance(error, errors.StoreUnavailableError):
        # Its own text names Redis's address, which is the operator's business.
        return _respond(503, "Redis is not available. Try again shortly.")
    for kind, status in _STATUSES.items():
        if isinstance(error, kind):
            return _respond(status, str(error))
    return _respond(500, "The API failed. Its log has the cause.")


class _AnswerWhenCut:
    """A stopping server cancels the requests that outlast its grace. Its own 500 would not be retried."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        answered = False

        async def noted(message: Message) -> None:
            nonlocal answered
            answered = True
            await send(message)

        try:
            await self._app(scope, receive, noted)
        except asyncio.CancelledError:
            if answered:
                raise
            await _respond(503, "This process is stopping. Try again shortly.")(scope, receive, send)


def install_handlers(app: FastAPI) -> None:
    app.add_middleware(_AnswerWhenCut)
    for kind in (RequestValidationError, HTTPException, *_STATUSES, Exception):
        app.add_exception_handler(kind, _handle)
