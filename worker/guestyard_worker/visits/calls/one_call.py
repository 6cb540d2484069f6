"""One call of the owner's: recorded, run once, stopped if need be, and answered."""

import asyncio
import time
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Self

import structlog
from pydantic import ValidationError

from guestyard.blobs import BlobStoreError
from guestyard.store.calls import OpenCall, StoredAnswer, StoredRequest
from guestyard.store.sealing import unseal
from guestyard.types.calls import EXACT_TOOLS, CallRequest, CallResult
from guestyard.types.errors import GuestyardError, LeaseLostError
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
from guestyard_worker.visits.calls.records import recorded_call, recorded_result, room_for_a_call, size_of
from guestyard_worker.visits.calls.streams import LiveOutput, OutputShelf

log = structlog.get_logger()

# These end the attempt, and the next one answers the call.
_NOT_THE_CALLS_FAULT = (LeaseLostError, GuestLostError, InstanceDownError)


@dataclass(frozen=True)
class Shared:
    """What the calls of one attempt have in common."""

    work: Work
    journal: Journal
    toolbox: Toolbox
    shelf: OutputShelf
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
            OutputShelf(work.services.blobs, work.job.id, work.services.files),
            {call.call_id: call.generation for call in journal.transcript.every(Call)},
            {result.call_id for result in journal.transcript.every(Result)},
        )


class OneCall:
    def __init__(self, shared: Shared, call_id: str, stored: str) -> None:
        self._shared, self._work, self._id, self._stored = shared, shared.work, call_id, stored
        self._blobs = shared.work.services.blobs.of_job(shared.work.job.id)
        self._live = LiveOutput(shared.work, call_id)
        self._is_cancelled = self._job_is_ending = False
        self._deadline: asyncio.Timeout | None = None
        self._performer: Performer | None = None
        self._blob: str | None = None

    def update(self, found: OpenCall) -> None:
        if found.wanted:
            self._live.want(found.wanted)
        if found.stop and not self._is_cancelled:
            self._is_cancelled, self._job_is_ending = True, found.stop == "job_ended"
            if self._deadline and not self._deadline.expired():
                self._deadline.reschedule(0)

    async def serve(self) -> None:
        began, entries = time.monotonic(), list[Entry]()
        with self._work.presence.call():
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
            if self._job_is_ending and answer.status == "cancelled":
                answer.problem = "job_ended"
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
        text = stored.text or unseal(stored.key, await self._blobs.read(stored.blob or ""))
        request = CallRequest.model_validate_json(text)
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
            if not work.spec.manual or stored.by != work.job.owner:
                await work.presence.stepped_in("command", stored.by)
            attempt = work.journal.attempt
            call = recorded_call(context.key, request, attempt.masks, room_for_a_call(attempt))
            attempt.call_bytes += size_of([call])
            await shared.journal.add(call)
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
        shared, attempt = self._shared, self._work.journal.attempt
        answer.output, room = attempt.masks.hide(answer.output), room_for_a_call(attempt)
        text = answer.model_dump_json(exclude_defaults=True)
        if len(encoded := text.encode()) > room:
            try:
                await shared.shelf.put(self._id, "result", encoded, len(encoded))
                short = StoredAnswer(call_id=self._id, status=answer.status, is_in_blob=True)
            except BlobStoreError as error:
                short = StoredAnswer(**dict(self._failure(f"Its result could not be stored. {error}")))
            text = short.model_dump_json(exclude_defaults=True)
        is_open = self._id in shared.started and self._id not in shared.ended
        entries = [recorded_result(answer, room), *entries] if is_open else []
        attempt.call_bytes += len(text) + size_of(entries)
        await shared.journal.add(
            *entries, answer={"call": self._id, "json": text, "bytes": attempt.call_bytes}
        )
        shared.ended.add(self._id)

    async def _tidy(self) -> None:
        """Only now, because a worker that takes over before the answer needs all of this."""
        if self._blob:
            with suppress(BlobStoreError):
                await self._blobs.remove([self._blob])
        if self._performer:
            await self._performer.tidy()
