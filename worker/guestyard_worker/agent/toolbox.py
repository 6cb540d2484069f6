"""Runs one tool call: records it, checks it, holds it to its deadline, and records the result."""

import asyncio
import time
from contextlib import suppress

from prometheus_client import Counter
from pydantic import ValidationError

from guestyard.jobs import Question, Reason
from guestyard.requests import explain
from guestyard.transcript import Call, CallStatus, Entry, Result, ToolCall
from guestyard_worker.agent.reports import headline
from guestyard_worker.agent.tool import Bench, Ending, NotRunError, Tool

SETTLE_SECONDS = 0.5

_CALLS = Counter("guestyard_tool_calls", "Tool calls that have ended.", ["tool", "status"])


async def run_call(bench: Bench, call: ToolCall, started: Call | None) -> Question | None:
    """Start a call, or attach to one that an earlier attempt started. Returns a question to wait on."""
    record, began = started or await _start(bench, call), time.monotonic()
    try:
        ending = await _perform(bench, _checked(bench, call), record, resumed=started is not None)
    except NotRunError as error:
        ending = [Result(call_id=call.id, status=error.status, output=str(error))]
    if isinstance(ending, Question):
        return ending
    result = next(entry for entry in ending if isinstance(entry, Result))
    result.seconds = result.seconds or round(time.monotonic() - began, 3)
    await bench.journal.add(*ending)
    # A model can make up any name.
    _CALLS.labels(call.name if call.name in bench.tools else "unknown", result.status).inc()
    return None


async def _start(bench: Bench, call: ToolCall) -> Call:
    started = Call(
        call_id=call.id,
        name=call.name,
        arguments=call.arguments,
        generation=await bench.runner.generation(),
        seconds_left=bench.journal.attempt.seconds_left(),
    )
    await bench.journal.add(started, status=headline(call.name, call.arguments))
    return started


def _checked(bench: Bench, call: ToolCall) -> Tool:
    if call.name not in bench.tools:
        raise NotRunError(f"There is no tool named {call.name}. The tools are: {', '.join(bench.tools)}.")
    if (kind := bench.tools[call.name].within(bench.risks())) is None:
        raise NotRunError(f"Nothing ran: {call.name} may change things, and for now you may only read.")
    if call.problem:
        raise NotRunError(call.problem, "invalid_arguments")
    try:
        # Models send null for an argument that they mean to leave out.
        return kind.model_validate(
            {name: value for name, value in call.arguments.items() if value is not None}
        )
    except ValidationError as error:
        why = "; ".join(": ".join(explain(detail, "argument")) for detail in error.errors()[:5])
        raise NotRunError(f"Nothing ran. {why}.", "invalid_arguments") from None


async def _perform(bench: Bench, tool: Tool, call: Call, *, resumed: bool) -> Ending:
    if reason := bench.budget.interruption():
        if not resumed:
            raise NotRunError(f"Nothing ran. {bench.budget.describe(reason)}", "cancelled")
        return await _stop(bench, tool, call, "cancelled" if reason is Reason.ASKED_TO_FINISH else "timeout")
    try:
        async with asyncio.timeout(tool.deadline(bench, call)) as deadline:
            return await (tool.resume if resumed else tool.perform)(bench, call)
    except TimeoutError:
        if not deadline.expired():
            raise
    return await _stop(bench, tool, call, "timeout")


async def _stop(bench: Bench, tool: Tool, call: Call, status: CallStatus) -> list[Entry]:
    with suppress(TimeoutError):
        async with asyncio.timeout(SETTLE_SECONDS):
            return [await tool.stop(bench, call, status)]
    return [
        Result(call_id=call.call_id, status=status, output="It did not confirm the stop, and may still run.")
    ]
