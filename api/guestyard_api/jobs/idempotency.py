"""Makes a repeated request with an Idempotency-Key give the same job, on any version of the API."""

from collections.abc import Awaitable
from typing import Annotated

from fastapi import Header
from pydantic import BaseModel

from guestyard.store.jobs import JobStore, Once, digest
from guestyard.types.agents import EarlierMessage, RunRequest
from guestyard.types.errors import ConflictError, InvalidRequestError
from guestyard.types.jobs import Job
from guestyard.types.masks import Masks
from guestyard.types.requests import JobLimits, JobRequest, RecordedCall
from guestyard_api.jobs.pasted_secrets import hidden

IdempotencyKey = Annotated[str | None, Header(max_length=512)]

# Stored fingerprints hold these fields even at their defaults. Never add to them: any other field counts
# only when it is used, so versions that differ in it agree on every request that both can read.
_ALWAYS_COUNTED: dict[type[BaseModel], str] = {
    JobRequest: "task script calls image project model confirm unattended limits labels checks plan files",
    JobLimits: "seconds steps tokens cost",
    RecordedCall: "name arguments ok",
    RunRequest: "message files history conversation",
    EarlierMessage: "role text files",
}


def _counted(value: object) -> object:
    if isinstance(value, list):
        return [_counted(each) for each in value]
    if isinstance(value, dict):
        return {name: _counted(each) for name, each in value.items()}
    if not isinstance(value, BaseModel):
        return value
    if isinstance(value, JobRequest) and value.secrets:
        # Only their names count. A digest outlives the job, and would let anyone who has it test guesses.
        value = hidden(value, Masks(value.secrets.items()))
        value = value.model_copy(update={"secrets": dict.fromkeys(value.secrets)})
    always = next((names.split() for kind, names in _ALWAYS_COUNTED.items() if isinstance(value, kind)), [])
    fields = type(value).model_fields
    return {name: _counted(each) for name, each in value if name in always or each != fields[name].default}


def fingerprint(*request: object) -> str:
    return digest(*map(_counted, request))


def once_for(key: str | None, *request: object, also: str | None = None) -> Once | None:
    return Once(f"job:{key}", fingerprint(*request), also=also) if key else None


async def or_earlier_job(jobs: JobStore, owner: str, once: Once | None, submitting: Awaitable[Job]) -> Job:
    """A repeat gets its job even if it could not be submitted now, as when its model has been removed."""
    try:
        return await submitting
    except (InvalidRequestError, ConflictError):
        if once and (job := await jobs.made_by(owner, once)):
            return job
        raise
