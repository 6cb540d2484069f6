"""Drivers that need no model: a script, and the recorded calls of another job."""

from collections.abc import Sequence

from guestyard.jobs import Outcome, Reason, State
from guestyard.requests import RecordedCall
from guestyard.text import clip
from guestyard.transcript import Reply, Result, ToolCall
from guestyard_worker.agent.budget import Budget
from guestyard_worker.agent.reports import REPORT_CHARACTERS, list_calls, result_text, stopped_early


def _why_failed(result: Result, budget: Budget, otherwise: Reason) -> Reason:
    if result.status == "timeout":
        return Reason.TIME_LIMIT
    return (result.status == "cancelled" and budget.interruption()) or otherwise


class ScriptDriver:
    def __init__(self, budget: Budget, script: str) -> None:
        self._budget = budget
        self._script = script

    async def advance(self) -> Outcome | None:
        journal = self._budget.journal
        if (result := journal.transcript.last(Result)) is None:
            arguments = {"command": self._script, "timeout_seconds": self._budget.seconds}
            await journal.add(Reply(calls=[ToolCall(name="shell", arguments=arguments)]))
            return None
        report = result_text(result, REPORT_CHARACTERS)
        if result.status == "ok":
            return Outcome(state=State.DONE, reason=Reason.COMPLETED, report=report, exit_code=0)
        reason = _why_failed(result, self._budget, Reason.SCRIPT_FAILED)
        return Outcome(state=State.FAILED, reason=reason, report=report, exit_code=result.exit_code)


class ReplayDriver:
    """Stops at the first call that fails where the recorded one had succeeded."""

    def __init__(self, budget: Budget, calls: Sequence[RecordedCall]) -> None:
        self._budget = budget
        self._calls = calls

    async def advance(self) -> Outcome | None:
        journal = self._budget.journal
        results = journal.transcript.every(Result)
        done = len(results)
        if done and self._calls[done - 1].ok and results[-1].status != "ok":
            why = f"Call {done} of {len(self._calls)} had succeeded when it was recorded, and now did not."
            return stopped_early(
                _why_failed(results[-1], self._budget, Reason.REPLAY_DIVERGED), self._budget, why
            )
        if done == len(self._calls):
            printed = clip(
                list_calls(journal.transcript.finished_calls(), REPORT_CHARACTERS), REPORT_CHARACTERS
            )
            report = f"Replayed {done} recorded call{'s' * (done != 1)}, with no model.\n\n{printed}"
            return Outcome(state=State.DONE, reason=Reason.COMPLETED, report=report)
        if reason := self._budget.interruption():
            return stopped_early(reason, self._budget)
        call = self._calls[done]
        await journal.add(Reply(calls=[ToolCall(name=call.name, arguments=call.arguments)]))
        return None
