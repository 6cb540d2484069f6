"""One call of `vm_agent`: starts, answers or cancels a job, and then waits on it."""

import asyncio
import re
import secrets
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Annotated, Self

import anyio
from fastapi import Request
from pydantic import BaseModel, BeforeValidator
from tenacity import retry_if_exception_type, wait_fixed

from guestyard.common.retries import attempts
from guestyard.common.tasks import background, repeat
from guestyard.links import Links
from guestyard.store.jobs import Once, digest
from guestyard.types.errors import (
    ConflictError,
    InvalidRequestError,
    JobNotFoundError,
    QueueFullError,
    StaleQuestionError,
    StoreUnavailableError,
)
from guestyard.types.jobs import Job, Message, Reason, State
from guestyard.types.requests import PROJECT_NAME, PROJECT_RULE, ConfirmMode, Decision, JobRequest, Text
from guestyard_api.chat_tool import strings
from guestyard_api.chat_tool.dialogs import Dialog, Response, is_edited
from guestyard_api.chat_tool.systems import other_system
from guestyard_api.jobs import actions
from guestyard_api.web.auth import Caller, find_job, header_text
from guestyard_api.web.services import Services
from guestyard_api.web.viewing import view_link

MIN_TASK_CHARACTERS = 10
CANCEL_WAIT_SECONDS = 10
WARNING_SECONDS = 24 * 3600
REPORT_SECONDS = 0.25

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
class Origin:
    """Where a call comes from, and what the client there can do."""

    chat_id: str | None
    message_id: str | None
    links: Links
    confirm: ConfirmMode
    wait_seconds: float
    shows_dialogs: bool = False
    # Told of the job at once, and whenever it may have changed.
    on_change: Callable[[Job], Awaitable[None]] | None = None

    @classmethod
    def of(cls, request: Request, services: Services) -> Self:
        chat_id = header_text(request, "X-OpenWebUI-Chat-Id")
        return cls(
            chat_id,
            header_text(request, "X-OpenWebUI-Message-Id"),
            Links(services.settings, services.store, str(request.base_url)),
            "if_watched" if chat_id else "never",
            services.settings.tool.wait_seconds,
        )


@dataclass(frozen=True)
class Reply:
    text: str
    # For the person, in place of the text for the model.
    dialog: Dialog | None = None
    # The job, if only the wait has ended.
    unfinished: str | None = None


