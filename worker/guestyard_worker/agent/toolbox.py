"""Runs one tool call: records it, checks it, holds it to its deadline, and records the result."""

import asyncio
import time
from contextlib import suppress

from prometheus_client import Counter
from pydantic import ValidationError

from guestyard.jobs import Question, Reason
from guestyard.requests import explain
from guestyard.text import one_line
from guestyard.transcript import Call, CallStatus, Entry, Result, ToolCall
from guestyard_worker.agent.reports import headline
from guestyard_worker.agent.tool import Bench, Ending, NotRunError, Tool

SETTLE_SECONDS = 0.5
PROBLEMS_SHOWN = 5

_CALLS = Counter("guestyard_tool_calls", "Tool calls that have ended.", ["tool", "status"])


async def run_call(bench: Bench, call: ToolCall, started: Call | None) -> Question | None:
    """Start a call, or attach to one that an earlier attempt started. Returns a question to wait on."""
    record, began = started or await _record_of(bench, call), time.monotonic()
    status = headline(call.name, call.arguments)
    try:
        tool = _checked(bench, call, resumed=started is not None)
    except NotRunError as error:
        # In one write, so that a call which a later attempt finds open has passed the checks.
        opening: list[Entry] = [] if started else [record]
        await _end(bench, call, [*opening, _not_run(call, error)], began, status)
        return None
    if not started:
        await bench.journal.add(record, status=status)
    try:
        ending = await _perform(bench, tool, record, resumed=started is not None)
    except NotRunError as error:
        ending = [_not_run(call, error)]
    if isinstance(ending, Question):
        return ending
    await _end(bench, call, ending, began)
    return None


def _not_run(call: ToolCall, error: NotRunError) -> Result:
    return Result(call_id=call.id, status=error.status, output=str(error))


async def _end(
    bench: Bench, call: ToolCall, entries: list[Entry], began: float, status: str | None = None
) -> None:
    result = next(entry for entry in entries if isinstance(entry, Result))
    result.seconds = result.seconds or round(time.monotonic() - began, 3)
    await bench.journal.add(*entries, status=status)
    # A model can make up any name.
    _CALLS.labels(call.name if call.name in bench.tools else "unknown", result.status).inc()


async def _record_of(bench: Bench, call: ToolCall) -> Call:
    return Call(
        call_id=call.id,
        name=call.name,
        arguments=call.arguments,
        generation=await bench.runner.generation(),
        seconds_left=bench.journal.attempt.seconds_left(),
    )


def _checked(bench: Bench, call: ToolCall, *, resumed: bool) -> Tool:
    if call.name not in bench.tools:
        raise NotRunError(f"There is no tool named {call.name}. The tools are: {', '.join(bench.tools)}.")
    if (kind := bench.tools[call.name].within(bench.risks())) is None:
        raise NotRunError(f"Nothing ran: {call.name} may change things, and for now you may only read.")
    if call.problem:
        raise NotRunError(call.problem, "invalid_arguments")
    # Models send null for an argument that they mean to leave out.
    given = {name: value for name, value in call.arguments.items() if value is not None}
    # Earlier versions ignored unknown arguments. A call that one of them ran is run in the same way again.
    job = bench.journal.attempt.job
    is_recorded = resumed or (job.kind == "replay" and "replay_of" in job.labels)
    offered = bench.tools[call.name]
    unknown = [] if is_recorded else offered.unknown_among(given)
    problems = [f"{one_line(name, 60)}: there is no such argument" for name in unknown[:PROBLEMS_SHOWN]]
    try:
        tool = kind.model_validate(given)
    except ValidationError as error:
        problems += [": ".join(explain(detail, "argument")) for detail in error.errors()[:PROBLEMS_SHOWN]]
    if problems:
        names = ", ".join(offered.model_fields) or "no arguments"
        raise NotRunError(
            f"Nothing ran. {'; '.join(problems)}. {call.name} takes {names}.", "invalid_arguments"
        )
    return tool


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
