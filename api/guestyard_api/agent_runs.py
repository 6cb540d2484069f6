"""Builds a job from a saved agent and one caller's inputs."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field

from guestyard.agents import MAX_TURNS, Agent, AgentDefinition, RunRequest
from guestyard.errors import ConflictError, InvalidRequestError
from guestyard.jobs import InputFile, Job, JobSpec, ProjectRef, Turn
from guestyard.requests import ConfirmMode, JobRequest
from guestyard.store.jobs import Once
from guestyard_api import actions
from guestyard_api.auth import Caller
from guestyard_api.services import Services

# A conversation forgets its oldest turns beyond this, since every run stores them all again.
MAX_HISTORY_CHARACTERS = 200_000


@dataclass(frozen=True)
class _Past:
    history: list[Turn] = field(default_factory=list)
    files: list[InputFile] = field(default_factory=list)
    # In a conversation: its index of jobs, and the newest of them.
    thread: str | None = None
    follows: str | None = None


async def check_runnable(services: Services, definition: AgentDefinition) -> None:
    """So that the author hears of a wrong image, model or limit, and not the callers."""
    await _spec(services, definition, "A trial.", "never")


async def start(
    services: Services, caller: Caller, agent: Agent, request: RunRequest, once: Once | None
) -> Job:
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
    return await services.store.jobs.submit(caller.owner, spec, (), once, past.thread, past.follows)


async def _spec(services: Services, agent: AgentDefinition, message: str, confirm: ConfirmMode) -> JobSpec:
    shared = agent.model_dump(include={"image", "model", "limits", "checks", "plan", "unattended"})
    return actions.job_spec(JobRequest(task=message, **shared), confirm, await services.store.rules())


async def _supplied(services: Services, caller: Caller, _agent: Agent, request: RunRequest) -> _Past:
    files: list[InputFile] = []
    for number, message in enumerate(request.history):
        files += await services.store.uploads.resolve(caller.owner, message.files, f"history.{number}.files")
    return _Past([Turn(role=message.role, text=message.text) for message in request.history], files)


async def _remembered(services: Services, caller: Caller, agent: Agent, request: RunRequest) -> _Past:
    # A chat's own index starts with a key's name, so never with a bracket.
    thread = repr([caller.owner, agent.name, agent.author, request.conversation])
    newest = (await services.store.jobs.page(chat=thread, limit=1)).jobs
    if not newest:
        return _Past(thread=thread, follows="")
    last = newest[0]
    history, files = list(last.history), []
    # A message that was declined, or never ran, was not said to the agent.
    if last.started_at:
        history += [Turn(role="user", text=last.task or ""), Turn(role="assistant", text=last.report or "")]
    for file in last.files:
        with suppress(InvalidRequestError):
            files += await services.store.uploads.resolve(caller.owner, [file.id])
    return _Past(_latest(history), files, thread, last.id)


def _latest(history: list[Turn]) -> list[Turn]:
    history = history[-MAX_TURNS:]
    while sum(len(turn.text) for turn in history) > MAX_HISTORY_CHARACTERS:
        history = history[2:]
    return history


def _newest_of_each_name(files: Sequence[InputFile]) -> list[InputFile]:
    return list({file.name.casefold(): file for file in files}.values())
