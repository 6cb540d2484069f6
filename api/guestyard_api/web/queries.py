"""Refuses a query parameter that its route does not have, or a repeated one, so that no filter is ignored."""

from collections import Counter
from collections.abc import Iterator
from typing import get_origin

from fastapi import Request
from fastapi.dependencies.models import Dependant
from fastapi.exceptions import RequestValidationError
from fastapi.security import APIKeyQuery

from guestyard_api.web.auth import identify


def _with_dependencies(dependant: Dependant) -> Iterator[Dependant]:
    yield dependant
    for each in dependant.dependencies:
        yield from _with_dependencies(each)


async def refuse_unknown_parameters(request: Request) -> None:
    if not request.query_params:
        return
    parts = list(_with_dependencies(request.scope["route"].dependant))
    fields = [field for part in parts for field in part.query_params]
    lists = {field.alias for field in fields if get_origin(field.field_info.annotation) is list}
    known = {field.alias for field in fields}
    known |= {part.call.model.name for part in parts if isinstance(part.call, APIKeyQuery)}
    unknown = f"there is no such query parameter; this route takes {', '.join(sorted(known)) or 'none'}"
    faults = {
        name: "it takes one value; give it once" if name in known else unknown
        for name, times in Counter(name for name, _ in request.query_params.multi_items()).items()
        if name not in known or (times > 1 and name not in lists)
    }
    if faults:
        if any(part.call is identify for part in parts):
            # A missing key is reported first, as it is for a bad body.
            await identify(request)
        raise RequestValidationError(
            [{"type": "bad_parameter", "loc": ("query", name), "msg": why} for name, why in faults.items()]
        )
