"""Runs one tool call: records it, checks its arguments, performs it, and records the result."""

from collections.abc import Mapping

from prometheus_client import Counter
from pydantic import ValidationError

from guestyard.jobs import Question
from guestyard.requests import explain
from guestyard.transcript import Call, Result, ToolCall
from guestyard_worker.agent.tool import Bench, Ending, Tool, headline

_CALLS = Counter("guestyard_tool_calls", "Tool calls that have ended.", ["tool", "status"])


class Toolbox:
    def __init__(self, bench: Bench, tools: Mapping[str, type[Tool]]) -> None:
        self._bench = bench
        self._tools = tools

    async def run(self, call: ToolCall, started: Call | None) -> Question | None:
        """Start a call, or attach to one that an earlier attempt started. Returns a question to wait on."""
        ending = await self._perform(call, started or await self._start(call), resumed=started is not None)
        if isinstance(ending, Question):
            return ending
        await self._bench.journal.add(*ending)
        # A model can make up any name.
        tool = call.name if call.name in self._tools else "unknown"
        _CALLS.labels(tool, next(entry.status for entry in ending if isinstance(entry, Result))).inc()
        return None

    async def show_screen(self) -> None:
        await self._bench.desktop.show()

    async def _start(self, call: ToolCall) -> Call:
        generation = await self._bench.runner.generation()
        started = Call(call_id=call.id, name=call.name, arguments=call.arguments, generation=generation)
        await self._bench.journal.add(started, status=headline(call.name, call.arguments))
        return started

    async def _perform(self, call: ToolCall, started: Call, *, resumed: bool) -> Ending:
        if call.name not in self._tools:
            why = f"There is no tool named {call.name}. The tools are: {', '.join(self._tools)}."
            return [Result(call_id=call.id, status="refused", output=why)]
        if call.problem:
            return [Result(call_id=call.id, status="invalid_arguments", output=call.problem)]
        # Models send null for an argument that they mean to leave out.
        given = {name: value for name, value in call.arguments.items() if value is not None}
        try:
            tool = self._tools[call.name].model_validate(given)
        except ValidationError as error:
            why = "; ".join(": ".join(explain(detail, "argument")) for detail in error.errors()[:5])
            return [Result(call_id=call.id, status="invalid_arguments", output=f"Nothing ran. {why}.")]
        return await (tool.resume if resumed else tool.perform)(self._bench, started)
