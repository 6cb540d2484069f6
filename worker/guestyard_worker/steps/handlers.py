"""A handler performs the calls of some tools for a job, and says what to record of each."""

from abc import ABC, abstractmethod
from dataclasses import replace
from typing import ClassVar, Generic, TypeVar

from guestyard.blobs import BlobStoreError
from guestyard.store.attempt import OutputMark
from guestyard.types.jobs import Question
from guestyard.types.network import NetworkUse
from guestyard.types.transcript import NOT_REPLAYED, Call, CallStatus, Entry, Result
from guestyard_vmpool.guest import CallKey, Guest
from guestyard_vmpool.link.output import RunResult
from guestyard_worker.steps.budget import Budget
from guestyard_worker.steps.journal import Journal
from guestyard_worker.steps.network import network_use, with_refusals
from guestyard_worker.steps.screenshots import Screenshots, is_outdated
from guestyard_worker.tools.guest_tool import GuestCall, GuestTool, ToolResult
from guestyard_worker.tools.tool import Tool

T = TypeVar("T", bound=Tool)
# A call's result with whatever is recorded beside it, or a question that the job must wait on.
Ending = list[Entry] | Question


class Handler(ABC, Generic[T]):
    # False for one that keeps to the job's time by itself.
    needs_deadline: ClassVar[bool] = True

    @abstractmethod
    async def perform(self, tool: T, call: Call, *, resumed: bool) -> Ending:
        """A call is `resumed` if an earlier attempt started it."""

    async def stop(self, tool: T, call: Call, status: CallStatus) -> Result:
        """End a call that was cut off, and say what came of it. This has half a second."""
        return Result(call_id=call.call_id, status=status, output="")


def recorded(call_id: str, result: ToolResult, image: str | None = None) -> Result:
    return Result(
        call_id=call_id,
        status=result.status,
        output=result.output,
        exit_code=result.exit_code,
        seconds=result.seconds,
        page=result.page,
        kept=result.kept,
        changes=result.changes,
        image=image,
    )


def _output_file(journal: Journal) -> str:
    """Named by a count of the commands that a replay would run, so that a replay makes the same files."""
    ran = (call.name for call, result in journal.whole.own_calls() if result.status not in NOT_REPLAYED)
    return f"{sum(name == 'shell' for name in ran) + 1}.txt"


class GuestHandler(Handler[GuestTool]):
    """Publishes a call's output as it comes, and stores the screenshot that the call ends with."""

    def __init__(
        self,
        guest: Guest,
        budget: Budget,
        screenshots: Screenshots,
        command_seconds: float,
        *,
        is_for_model: bool,
    ) -> None:
        self._guest = guest
        self._budget = budget
        self._screenshots = screenshots
        self._command_seconds = command_seconds
        self._is_for_model = is_for_model

    async def perform(self, tool: GuestTool, call: Call, *, resumed: bool) -> Ending:
        journal = self._budget.journal
        # A replayed call may read the file in which an earlier one's output was kept.
        keeps_output = self._is_for_model or journal.attempt.spec.kind == "replay"
        given = GuestCall(
            key=CallKey(call.call_id, call.generation),
            seconds=min(tool.seconds() or self._command_seconds, self._budget.working_seconds()),
            on_output=OutputRelay(journal, call.call_id),
            seen=journal.transcript.last_seen,
            is_for_model=self._is_for_model,
            keep_as=lambda: _output_file(journal) if keeps_output else None,
            is_outdated=lambda: is_outdated(journal.transcript.last_seen(), journal.whole),
        )
        before = NetworkUse() if resumed else await network_use(self._guest)
        is_watched = journal.transcript.is_guided and tool.may_change(call.arguments)
        guest = self._guest.for_guided_agent() if is_watched else self._guest
        result = await (tool.resume if resumed else tool.perform)(guest, given)
        # A model is always told, since a pipe may hide the failure. A script that succeeds keeps its output.
        if result.status != "ok" or given.is_for_model:
            result = await with_refusals(result, self._guest, before)
        taken: list[Entry] = []
        image = None
        try:
            if result.image and given.is_for_model:
                image = await self._screenshots.pictures.keep(result.image)
            if result.picture:
                taken.append(await self._screenshots.keep(result.picture, call.call_id))
        except BlobStoreError as error:
            # A call that only looks has failed without its picture. Any other has still been done.
            status = "failed" if tool.risk == "read" else result.status
            what = "picture of it" if result.image else "screenshot"
            result = replace(result, status=status, output=f"{result.output} There is no {what}. {error}")
        return [recorded(call.call_id, result, image), *taken]

    async def stop(self, tool: GuestTool, call: Call, status: CallStatus) -> Result:
        result = await tool.stop(self._guest, CallKey(call.call_id, call.generation))
        return recorded(
            call.call_id, replace(result, status=status) if result.status == "cancelled" else result
        )


class OutputRelay:
    """Publishes a command's new output, from where any earlier attempt left off."""

    def __init__(self, journal: Journal, call_id: str) -> None:
        self._journal = journal
        mark = journal.attempt.output_mark
        self._mark = mark if mark.call_id == call_id else OutputMark(call_id, 0)

    async def __call__(self, result: RunResult) -> None:
        if chunk := result.since(self._mark.offset):
            self._mark = OutputMark(self._mark.call_id, chunk.end)
            event = {"call_id": self._mark.call_id, "text": chunk.text, "skipped": chunk.skipped}
            await self._journal.attempt.record(
                events=[self._journal.signed(("output", event))], output_mark=self._mark
            )
