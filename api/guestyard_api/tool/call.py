"""One call of `vm_agent`: starts, answers or cancels a job, and then waits on it."""

import asyncio
import re
import secrets
from collections.abc import Callable, Coroutine
from dataclasses import dataclass
from typing import Annotated, Literal

from pydantic import BaseModel, BeforeValidator

from guestyard.errors import (
    InvalidRequestError,
    JobNotFoundError,
    QueueFullError,
    StaleQuestionError,
    StoreUnavailableError,
)
from guestyard.jobs import Job, State
from guestyard.requests import PROJECT_NAME, PROJECT_RULE, JobRequest, Text
from guestyard.store.jobs import Once, digest
from guestyard.tasks import background, repeat
from guestyard_api import actions
from guestyard_api.auth import Caller, find_job
from guestyard_api.services import Services
from guestyard_api.tool import strings
from guestyard_api.tool.systems import other_system

MIN_TASK_CHARACTERS = 10
CANCEL_WAIT_SECONDS = 10
WARNING_SECONDS = 24 * 3600

# Small models fill the fields that they do not need with empty strings.
Given = Annotated[
    Text | None, BeforeValidator(lambda value: (value.strip() or None) if isinstance(value, str) else value)
]


class ToolArguments(BaseModel):
    task: Given = None
    os: Given = None
    project: Given = None
    session_id: Given = None
    answer: Annotated[
        Given, BeforeValidator(lambda value: str(value) if type(value) in (int, float) else value)
    ] = None
    cancel: Annotated[bool | None, BeforeValidator(lambda value: None if value == "" else value)] = None


@dataclass(frozen=True)
class ToolCall:
    services: Services
    caller: Caller
    arguments: ToolArguments
    chat_id: str | None
    message_id: str | None
    # Returns when the caller has dropped its connection.
    disconnected: Callable[[], Coroutine[None, None, None]]

    async def reply(self) -> str:
        session = self.arguments.session_id
        try:
            return await (self._continue(session) if session else self._start())
        except JobNotFoundError:
            return strings.cannot(
                "No job has that session_id. Send the exact id from an earlier result, "
                "or leave it out and send task and os to start a new job."
            )
        except (QueueFullError, InvalidRequestError) as error:
            return strings.could_not_start(f"The service said: {str(error).rstrip('.')}.")

    async def _start(self) -> str:
        given = self.arguments
        if given.cancel or (given.answer and not given.task):
            return strings.cannot(
                "answer and cancel need the session_id from the earlier result. Send it too."
            )
        rules = await self.services.store.rules()
        names = ", ".join(rules.images)
        if not given.task or len(given.task) < MIN_TASK_CHARACTERS:
            return strings.cannot(f"Send task, a full description in plain words, and os, one of: {names}.")
        image = rules.find_image(given.os or "")
        if image is None:
            return strings.cannot(f"Send os as one of: {names}. If you are not sure which, ask the user.")
        if given.project and not re.fullmatch(PROJECT_NAME, given.project):
            return strings.cannot(f"Send another project, like tax-report, or none: {PROJECT_RULE}.")

        same_call = digest(self.caller.owner, self.chat_id, given.task, image, given.project)
        mismatch = other_system(given.task, rules.images[image])
        if mismatch and await self.services.store.jobs.first_time(same_call, WARNING_SECONDS):
            return strings.wrong_system(*mismatch, image)
        confirm: Literal["if_watched", "never"] = "if_watched" if self.chat_id else "never"
        request = JobRequest(task=given.task, image=image, project=given.project, confirm=confirm)
        once = (
            Once(f"tool:{same_call}:{self.message_id}", same_call, while_live=True)
            if self.message_id
            else None
        )
        chat = self.caller.chat(self.chat_id) if self.chat_id else None
        return await self._wait(await actions.submit(self.services, self.caller, request, once, chat))

    async def _continue(self, session_id: str) -> str:
        given = self.arguments
        job = await find_job(self.services, self.caller, session_id.strip("\"'").lower())
        if given.cancel:
            return await self._cancel(job)
        if given.answer:
            return await self._answer(job, given.answer)
        if given.task and given.task != job.task:
            return strings.cannot(
                "A new task is a new job: send it without session_id. To wait, send only session_id."
            )
        return await self._wait(job)

    async def _cancel(self, job: Job) -> str:
        was_over = job.state.is_final and not (job.guest and job.guest.state == "stop_pending")
        job = await self.services.store.jobs.cancel(job.id)
        seconds = min(CANCEL_WAIT_SECONDS, self.services.settings.tool.wait_seconds)
        job = await self.services.hub.wait(job, lambda seen: seen.state.is_final, seconds)
        return strings.after_cancel(job, was_over or job.state in (State.DONE, State.FAILED))

    async def _answer(self, job: Job, text: str) -> str:
        if job.question and job.question.kind != "ask":
            return strings.cannot(
                "Only the user can confirm this job, and not through you. "
                f'To wait for that, call again with only session_id "{job.id}".'
            )
        jobs, once = self.services.store.jobs, self.message_id and digest(self.message_id, text)
        try:
            job = await jobs.answer(job.id, job.question.id if job.question else "", None, text, once)
        except StaleQuestionError:
            reply = await self._wait(await jobs.get(job.id))
            return f"{reply}\nNo question was open, so this call's answer was not passed on."
        return await self._wait(job)

    async def _wait(self, job: Job) -> str:
        def needs_reply(seen: Job) -> bool:
            return seen.state.is_final or seen.state is State.WAITING

        jobs, settings, name = self.services.store.jobs, self.services.settings, secrets.token_hex(8)
        async with background(
            self.services.hub.wait(job, needs_reply, settings.tool.wait_seconds),
            self.disconnected(),
            repeat(
                "caller", lambda: jobs.caller(job.id, name, "attached"), settings.worker.lease_seconds / 4
            ),
        ) as (waiting, dropped, _):
            await asyncio.wait((waiting, dropped), return_when=asyncio.FIRST_COMPLETED)
            replied = waiting.done() or self.services.hub.closing
            job = waiting.result() if waiting.done() else job
        # Untold, the store takes us for a process that died, and cancels nothing. After a drop nobody
        # waits for us, so we can wait for Redis.
        while True:
            try:
                await jobs.caller(job.id, name, "replied" if replied else "dropped")
            except StoreUnavailableError:
                if not (replied or self.services.hub.closing):
                    await asyncio.sleep(1)
                    continue
            return strings.standing(job)
