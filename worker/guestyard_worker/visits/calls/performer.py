"""What performs a call, and what it is given."""

from dataclasses import dataclass
from typing import Protocol

from guestyard.types.calls import CallRequest, CallResult
from guestyard.types.transcript import CallStatus, Entry
from guestyard_vmpool.guest import CallKey
from guestyard_vmpool.link.output import RunResult
from guestyard_worker.kinds.kind import Work
from guestyard_worker.steps.journal import Journal


@dataclass(frozen=True)
class Context:
    work: Work
    # The owner's own.
    journal: Journal
    key: CallKey
    request: CallRequest
    # An earlier attempt has started it.
    resumed: bool


class Performer(Protocol):
    """Making one raises NotRunError if the request is no good."""

    # How long it may take, if there is a limit.
    seconds: float | None

    async def perform(self) -> None: ...

    async def stop(self, status: CallStatus) -> None:
        """After `perform` was cut off, or in its place. `status` says why."""

    async def collect(self) -> tuple[CallResult, list[Entry]]:
        """The answer, and what to record beside its result."""

    async def tidy(self) -> None:
        """Once the call has been answered."""


class OutputEvents:
    """Shows a long command's output to the job's watchers. A quick one's is in its result."""

    def __init__(self, context: Context) -> None:
        self._journal, self._call_id = context.journal, context.key.id
        # After a hand-over it is not known how much they have seen.
        self._offset: int | None = None if context.resumed else 0

    async def __call__(self, result: RunResult) -> None:
        if self._offset is None:
            self._offset = result.total if result.state == "running" else 0
        if (self._offset or result.state == "running") and (chunk := result.since(self._offset)):
            self._offset = chunk.end
            event = {"call_id": self._call_id, "text": chunk.text, "skipped": chunk.skipped}
            await self._journal.attempt.record(events=[self._journal.signed(("output", event))])
