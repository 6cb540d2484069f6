"""The list of jobs, and its filters."""

from datetime import UTC
from typing import Annotated

from fastapi import APIRouter, Query
from pydantic import AfterValidator

from guestyard.store.search import JobFilter, words_of
from guestyard.types.errors import InvalidRequestError
from guestyard.types.jobs import Acceptance, JobPage, State
from guestyard.types.requests import PROJECT_NAME, PROJECT_RULE, matching
from guestyard.types.times import seconds_since_1970
from guestyard_api.web.auth import Owner
from guestyard_api.web.links import Linked
from guestyard_api.web.owners import MAX_OWNER_CHARACTERS
from guestyard_api.web.services import Provided

router = APIRouter(prefix="/v1/jobs")

_ID_START = matching("[0-9a-f]{1,32}", "must be the start of a job's id: up to 32 of 0-9 and a-f")


def _known(state: State | None) -> State | None:
    if state is not None and state not in list(State):
        raise ValueError(f"must be one of: {', '.join(State)}")
    return state


def _milliseconds(since: str) -> int:
    try:
        seconds = seconds_since_1970(since, UTC)
    except ValueError as error:
        raise InvalidRequestError("since", str(error)) from None
    # Rounded down, as a job's times are, once the float's own error is gone.
    return round(seconds * 10**6) // 1000


@router.get("")
async def list_jobs(
    services: Provided,
    caller: Owner,
    links: Linked,
    label: Annotated[
        list[str], Query(default_factory=list, max_length=32, description="Each is NAME=VALUE.")
    ],
    state: Annotated[State | None, AfterValidator(_known)] = None,
    q: Annotated[str, Query(max_length=1000, description="Words of the task, script or report.")] = "",
    project: Annotated[Annotated[str, matching(PROJECT_NAME, PROJECT_RULE)] | None, Query()] = None,
    owner: Annotated[str | None, Query(min_length=1, max_length=MAX_OWNER_CHARACTERS)] = None,
    acceptance: Acceptance | None = None,
    since: Annotated[
        str | None, Query(description="Seconds since 1970, or an ISO 8601 date or time.")
    ] = None,
    id_prefix: Annotated[Annotated[str, _ID_START] | None, Query()] = None,
    cursor: Annotated[int | None, Query(ge=0, lt=10**14)] = None,
    limit: Annotated[int, Query(ge=1, le=200)] = 50,
) -> JobPage:
    """The jobs that pass every filter, newest first."""
    if not all("=" in each for each in label):
        raise InvalidRequestError("label", "must be NAME=VALUE")
    wanted = JobFilter(
        words=words_of(q),
        labels=frozenset(label),
        project=project,
        acceptance=acceptance,
        since_ms=None if since is None else _milliseconds(since),
        id_prefix=id_prefix,
        agents=caller.only_agents,
    )
    if owner and caller.only_owner not in (None, owner):
        return JobPage(jobs=[])
    page = await services.store.jobs.page(
        owner=owner or caller.only_owner, state=state, before=cursor, limit=limit, matching=wanted
    )
    return JobPage(jobs=[await links.fill(job) for job in page.jobs], next=page.next)
