"""One call of the owner's: recorded, run once, stopped if need be, and answered."""

import asyncio
import json
import time
from contextlib import nullcontext, suppress
from dataclasses import dataclass, field, replace
from typing import Any, Self

import structlog
from pydantic import ValidationError

from guestyard.blobs import BlobStoreError
from guestyard.store.calls import INLINE_BYTES, OpenCall, StoredAnswer, StoredRequest
from guestyard.types.calls import EXACT_TOOLS, CallRequest, CallResult, Input, answer_blob
from guestyard.types.errors import GuestyardError, LeaseLostError
from guestyard.types.masks import Masks
from guestyard.types.text import clip, one_line
from guestyard.types.transcript import OWNER, Call, Entry, Result
from guestyard_vmpool.guest import CallKey
from guestyard_vmpool.providers.interface import GuestLostError, InstanceDownError
from guestyard_worker.kinds.kind import Work
from guestyard_worker.steps.journal import Journal
from guestyard_worker.steps.toolbox import Toolbox
from guestyard_worker.tools.registry import guest_tools
from guestyard_worker.tools.tool import NotRunError
from guestyard_worker.visits.calls.agent_tools import AgentToolCall
from guestyard_worker.visits.calls.exact import ExactCall
from guestyard_worker.visits.calls.performer import Context, Performer
from guestyard_worker.visits.calls.streams import LiveOutput, StreamShelf

log = structlog.get_logger()

# Of each argument and of the output. The caller gets the whole.
TRANSCRIPT_CHARACTERS = 4000
TRANSCRIPT_ARGUMENTS = 10
# These end the attempt, and the next one answers the call.
_NOT_THE_CALLS_FAULT = (LeaseLostError, GuestLostError, InstanceDownError)


@dataclass(frozen=True)
class Shared:
    """What the calls of one attempt have in common."""

    work: Work
    journal: Journal
    toolbox: Toolbox
    shelf: StreamShelf
    # The generation of each call that has been recorded, and the calls that have a result.
    started: dict[str, str]
    ended: set[str]
    screen_turn: asyncio.Lock = field(default_factory=asyncio.Lock)

    @classmethod
    def of(cls, work: Work) -> Self:
        journal, image = Journal(work.journal.attempt, work.journal.whole, OWNER), work.guest.image
        # A saved agent's list of tools limits its model, not its owner.
        tools = {tool.name: tool for tool in guest_tools(image.os, screen=image.desktop)}
        return cls(
            work,
            journal,
            replace(work.toolbox(), tools=tools),
            StreamShelf(work.services.blobs, work.job.id, work.services.files),
            {call.call_id: call.generation for call in journal.transcript.every(Call)},
            {result.call_id for result in journal.transcript.every(Result)},
        )


