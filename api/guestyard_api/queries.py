"""Refuses a query parameter that its route does not have, so that a mistyped filter is never ignored."""

from collections.abc import Iterator

from fastapi import Request
from fastapi.dependencies.models import Dependant
from fastapi.exceptions import RequestValidationError
from fastapi.security import APIKeyQuery

from guestyard_api.auth import identify


def _with_dependencies(dependant: Dependant) -> Iterator[Dependant]:
    yield dependant
    for each in dependant.dependencies:
        yield from _with_dependencies(each)


async def refuse_unknown_parameters(request: Request) -> None:
    if not request.query_params:
        return
    parts = list(_with_dependencies(request.scope["route"].dependant))
    known = {field.alias for part in parts for field in part.query_params}
    known |= {part.call.model.name for part in parts if isinstance(part.call, APIKeyQuery)}
    if unknown := [name for name in request.query_params if name not in known]:
        if any(part.call is identify for part in parts):
            # A missing key is reported first, as it is for a bad body.
            await identify(request)
        message = f"there is no such query parameter; this route takes {', '.join(sorted(known)) or 'none'}"
        raise RequestValidationError(
            [{"type": "unknown_parameter", "loc": ("query", name), "msg": message} for name in unknown]
        )
