"""Who is calling, and which jobs are theirs."""

import hmac
import re
from dataclasses import dataclass
from typing import Annotated

from fastapi import Depends, HTTPException, Request
from fastapi.security import HTTPBearer

from guestyard.errors import InvalidRequestError, JobNotFoundError
from guestyard.jobs import Job
from guestyard.settings import KeySettings
from guestyard.text import is_storable
from guestyard_api.services import Provided, Services, services_of

USER_HEADERS = ("X-OpenWebUI-User-Id", "X-Guestyard-User")
MAX_HEADER_CHARACTERS = 512

# Only puts the scheme in the API's description.
BEARER = Depends(HTTPBearer(auto_error=False))


@dataclass(frozen=True)
class Caller:
    key_name: str
    key: KeySettings
    user: str | None

    @property
    def owner(self) -> str:
        # A key's name holds no slash, so no user can pass for another key's.
        return f"{self.key_name}/{self.user}" if self.user else self.key_name

    @property
    def only_owner(self) -> str | None:
        """The one owner whose jobs this caller sees, or None for an admin."""
        return None if "admin" in self.key.scopes else self.owner

    def chat(self, chat_id: str) -> str:
        return f"{self.key_name}/{chat_id}"


def header_text(request: Request, name: str) -> str | None:
    # Starlette reads every header as Latin-1, but most clients send UTF-8.
    text = request.headers.get(name, "")
    try:
        text = text.encode("latin-1").decode()
    except UnicodeDecodeError:
        text = request.headers[name]
    if len(text) > MAX_HEADER_CHARACTERS or not is_storable(text):
        raise InvalidRequestError(name, f"must be text of at most {MAX_HEADER_CHARACTERS} characters")
    return text.strip() or None


async def identify(request: Request, _scheme: Annotated[object, BEARER] = None) -> Caller:
    """The key, with its user if it is a gateway that names one."""
    scheme, _, secret = request.headers.get("Authorization", "").partition(" ")
    offered = secret.strip().encode("latin-1") if scheme.lower() == "bearer" else b""
    for name, key in (await services_of(request)).settings.keys.items():
        if hmac.compare_digest(offered, key.secret.get_secret_value().encode()):
            if not {"jobs:run", "admin"} & set(key.scopes):
                raise HTTPException(403, f"This key lacks the scope jobs:run. Add it to keys.{name}.scopes.")
            users = (header_text(request, header) for header in USER_HEADERS if key.gateway)
            return Caller(name, key, next(filter(None, users), None))
    detail = "Send a valid key in the header `Authorization: Bearer SECRET`."
    raise HTTPException(401, detail, {"WWW-Authenticate": "Bearer"})


Identified = Annotated[Caller, Depends(identify)]


async def with_owner(caller: Identified) -> Caller:
    if caller.key.gateway and not caller.user:
        raise HTTPException(
            400,
            f"This is a gateway key, so name the user in {' or '.join(USER_HEADERS)}. "
            "In Open WebUI, set ENABLE_FORWARD_USER_INFO_HEADERS=true.",
        )
    return caller


Owner = Annotated[Caller, Depends(with_owner)]


async def find_job(services: Services, caller: Caller, job_id: str) -> Job:
    """Someone else's job looks exactly like one that does not exist."""
    if re.fullmatch(r"[0-9a-f]{32}", job_id):
        job = await services.store.jobs.get(job_id)
        if caller.only_owner in (None, job.owner):
            return job
    raise JobNotFoundError


async def _job_in_path(services: Provided, caller: Owner, job_id: str) -> Job:
    return await find_job(services, caller, job_id)


OwnJob = Annotated[Job, Depends(_job_in_path)]