class OneCall:
    def __init__(self, shared: Shared, call_id: str, stored: str) -> None:
        self._shared, self._work, self._id, self._stored = shared, shared.work, call_id, stored
        self._blobs = shared.work.services.blobs.of_job(shared.work.job.id)
        self._live = LiveOutput(shared.work, call_id)
        self._is_cancelled = False
        self._deadline: asyncio.Timeout | None = None
        self._performer: Performer | None = None
        self._blob: str | None = None

    def update(self, found: OpenCall) -> None:
        if found.wanted:
            self._live.want(found.wanted)
        if found.stop and not self._is_cancelled:
            self._is_cancelled = True
            if self._deadline and not self._deadline.expired():
                self._deadline.reschedule(0)

    async def serve(self) -> None:
        began, entries = time.monotonic(), list[Entry]()
        # A manual job is in use only while a caller waits, so one who has vanished does not keep it alive.
        is_driven = self._work.spec.manual and not self._work.job.is_kept
        with nullcontext() if is_driven else self._work.presence.visit():
            try:
                answer, entries = await self._run()
            except _NOT_THE_CALLS_FAULT:
                raise
            except NotRunError as error:
                answer = CallResult(call_id=self._id, status=error.status, output=str(error))
            except GuestyardError as error:
                answer = self._failure(str(error))
            except ValidationError:
                # The API has checked it, so the API is of a later version.
                answer = self._failure("This job's worker is too old for it. Try again after the upgrade.")
            except Exception:
                # An owner's call must not fail the job that it looks into.
                log.exception("call_crashed")
                answer = self._failure("The worker failed. Its log has the cause.")
            answer.seconds = answer.seconds or round(time.monotonic() - began, 3)
            await self._answer(answer, entries)
            await self._tidy()

    def _failure(self, why: str) -> CallResult:
        if self._id in self._shared.started:
            return CallResult(call_id=self._id, status="uncertain", output=f"The call may have run. {why}")
        return CallResult(call_id=self._id, status="failed", output=f"Nothing ran. {why}")

    async def _run(self) -> tuple[CallResult, list[Entry]]:
        shared, work = self._shared, self._work
        stored = StoredRequest.model_validate_json(self._stored)
        self._blob, resumed = stored.blob, self._id in shared.started
        request = CallRequest.model_validate_json(stored.text or await self._blobs.read(stored.blob or ""))
        if self._is_cancelled and not resumed:
            raise NotRunError("It was cancelled before it began. Nothing ran.", "cancelled")
        generation = shared.started.get(self._id) or (await work.guest.new_key(self._id)).generation
        context = Context(work, shared.journal, CallKey(self._id, generation), request, resumed)
        self._performer = performer = (
            ExactCall(context, shared.shelf, self._live)
            if request.name in EXACT_TOOLS
            else AgentToolCall(context, shared.toolbox, shared.screen_turn)
        )
        if not resumed:
            if not work.spec.manual:
                await work.presence.stepped_in("command", stored.by)
            arguments = _for_the_record(request, work.guest.masks)
            await shared.journal.add(
                Call(call_id=self._id, name=request.name, arguments=arguments, generation=generation)
            )
            shared.started[self._id] = generation
        if not await self._perform(performer):
            await self._stop(performer)
        return await performer.collect()

    async def _perform(self, performer: Performer) -> bool:
        """False if it was cut off. The guest first gets time to enforce the limit itself."""
        if self._is_cancelled:
            return False
        seconds = performer.seconds and performer.seconds + 2 * self._work.guest.limits.patience_seconds
        try:
            async with asyncio.timeout(seconds) as deadline:
                self._deadline = deadline
                await performer.perform()
        except TimeoutError:
            if not deadline.expired():
                raise
            return False
        finally:
            self._deadline = None
        return True

    async def _stop(self, performer: Performer) -> None:
        try:
            async with asyncio.timeout(2 * self._work.guest.limits.patience_seconds):
                await performer.stop("cancelled" if self._is_cancelled else "timeout")
        except TimeoutError:
            raise GuestyardError("The guest did not confirm that it has stopped.") from None

    async def _answer(self, answer: CallResult, entries: list[Entry]) -> None:
        shared = self._shared
        answer.output = shared.journal.attempt.masks.hide(answer.output)
        text = answer.model_dump_json(exclude_defaults=True)
        if len(text.encode()) > INLINE_BYTES:
            try:
                await self._blobs.put(answer_blob(self._id), text.encode())
                short = StoredAnswer(call_id=self._id, status=answer.status, is_in_blob=True)
            except BlobStoreError as error:
                short = StoredAnswer(**dict(self._failure(f"Its result could not be stored. {error}")))
            text = short.model_dump_json(exclude_defaults=True)
        if self._id in shared.ended or self._id not in shared.started:
            entries = []
        else:
            fields = answer.model_dump(include={"call_id", "status", "exit_code", "seconds"})
            entries = [Result(**fields, output=clip(answer.output, TRANSCRIPT_CHARACTERS)), *entries]
        await shared.journal.add(*entries, answer={"call": self._id, "json": text})
        shared.ended.add(self._id)

    async def _tidy(self) -> None:
        """Only now, because a worker that takes over before the answer needs all of this."""
        if self._blob:
            with suppress(BlobStoreError):
                await self._blobs.remove([self._blob])
        if self._performer:
            await self._performer.tidy()


def _for_the_record(request: CallRequest, masks: Masks) -> dict[str, Any]:
    """Whoever has a link sees these. So they hold no variable's value, and no input, which may be encoded."""
    shown: dict[str, Any] = masks.hide(dict(list(request.arguments.items())[:TRANSCRIPT_ARGUMENTS]))
    if given := shown.get("input"):
        parsed = Input.model_construct(**given)
        shown["input"] = f"the upload {parsed.upload}" if parsed.upload else f"{parsed.size()} bytes"
    if shown.get("env"):
        shown["env"] = list(shown["env"])
    return {one_line(name, 60): _clipped(value) for name, value in shown.items()}


def _clipped(value: object) -> object:
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    return value if len(text) <= TRANSCRIPT_CHARACTERS else clip(text, TRANSCRIPT_CHARACTERS)
