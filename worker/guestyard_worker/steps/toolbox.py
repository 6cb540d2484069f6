"""Runs a step's tool calls: records each, checks it, holds it to its deadline, and records its result."""

import asyncio
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from prometheus_client import Counter
from pydantic import ValidationError

from guestyard.types.jobs import Question, Reason
from guestyard.types.requests import explain
from guestyard.types.text import one_line
from guestyard.types.transcript import TOOLS_REVISION, Call, CallStatus, Entry, Reply, Result, ToolCall
from guestyard_vmpool.guest import Guest
from guestyard_worker.steps.budget import Budget
from guestyard_worker.steps.handlers import Ending, GuestHandler, Handler
from guestyard_worker.steps.journal import Journal
from guestyard_worker.steps.reports import headline
from guestyard_worker.steps.screenshots import Screenshots
from guestyard_worker.tools.tool import ALL_RISKS, NotRunError, Risk, Tool

SETTLE_SECONDS = 0.5
PROBLEMS_SHOWN = 5

_CALLS = Counter("guestyard_tool_calls", "Tool calls that have ended.", ["tool", "status"])


@dataclass(frozen=True)
class Toolbox:
    guest: Guest
    budget: Budget
    screenshots: Screenshots
    # For a call that sets no time limit of its own.
    command_seconds: float
    tools: Mapping[str, type[Tool]]
    # For the tools that do not act on the guest, by name.
    handlers: Mapping[str, Handler[Any]] = field(default_factory=dict)
    # What a call may do just now.
    risks: Callable[[], frozenset[Risk]] = lambda: ALL_RISKS
    # Earlier versions ignored unknown arguments. A call that one of them ran is run in the same way again.
    ignores_unknown_arguments: bool = False
    # Whether a model reads the results, or else a program.
    is_for_model: bool = False

    @property
    def journal(self) -> Journal:
        return self.budget.journal

    async def run_open_calls(self, then: str | None = None) -> Question | None:
        """Run the calls that the transcript has no result for. Returns a question to wait on.

        `then` is the job's status after them. It goes with the last result, which saves a write.
        """
        calls = self.journal.transcript.open_calls()
        for number, (call, started) in enumerate(calls, 1):
            if question := await self.run_call(call, started, then=then if number == len(calls) else None):
                return question
        if not (self.journal.helper or self.budget.interruption()):
            await self.screenshots.show()
        return None

    async def begin(self, reply: Reply, then: str) -> Question | None:
        """Record a reply in the same write as its first call, and run that call."""
        self.journal.mask(reply)
        return await self.run_call(reply.calls[0], None, [reply], then if len(reply.calls) == 1 else None)

    async def run_call(
        self, call: ToolCall, started: Call | None, before: Sequence[Entry] = (), then: str | None = None
    ) -> Question | None:
        """Start a call, or attach to one that an earlier attempt started. `before` is recorded with it."""
        record, began = started or await self._record_of(call), time.monotonic()
        opening: list[Entry] = [] if started else [*before, record]
        status = headline(call.name, call.arguments)
        try:
            tool = self.checked(call, resumed=started is not None)
        except NotRunError as error:
            # In one write, so that a call which a later attempt finds open has passed the checks.
            await self._end(call, [*opening, _not_run(call, error)], began, status)
            return None
        if opening:
            await self.journal.add(*opening, status=status)
        try:
            ending = await self._perform(tool, record, resumed=started is not None)
        except NotRunError as error:
            ending = [_not_run(call, error)]
        if isinstance(ending, Question):
            return ending
        await self._end(call, ending, began, then)
        return None

    async def _end(self, call: ToolCall, entries: list[Entry], began: float, status: str | None) -> None:
        result = next(entry for entry in entries if isinstance(entry, Result))
        result.seconds = result.seconds or round(time.monotonic() - began, 3)
        await self.journal.add(*entries, status=status)
        # A model can make up any name.
        _CALLS.labels(call.name if call.name in self.tools else "unknown", result.status).inc()

    async def _record_of(self, call: ToolCall) -> Call:
        return Call(
            call_id=call.id,
            name=call.name,
            arguments=call.arguments,
            generation=(await self.guest.new_key(call.id)).generation,
            seconds_left=self.journal.attempt.seconds_left(),
            revision=TOOLS_REVISION,
        )

    def checked(self, call: ToolCall, *, resumed: bool) -> Tool:
        if (offered := self.tools.get(call.name)) is None:
            raise NotRunError(f"There is no tool named {call.name}. The tools are: {', '.join(self.tools)}.")
        if (allowed := offered.within(self.risks())) is None:
            raise NotRunError(f"Nothing ran: {call.name} may change things, and for now you may only read.")
        if call.problem:
            raise NotRunError(call.problem, "invalid_arguments")
        # Models send null for an argument that they mean to leave out.
        given = {name: value for name, value in call.arguments.items() if value is not None}
        unknown = [] if resumed or self.ignores_unknown_arguments else offered.unknown_among(given)
        problems = [f"{one_line(name, 60)}: there is no such argument" for name in unknown[:PROBLEMS_SHOWN]]
        try:
            tool = allowed.model_validate(given)
        except ValidationError as error:
            problems += [": ".join(explain(detail, "argument")) for detail in error.errors()[:PROBLEMS_SHOWN]]
        if problems:
            told = offered.definition(is_guided=self.journal.transcript.is_guided)
            names = ", ".join(told["function"]["parameters"]["properties"]) or "no arguments"
            raise NotRunError(
                f"Nothing ran. {'; '.join(problems)}. {call.name} takes {names}.", "invalid_arguments"
            )
        return tool

    async def _perform(self, tool: Tool, call: Call, *, resumed: bool) -> Ending:
        handler: Handler[Any] = self.handlers.get(tool.name) or GuestHandler(
            self.guest, self.budget, self.screenshots, self.command_seconds, is_for_model=self.is_for_model
        )
        if reason := self.budget.interruption():
            if not resumed:
                raise NotRunError(f"Nothing ran. {self.budget.describe(reason)}", "cancelled")
            return await _stop(
                handler, tool, call, "cancelled" if reason is Reason.ASKED_TO_FINISH else "timeout"
            )
        try:
            async with asyncio.timeout(
                self._deadline(tool, call) if handler.needs_deadline else None
            ) as deadline:
                return await handler.perform(tool, call, resumed=resumed)
        except TimeoutError:
            if not deadline.expired():
                raise
        return await _stop(handler, tool, call, "timeout")

    def _deadline(self, tool: Tool, call: Call) -> float:
        """Seconds from now. The guest first gets time to enforce the limit, or to come back from a reboot."""
        limits, spent = self.guest.limits, call.seconds_left - self.journal.attempt.seconds_left()
        own = max((tool.seconds() or self.command_seconds) - spent, 0) + 2 * limits.patience_seconds
        return min(own, self.budget.working_seconds() + 2 * limits.poll_seconds)


def _not_run(call: ToolCall, error: NotRunError) -> Result:
    return Result(call_id=call.id, status=error.status, output=str(error))


async def _stop(handler: Handler[Any], tool: Tool, call: Call, status: CallStatus) -> list[Entry]:
    with suppress(TimeoutError):
        async with asyncio.timeout(SETTLE_SECONDS):
            return [await handler.stop(tool, call, status)]
    return [
        Result(call_id=call.call_id, status=status, output="It did not confirm the stop, and may still run.")
    ]
