"""Whether a job's guest stays after its report."""

import secrets

from guestyard.types.jobs import Outcome, Question, Reason, State
from guestyard.types.spec import JobSpec

# The owner has asked for the end, or has gone away. A job that could not start has nothing to look at.
_NEVER_KEPT = ("asked_to_finish", "idle", "start_failed")


def _is_failure(outcome: Outcome) -> bool:
    """Also a report that a limit cut short, or that its checks or its review did not accept."""
    is_rejected = outcome.judgement is not None and outcome.judgement.acceptance == "unaccepted"
    return outcome.state is not State.DONE or outcome.reason is not Reason.COMPLETED or is_rejected


def is_kept(spec: JobSpec, outcome: Outcome) -> bool:
    if outcome.state is State.CANCELLED or outcome.reason in _NEVER_KEPT:
        return False
    return spec.keep == "always" or (spec.keep == "on_failure" and _is_failure(outcome))


def kept_question(spec: JobSpec) -> Question:
    more = ", or send it a message to have it go on" if spec.kind == "task" else ""
    text = f"The job has its report, and its guest is kept for you. Finish the job when you are done{more}."
    return Question(id=secrets.token_hex(16), kind="kept", text=text)
