"""Drivers that need no model: a script, and the recorded calls of another job."""

from collections.abc import Sequence

from guestyard.jobs import Outcome, Reason, State
from guestyard.requests import RecordedCall
from guestyard.text import clip
from guestyard.transcript import Reply, ToolCall
from guestyard_worker.agent.journal import Journal
from guestyard_worker.agent.reports import REPORT_CHARACTERS, list_calls, result_text, stopped_early


class ScriptDriver:
    def __init__(self, journal: Journal, script: str) -> None:
        self._journal = journal
        self._script = script

    def outcome(self) -> Outcome | None:
        finished = self._journal.transcript.finished_calls()
        if not finished:
            return None
        result = finished[0][1]
        report = result_text(result, REPORT_CHARACTERS)
        if result.status == "ok":
            return Outcome(state=State.DONE, reason=Reason.COMPLETED, report=report, exit_code=0)
        reason = Reason.TIME_LIMIT if result.status == "timeout" else Reason.SCRIPT_FAILED
        return Outcome(state=State.FAILED, reason=reason, report=report, exit_code=result.exit_code)

    async def next_step(self) -> Reply:
        arguments = {"command": self._script, "timeout_seconds": self._journal.attempt.job.limits.seconds}
        return Reply(calls=[ToolCall(name="shell", arguments=arguments)])


class ReplayDriver:
    """Stops at the first call that fails where the recorded one had succeeded."""

    def __init__(self, journal: Journal, calls: Sequence[RecordedCall]) -> None:
        self._journal = journal
        self._calls = calls

    def outcome(self) -> Outcome | None:
        finished = self._journal.transcript.finished_calls()
        done = len(finished)
        if done and self._calls[done - 1].ok and finished[-1][1].status != "ok":
            why = f"Call {done} of {len(self._calls)} had succeeded when it was recorded, and now did not."
            reason = Reason.TIME_LIMIT if finished[-1][1].status == "timeout" else Reason.REPLAY_DIVERGED
            return stopped_early(reason, self._journal, why)
        if done < len(self._calls):
            return None
        printed = clip(list_calls(finished, REPORT_CHARACTERS), REPORT_CHARACTERS)
        report = f"Replayed {done} recorded call{'s' * (done != 1)}, with no model.\n\n{printed}"
        return Outcome(state=State.DONE, reason=Reason.COMPLETED, report=report)

    async def next_step(self) -> Reply:
        call = self._calls[len(self._journal.transcript.replies())]
        return Reply(calls=[ToolCall(name=call.name, arguments=call.arguments)])
