"""The routes under /v1/agents."""

from typing import Annotated

from fastapi import APIRouter, Depends, Response

from guestyard.store.agents import AgentNotFoundError, StoredAgent
from guestyard.store.needs import require_known_fields
from guestyard.types.agents import Agent, AgentDefinition, AgentList, RunRequest
from guestyard.types.errors import ForbiddenError
from guestyard.types.jobs import Job
from guestyard.types.masks import Masks
from guestyard.types.requests import AGENT_NAME, AGENT_RULE, matching
from guestyard_api.jobs import agent_runs
from guestyard_api.jobs.idempotency import IdempotencyKey, once_for, or_earlier_job
from guestyard_api.jobs.pasted_secrets import hidden
from guestyard_api.routes.jobs import created
from guestyard_api.web.auth import Caller, Owner, run_scope, shared_agents
from guestyard_api.web.bodies import JsonRoute
from guestyard_api.web.services import Provided

router = APIRouter(prefix="/v1/agents", route_class=JsonRoute)

Name = Annotated[str, matching(AGENT_NAME, AGENT_RULE)]


async def _writer(caller: Owner) -> Caller:
    caller.require("agents:write")
    return caller


Writer = Annotated[Caller, Depends(_writer)]


@router.get("")
async def list_agents(services: Provided, caller: Writer) -> AgentList:
    """The caller's own, or all for an admin."""
    return AgentList(agents=await services.store.agents.all(caller.only_owner))


@router.put("/{name}")
async def save_agent(name: Name, body: AgentDefinition, services: Provided, caller: Writer) -> Agent:
    """Makes or replaces it. The first writer is its author, and submitted jobs do not change."""
    if body.run_as_author:
        caller.require("jobs:run")
    return await agent_runs.save(services, caller, name, body)


@router.get("/{name}")
async def get_agent(name: Name, services: Provided, caller: Writer) -> Agent:
    agent = await services.store.agents.get(name)
    if caller.only_owner not in (None, agent.author):
        raise AgentNotFoundError
    return agent


@router.delete("/{name}", status_code=204)
async def delete_agent(name: Name, services: Provided, caller: Writer) -> None:
    """Its runs go on. A name that a key may run stays its author's, until an admin deletes it."""
    is_shared = name in shared_agents(services.settings)
    is_admin = caller.has("admin")
    await services.store.agents.delete(
        name, caller.owner, is_admin=is_admin, keep_name=is_shared and not is_admin
    )


async def _runnable(name: Name, services: Provided, caller: Owner) -> StoredAgent:
    """An author who could submit the same job directly needs no scope for it."""
    if not (caller.has("agents:write") and caller.has("jobs:run")):
        caller.require(run_scope(name))
    stored = await services.store.agents.stored(name)
    agent = stored.agent
    if agent.author != caller.owner:
        caller.require(run_scope(name))
    if agent.run_as_author and not _may_lend(services, agent.author):
        raise ForbiddenError("This agent runs as its author, whose key is gone or may no longer run jobs.")
    require_known_fields(stored.needs, "This agent")
    return stored


def _may_lend(services: Provided, author: str) -> bool:
    key_name = author.partition("/")[0]
    key = services.settings.keys.get(key_name)
    return key is not None and Caller(key_name, key, None).has("jobs:run")


@router.post("/{name}/runs", status_code=202)
async def run_agent(
    body: RunRequest,
    stored: Annotated[StoredAgent, Depends(_runnable)],
    services: Provided,
    caller: Owner,
    response: Response,
    idempotency_key: IdempotencyKey = None,
) -> Job:
    """A job that the caller owns, built from the agent as it stands now."""
    body = hidden(body, Masks(stored.secrets.items()))
    once = once_for(idempotency_key, stored.agent.name, body)
    starting = agent_runs.start(services, caller, stored, body, once)
    return created(await or_earlier_job(services.store.jobs, caller.owner, once, starting), response)
