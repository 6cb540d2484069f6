"""Results and reports in words, made only from what the transcript recorded."""

from collections.abc import Sequence

from guestyard.jobs import Outcome, Reason
from guestyard.text import clip
from guestyard.transcript import Call, Result
from guestyard_worker.agent.journal import Journal
from guestyard_worker.agent.tool import headline

REPORT_CHARACTERS = 20_000
_LAST_CALLS = 3
_NOTES = {
    "timeout": "The time ran out, so the command and its children were killed.",
    "interrupted": "The guest's runner restarted. This may have run, in part or in full; output was lost.",
    "uncertain": "This may have happened, in part or in full, and was not repeated. Check the screen.",
}


def result_text(result: Result, limit: int) -> str:
    output = clip(result.output, limit).rstrip("\n")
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


def noting_blindness(outcome: Outcome) -> Outcome:
    note = "Note: the agent could not see the screen, because its model is text-only."
    return outcome.model_copy(update={"report": f"{outcome.report}\n\n{note}"})


def stopped_early(reason: Reason, journal: Journal, why: str = "") -> Outcome:
    """The ending of a job that has no report of its own."""
    limits = journal.attempt.job.limits
    report = (
        why
        or "The job reached its limit of "
        + {
            Reason.TIME_LIMIT: f"{limits.seconds:g} seconds.",
            Reason.STEP_LIMIT: f"{limits.steps} steps.",
            Reason.TOKEN_LIMIT: f"{limits.tokens} tokens.",
        }[reason]
    )
    if calls := journal.transcript.finished_calls()[-_LAST_CALLS:]:
        report += f"\n\nThe last that it did:\n\n{list_calls(calls, 3000)}"
    return Outcome.failed(reason, report)
