"""Runs one tool call: records it, sends it to the guest, relays its output, and records the result."""

import time
from collections.abc import Mapping

from pydantic import ValidationError

from guestyard.jobs import Question
from guestyard.requests import explain
from guestyard.store.attempt import OutputMark
from guestyard.transcript import Call, CallStatus, Result, ToolCall
from guestyard_vmpool.output import RunResult
from guestyard_vmpool.runner_client import RunnerClient
from guestyard_worker.agent.journal import Journal
from guestyard_worker.agent.tools import Arguments, AskUser, Shell, Tool, headline

_STATUS: dict[str, CallStatus] = {"timeout": "timeout", "interrupted": "interrupted", "not_started": "failed"}


class Toolbox:
    def __init__(
        self,
        journal: Journal,
        runner: RunnerClient,
        tools: Mapping[str, Tool],
        deadline: float,
        command_seconds: float,
    ) -> None:
        self._journal = journal
        self._runner = runner
        self._tools = tools
        self._deadline = deadline
        self._command_seconds = command_seconds

    async def run(self, call: ToolCall, started: Call | None) -> Question | None:
        """Start a call, or attach to one that an earlier attempt started. Returns a question to wait on."""
        if started is None:
            generation = await self._runner.generation()
            started = Call(call_id=call.id, name=call.name, arguments=call.arguments, generation=generation)
            await self._journal.add(started, status=headline(call.name, call.arguments))
        ending = await self._perform(call, started)
        if isinstance(ending, Question):
            return ending
        await self._journal.add(ending)
        return None

    async def _perform(self, call: ToolCall, started: Call) -> Result | Question:
        if call.name not in self._tools:
            why = f"There is no tool named {call.name}. The tools are: {', '.join(self._tools)}."
            return Result(call_id=call.id, status="refused", output=why)
        if call.problem:
            return Result(call_id=call.id, status="invalid_arguments", output=call.problem)
        try:
            arguments = self._tools[call.name].arguments.model_validate(call.arguments)
        except ValidationError as error:
            why = "; ".join(": ".join(explain(detail, "argument")) for detail in error.errors()[:5])
            return Result(call_id=call.id, status="invalid_arguments", output=f"Nothing ran. {why}.")
        if isinstance(arguments, AskUser):
            return self._ask(call, arguments)
        return await self._in_guest(started, arguments)

    def _ask(self, call: ToolCall, arguments: AskUser) -> Result | Question:
        answer = self._journal.attempt.answers.get(call.id)
        if answer is None:
            return Question(id=call.id, kind="ask", text=arguments.question, options=arguments.options or [])
        return Result(call_id=call.id, status="ok", output=answer)

    async def _in_guest(self, call: Call, arguments: Arguments) -> Result:
        request = arguments.model_dump() | {"operation": call.name}
        relay = None
        if isinstance(arguments, Shell):
            wanted = arguments.timeout_seconds or self._command_seconds
            request["timeout_seconds"] = min(wanted, self._deadline - time.monotonic())
            relay = _OutputRelay(self._journal, call.call_id).publish
        result = await self._runner.run(call.call_id, call.generation, request, relay)
        return Result(
            call_id=call.call_id,
            status=_STATUS.get(result.state, "failed" if result.exit_code else "ok"),
            output=result.text(),
            exit_code=result.exit_code,
            seconds=round(result.seconds, 3),
        )


class _OutputRelay:
    """Publishes a command's new output, from where any earlier attempt left off."""

    def __init__(self, journal: Journal, call_id: str) -> None:
        self._attempt = journal.attempt
        mark = self._attempt.output_mark
        self._mark = mark if mark.call_id == call_id else OutputMark(call_id, 0)

    async def publish(self, result: RunResult) -> None:
        if chunk := result.since(self._mark.offset):
            self._mark = OutputMark(self._mark.call_id, chunk.end)
            event = {"call_id": self._mark.call_id, "text": chunk.text, "skipped": chunk.skipped}
            await self._attempt.record(events=[("output", event)], output_mark=self._mark)
