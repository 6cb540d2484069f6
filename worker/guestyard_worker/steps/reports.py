"""Results and reports in words, made only from what the transcript recorded."""

from collections.abc import Mapping, Sequence

from guestyard.types.jobs import Outcome, Reason
from guestyard.types.text import clip, one_line
from guestyard.types.transcript import Call, CallEnding, Result
from guestyard_worker.steps.budget import Budget

REPORT_CHARACTERS = 20_000
_LAST_CALLS = 3
_NOTES = {
    "timeout": "The time ran out, so it was stopped, with all that it had started.",
    "cancelled": "It was cancelled.",
    "interrupted": "The guest's runner restarted. This may have run, in part or in full; output was lost.",
    "uncertain": "This may have happened, in part or in full, and was not repeated. Check the screen.",
}


def headline(name: str, arguments: Mapping[str, object]) -> str:
    """A call in one line, for status and reports."""
    if name == "shell":
        return one_line(f"$ {arguments.get('command', '')}", 160)
    subject = (arguments.get(key) for key in ("path", "question", "task", "x", "y", "text", "keys"))
    return one_line(" ".join([name, *(str(part) for part in subject if part is not None)]), 160)


def result_text(result: CallEnding, limit: int | None = None) -> str:
    output = clip(result.output, limit or len(result.output)).rstrip("\n")
    note = _NOTES.get(result.status) or (f"exit code {result.exit_code}" if result.exit_code else "")
    if note:
        return f"{output}\n[{note}]".lstrip("\n")
    if result.status != "ok":
        return f"Error: {output}"
    return output or "[no output]"


def list_calls(calls: Sequence[tuple[Call, Result]], limit: int) -> str:
    each = max(limit // max(len(calls), 1), 200)
    parts = [f"{headline(call.name, call.arguments)}\n{result_text(result, each)}" for call, result in calls]
    return "\n\n".join(parts)


def why_failed(result: Result, budget: Budget, otherwise: Reason) -> Reason:
    """The reason of a job that ends because this call did not succeed."""
    if result.status == "timeout":
        return Reason.TIME_LIMIT
    return (result.status == "cancelled" and budget.interruption()) or otherwise


def stopped_early(reason: Reason, budget: Budget, why: str = "") -> Outcome:
    """The ending of a loop that has no report of its own: its last answer, or else what it last did."""
    transcript = budget.journal.transcript
    outcome = Outcome.failed(reason, why or budget.describe(reason))
    if answers := [reply for reply in transcript.replies() if reply.text and not reply.calls]:
        what = "Its last words, which it did not finish" if answers[-1].cut else "Its last answer"
        return outcome.noting(f"{what}:\n\n{clip(answers[-1].text, REPORT_CHARACTERS)}")
    if calls := transcript.finished_calls()[-_LAST_CALLS:]:
        return outcome.noting(f"The last that it did:\n\n{list_calls(calls, 3000)}")
    return outcome