@dataclass(frozen=True)
class ToolCall:
    services: Services
    caller: Caller
    origin: Origin
    arguments: ToolArguments
    # These two come from the client, never from its model.
    response: Response | None = None
    files: list[str] = field(default_factory=list)
    dropped: asyncio.Event = field(default_factory=asyncio.Event)

    async def reply(self) -> Reply:
        """Being cancelled counts as `dropped`. The work has its own task, so that it can record that."""
        work = asyncio.create_task(self._reply())
        try:
            return await asyncio.shield(work)
        finally:
            self.dropped.set()
            with anyio.CancelScope(shield=True):
                await asyncio.wait([work])

    async def _reply(self) -> Reply:
        session = self.arguments.session_id
        try:
            if self.response:
                return await self._respond(self.response)
            return await (self._continue(session) if session else self._start())
        except JobNotFoundError:
            return _cannot(
                "No job has that session_id. Send the exact id from an earlier result, "
                "or leave it out and send task and os to start a new job."
            )
        except (QueueFullError, InvalidRequestError) as error:
            return Reply(strings.could_not_start(f"The service said: {str(error).rstrip('.')}."))

    async def _start(self) -> Reply:
        given, origin = self.arguments, self.origin
        if given.cancel or (given.answer and not given.task):
            return _cannot("answer and cancel need the session_id from the earlier result. Send it too.")
        rules = await self.services.store.rules()
        names = ", ".join(rules.images)
        if not given.task or len(given.task) < MIN_TASK_CHARACTERS:
            return _cannot(f"Send task, a full description in plain words, and os, one of: {names}.")
        image = rules.find_image(given.os or "")
        if image is None:
            return _cannot(f"Send os as one of: {names}. If you are not sure which, ask the user.")
        if given.project and not re.fullmatch(PROJECT_NAME, given.project):
            return _cannot(f"Send another project, like tax-report, or none: {PROJECT_RULE}.")

        same_call = digest(self.caller.owner, origin.chat_id, given.task, image, given.project)
        mismatch = other_system(given.task, rules.images[image])
        if mismatch and await self.services.store.jobs.first_time(same_call, WARNING_SECONDS):
            return Reply(strings.wrong_system(*mismatch, image))
        request = JobRequest(
            task=given.task, image=image, project=given.project, confirm=origin.confirm, files=self.files
        )
        once = Once(f"tool:{same_call}:{origin.message_id}", same_call, while_live=True)
        job = await self._submit(request, once if origin.message_id else None)
        # With no chat there is no filter, so only the model can tell the person where to confirm.
        return await self._wait(job, until_confirmed=bool(origin.chat_id))

    async def _submit(self, request: JobRequest, once: Once | None) -> Job:
        chat = self.caller.chat(self.origin.chat_id) if self.origin.chat_id else None
        return await actions.submit(self.services, self.caller, request, once, chat)

    async def _continue(self, session_id: str) -> Reply:
        given = self.arguments
        job = await find_job(self.services, self.caller, session_id.strip("\"'").lower())
        if given.cancel:
            return await self._cancel(job)
        if given.answer:
            return await self._answer(job, given.answer)
        if given.task and given.task != job.task:
            return _cannot(
                "A new task is a new job: send it without session_id. To wait, send only session_id."
            )
        return await self._wait(job)

    async def _cancel(self, job: Job) -> Reply:
        was_over = job.state.is_final and not (job.guest and job.guest.state == "stop_pending")
        job = await self.services.store.jobs.cancel(job.id)
        seconds = min(CANCEL_WAIT_SECONDS, self.origin.wait_seconds)
        job = await self.services.hub.wait(job, lambda seen: seen.state.is_final, seconds)
        return Reply(strings.after_cancel(job, was_over or job.state in (State.DONE, State.FAILED)))

    async def _answer(self, job: Job, text: str) -> Reply:
        store, once = self.services.store, self.origin.message_id and digest(self.origin.message_id, text)
        if job.is_kept and job.kind == "task":
            message = Message(text=(await store.secrets.masks_of(job)).hide(text))
            try:
                return await self._wait(await store.steering.tell(job.id, message, once))
            except ConflictError as error:
                return _cannot(str(error))
        if job.question and (job.question.kind != "ask" or job.question.plan):
            return _cannot(strings.not_for_the_model(job, self.origin.links.base))
        jobs = store.jobs
        try:
            job = await jobs.answer(job.id, job.question.id if job.question else "", None, text, once)
        except StaleQuestionError:
            reply = await self._wait(await jobs.get(job.id))
            note = "No question was open, so this call's answer was not passed on."
            return replace(reply, text=f"{reply.text}\n{note}")
        return await self._wait(job)

    async def _respond(self, response: Response) -> Reply:
        """Safe to repeat: once the question is settled, by whomever, this only waits."""
        job = await find_job(self.services, self.caller, response.session_id)
        text, question = (response.text or "").strip(), job.question
        if question and question.id == response.question_id and question.kind in ("confirm", "ask"):
            if question.kind == "confirm" and response.action == "dismiss":
                return Reply(strings.not_confirmed(job, self.origin.links.base))
            if question.kind == "ask" and not (response.action == "accept" and text):
                return Reply(await self._standing(job))
            edited = is_edited(question.text, text)
            decision: Decision = "cancel" if response.action == "decline" else "change" if edited else "run"
            job = await self._settle(job, decision if question.kind == "confirm" else None, text)
        # A word or two in place of the task is a remark, which goes to the model.
        is_edit = job.reason is Reason.CHANGE_REQUESTED and job.report == text
        # A job is not made again here if it would lose an agent's rules, its secrets, or its files.
        is_plain = not (job.agent or job.secret_names or job.setup or job.source or job.follows)
        if is_edit and job.task and is_plain and len(text) >= MIN_TASK_CHARACTERS:
            job = await self._run_edited(job, text)
        return await self._wait(job)

    async def _run_edited(self, old: Job, task: str) -> Job:
        request = JobRequest(
            **old.model_dump(
                include={"image", "project", "model", "checks", "plan", "limits", "env", "network"}
            ),
            task=task,
            result_schema=old.result_schema,
            confirm="required",
            files=[file.id for file in old.files],
            labels={strings.EDIT_LABEL: old.id},
        )
        job = await self._submit(request, Once(f"edit:{old.id}", task))
        # The person wrote these words and pressed the button, so they are not asked again.
        return await self._settle(job, "run") if job.state is State.CONFIRMING else job

    async def _settle(self, job: Job, decision: Decision | None, text: str | None = None) -> Job:
        jobs, words = self.services.store.jobs, text if decision in (None, "change") else None
        words = (await self.services.store.secrets.masks_of(job)).hide(words)
        try:
            return await jobs.answer(job.id, job.question.id if job.question else "", decision, words)
        except StaleQuestionError:
            return await jobs.get(job.id)

    async def _wait(self, job: Job, *, until_confirmed: bool = True) -> Reply:
        def needs_reply(seen: Job) -> bool:
            if seen.state is State.CONFIRMING:
                return self.origin.shows_dialogs or not until_confirmed
            return seen.state.is_final or seen.state is State.WAITING

        job = await self._attached(job, needs_reply)
        if self.origin.shows_dialogs and job.state is State.CONFIRMING:
            # First, because it moves the deadline that the dialog shows.
            job = await self.services.store.jobs.pick_up(job.id)
        dialog = Dialog.of(job) if self.origin.shows_dialogs else None
        return Reply(await self._standing(job), dialog, None if needs_reply(job) else job.id)

    async def _standing(self, job: Job) -> str:
        links = self.origin.links
        return strings.standing(await links.fill(job), links.base, (await view_link(links, job)).url)

    async def _attached(self, job: Job, until: Callable[[Job], bool]) -> Job:
        """Waits as one of the job's callers, the last of which abandons it by dropping."""
        jobs, settings, name = self.services.store.jobs, self.services.settings, secrets.token_hex(8)
        async with background(
            self.services.hub.wait(job, until, self.origin.wait_seconds),
            self.dropped.wait(),
            repeat(
                "caller", lambda: jobs.caller(job.id, name, "attached"), settings.worker.lease_seconds / 4
            ),
            self._report(job),
        ) as (waiting, dropped, *_):
            await asyncio.wait((waiting, dropped), return_when=asyncio.FIRST_COMPLETED)
            replied = not dropped.done() or self.services.hub.closing
            job = waiting.result() if waiting.done() else job
        # Untold, the store takes us for a process that died, and cancels nothing. After a drop nobody
        # waits for us, so we can wait for Redis.
        with suppress(StoreUnavailableError):
            async for attempt in attempts(
                retry_if_exception_type(StoreUnavailableError),
                wait_fixed(1),
                stop=lambda _: replied or self.services.hub.closing,
            ):
                with attempt:
                    await jobs.caller(job.id, name, "replied" if replied else "dropped")
        return job

    async def _report(self, job: Job) -> None:
        if self.origin.on_change is None:
            return
        with self.services.hub.watch(job.id, every_event=True) as watch:
            watch.woken.set()
            while True:
                with suppress(StoreUnavailableError):
                    await self.origin.on_change(job)
                await asyncio.sleep(REPORT_SECONDS)
                await watch.next_change()
                with suppress(StoreUnavailableError):
                    job = await self.services.store.jobs.get(job.id)


def _cannot(why: str) -> Reply:
    return Reply(strings.cannot(why))
