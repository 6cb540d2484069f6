"""Who is calling, and which jobs are theirs."""

import hmac
import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Annotated

from fastapi import Depends, HTTPException, Request
from fastapi.security import HTTPBearer

from guestyard.settings import KeySettings, Settings
from guestyard.types.errors import ForbiddenError, InvalidRequestError, JobNotFoundError
from guestyard.types.jobs import Job
from guestyard.types.text import is_storable
from guestyard_api.web.services import Provided, Services, services_of

USER_HEADERS = ("X-OpenWebUI-User-Id", "X-Guestyard-User")
EMAIL_HEADERS = ("X-OpenWebUI-User-Email", "X-Guestyard-User-Email")
MAX_HEADER_CHARACTERS = 512

# Only puts the scheme in the API's description.
BEARER = Depends(HTTPBearer(auto_error=False))

_RUN_AGENT = "agents:run:"
# All that a key can reach without jobs:run or admin, by the start of its scope. Any other route refuses it.
_NARROW_ROUTES = {
    "agents:write": {
        "GET /v1/agents",
        "GET /v1/agents/{name}",
        "PUT /v1/agents/{name}",
        "DELETE /v1/agents/{name}",
    },
    _RUN_AGENT: {
        "POST /v1/agents/{name}/runs",
        "POST /v1/uploads",
        "DELETE /v1/uploads/{upload_id}",
        "GET /v1/jobs",
        "GET /v1/jobs/{job_id}",
        "GET /v1/jobs/{job_id}/events",
        "GET /v1/jobs/{job_id}/transcript",
        "GET /v1/jobs/{job_id}/screenshot",
        "GET /v1/jobs/{job_id}/files",
        "GET /v1/jobs/{job_id}/files.zip",
        "GET /v1/jobs/{job_id}/diff",
        "GET /v1/jobs/{job_id}/bundle",
        "GET /v1/jobs/{job_id}/files/{path:path}",
        "POST /v1/jobs/{job_id}/answer",
        "POST /v1/jobs/{job_id}/cancel",
    },
}


def run_scope(agent: str) -> str:
    return _RUN_AGENT + agent


def agents_in(scopes: Iterable[str]) -> frozenset[str]:
    return frozenset(scope.removeprefix(_RUN_AGENT) for scope in scopes if scope.startswith(_RUN_AGENT))


def shared_agents(settings: Settings) -> frozenset[str]:
    """The names that some key has a scope to run. Whoever took one next would get its callers' inputs."""
    return agents_in(scope for key in settings.keys.values() for scope in key.scopes)


@dataclass(frozen=True)
class Caller:
    key_name: str
    key: KeySettings
    user: str | None
    email: str | None = None

    @property
    def owner(self) -> str:
        # A key's name holds no slash, so no user can pass for another key's.
        return f"{self.key_name}/{self.user}" if self.user else self.key_name

    @property
    def only_owner(self) -> str | None:
        """The one owner whose jobs this caller sees, or None for an admin."""
        return None if "admin" in self.key.scopes else self.owner

    @property
    def only_agents(self) -> frozenset[str] | None:
        """Without jobs:run, a key sees only its runs of the agents that it may still run."""
        return None if self.has("jobs:run") else agents_in(self.key.scopes)

    def chat(self, chat_id: str) -> str:
        return f"{self.key_name}/{chat_id}"

    def has(self, scope: str) -> bool:
        return scope in self.key.scopes or "admin" in self.key.scopes

    def require(self, scope: str) -> None:
        if not self.has(scope):
            raise ForbiddenError(f"This key lacks the scope {scope}. Add it to keys.{self.key_name}.scopes.")

    def sees(self, job: Job) -> bool:
        in_scope = self.only_agents is None or job.agent in self.only_agents
        return in_scope and self.only_owner in (None, job.owner)


def _check_route(caller: Caller, request: Request) -> None:
    route = f"{request.method} {getattr(request.scope.get('route'), 'path', '')}"
    for start, routes in _NARROW_ROUTES.items():
        if route in routes and any(scope.startswith(start) for scope in caller.key.scopes):
            return
    caller.require("jobs:run")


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
        if any(hmac.compare_digest(offered, each.get_secret_value().encode()) for each in key.secret):
            users = (header_text(request, header) for header in USER_HEADERS if key.gateway)
            emails = (header_text(request, header) for header in EMAIL_HEADERS if key.gitea_by_email)
            caller = Caller(name, key, next(filter(None, users), None), next(filter(None, emails), None))
            _check_route(caller, request)
            return caller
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
        if caller.sees(job):
            return job
    raise JobNotFoundError


async def _job_in_path(services: Provided, caller: Owner, job_id: str) -> Job:
    return await find_job(services, caller, job_id)


OwnJob = Annotated[Job, Depends(_job_in_path)]
