"""Builds a job from a saved agent and one caller's inputs."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial

from pydantic import ValidationError

from guestyard.store.agents import AgentNotFoundError, StoredAgent
from guestyard.store.jobs import Once
from guestyard.types.agents import Agent, AgentDefinition, RunRequest
from guestyard.types.errors import ConflictError, InvalidRequestError
from guestyard.types.jobs import Job
from guestyard.types.masks import Masks
from guestyard.types.requests import ConfirmMode, JobLimits, JobRequest, explain
from guestyard.types.spec import InputFile, JobSpec, PastMessage, ProjectRef
from guestyard_api.jobs import actions, origins
from guestyard_api.jobs.pasted_secrets import hidden, refuse_in_names
from guestyard_api.jobs.result_schemas import check_schema
from guestyard_api.web.auth import Caller
from guestyard_api.web.services import Services


@dataclass(frozen=True)
class _Past:
    history: list[PastMessage] = field(default_factory=list)
    files: list[InputFile] = field(default_factory=list)
    # In a conversation: its index of jobs, and the newest of them.
    thread: str | None = None
    last: Job | None = None


async def save(services: Services, caller: Caller, name: str, definition: AgentDefinition) -> Agent:
    """The author hears of a wrong image, model or limit now, so that the callers do not."""
    secrets = definition.secrets
    if secrets is None:
        secrets = await _secrets_so_far(services, caller, name)
    masks = Masks(secrets.items())
    try:
        fields = hidden(definition, masks).model_dump() | {"secret_names": sorted(secrets)}
        checked = AgentDefinition.model_validate(fields | {"secrets": secrets})
    except ValidationError as error:
        field, why = explain(error.errors()[0])
        raise InvalidRequestError(field or "secrets", why) from None
    refuse_in_names(await _spec(services, checked, "A trial.", "never"), masks)
    await check_schema(services, checked.result_schema)
    # Those that stay are not written again, which could undo a change made meanwhile.
    checked.secrets = definition.secrets
    return await services.store.agents.save(name, checked, caller.owner, is_admin=caller.has("admin"))


async def _secrets_so_far(services: Services, caller: Caller, name: str) -> dict[str, str]:
    try:
        stored = await services.store.agents.stored(name)
    except AgentNotFoundError:
        return {}
    return stored.secrets if caller.only_owner in (None, stored.agent.author) else {}


async def start(
    services: Services, caller: Caller, stored: StoredAgent, request: RunRequest, once: Once | None
) -> Job:
    """`request` has been masked with the agent's secrets."""
    agent, masks = stored.agent, Masks(stored.secrets.items())
    try:
        spec = await _spec(services, agent, request.message, caller.key.confirm)
    except InvalidRequestError as error:
        why = f"This agent cannot run as it is saved, so its author must change it. {error.field}: {error}."
        raise ConflictError(why) from None
    past = await (_remembered if request.conversation else _supplied)(services, caller, agent, request)
    # Always the caller's uploads, whoever the agent runs as.
    files = await services.store.uploads.resolve(caller.owner, request.files)
    inputs = {
        "agent": agent.name,
        "agent_version": agent.version,
        "instructions": agent.instructions,
        "tools": agent.tools,
        "run_as": agent.author if agent.run_as_author else None,
        "starts_from": ProjectRef(owner=agent.author, name=agent.project) if agent.project else None,
        "conversation": request.conversation,
        "history": past.history,
        "files": _newest_of_each_name([*past.files, *files]),
    }
    spec = spec.model_copy(update=inputs)
    refuse_in_names(spec, masks)
    newest = past.thread and (past.last.id if past.last else "")
    submit = partial(
        services.store.jobs.submit,
        caller.owner,
        spec,
        (),
        once,
        past.thread,
        newest,
        secret_values=stored.secrets,
    )
    return await origins.submit_after(services, past.last, spec, submit, masks)


async def _spec(
    services: Services, agent: Agent | AgentDefinition, message: str, confirm: ConfirmMode
) -> JobSpec:
    # An agent's project is only lent, so it becomes `starts_from`.
    names = (AgentDefinition.model_fields.keys() & JobRequest.model_fields.keys()) - {"project"}
    shared = agent.model_dump(include=names)
    shared["limits"] = agent.limits.model_dump(include=set(JobLimits.model_fields))
    # Marks may have made the message longer than a request's can be.
    request = JobRequest(task="A task.", **shared).model_copy(update={"task": message})
    spec = actions.job_spec(request, confirm, await services.store.rules(), services.settings)
    return spec.model_copy(update={"secret_names": agent.secret_names})


async def _supplied(services: Services, caller: Caller, _agent: Agent, request: RunRequest) -> _Past:
    files: list[InputFile] = []
    for number, message in enumerate(request.history):
        files += await services.store.uploads.resolve(caller.owner, message.files, f"history.{number}.files")
    return _Past([PastMessage(role=message.role, text=message.text) for message in request.history], files)


async def _remembered(services: Services, caller: Caller, agent: Agent, request: RunRequest) -> _Past:
    # A chat's own index starts with a key's name, so never with a bracket.
    thread = repr([caller.owner, agent.name, agent.author, request.conversation])
    newest = (await services.store.jobs.page(chat=thread, limit=1)).jobs
    if not newest:
        return _Past(thread=thread)
    last = newest[0]
    files: list[InputFile] = []
    # Otherwise they are among its files, as it left them.
    for file in () if last.started_at and last.saved else last.files:
        with suppress(InvalidRequestError):
            files += await services.store.uploads.resolve(caller.owner, [file.id])
    return _Past(files=files, thread=thread, last=last)


def _newest_of_each_name(files: Sequence[InputFile]) -> list[InputFile]:
    return list({file.name.casefold(): file for file in files}.values())
