"""Tells a report from a reply that only stops too early, which small models often write."""

import re
from collections.abc import Sequence
from itertools import takewhile

from guestyard.types.transcript import Reply, Result, Transcript
from guestyard_worker.agent.plan import is_planning
from guestyard_worker.steps.budget import Budget
from guestyard_worker.steps.journal import Journal

# After this many replies in a row with no call, the last one is the report, whatever it says.
MAX_IN_A_ROW = 3
_ENDING_CHARACTERS = 600

_GO_ON = "Go on with what is left. If nothing is, write your report."
_MAKE_THE_CALL = "Your reply had no tool call, so nothing ran. Make the call now. If all is done, report."
_TRY_AGAIN = (
    "Your last call failed. If the task is not done, find the cause and call a tool to try another way. "
    "Otherwise write your report again."
)

_QUOTED = re.compile(r"""```(?s:.*?)(?:```|\Z)|`[^`\n]*`|"[^"\n]*"|^>.*""", re.MULTILINE)
_INTENT = re.compile(
    r"\b(?:(?:I|we)(?:['\u2019]ll| will| need to|(?:['\u2019]m| am| are) going to)|let['\u2019]s|let (?:me|us))"
    r" (?!know\b|not\b|leave\b|stop\b|be\b|wait\b)",
    re.IGNORECASE,
)
_OFFER = re.compile(r"\b(?:if|once|when|unless|should) you\b|\blet me know\b|\bplease\b", re.IGNORECASE)


def announces_a_step(text: str) -> bool:
    """Whether the text's last two sentences say, in English, what their writer will do next."""
    prose = _QUOTED.sub("", text).strip()[-_ENDING_CHARACTERS:]
    sentences = re.split(r"(?<=[.!?:])\s+|\n+", prose)[-2:]
    return any(_INTENT.search(each) and not _OFFER.search(each) for each in sentences)


def why_go_on(budget: Budget) -> str | None:
    """What to tell the model if its last reply, which has text and no call, is not yet its report."""
    journal = budget.journal
    replies = journal.transcript.replies()
    if _took_stock(journal):
        return _GO_ON
    # A plan is all announcements, and with no budget left the work could not go on.
    if is_planning(journal) or budget.running_out() or budget.spent():
        return None
    if announces_a_step(replies[-1].text) and _without_calls(replies) < MAX_IN_A_ROW:
        return _MAKE_THE_CALL
    return _TRY_AGAIN if _follows_first_failure(journal.transcript) else None


def _took_stock(journal: Journal) -> bool:
    asked = journal.said("stock")
    return bool(asked) and asked[-1].mark == str(len(journal.transcript.replies()) - 1)


def _without_calls(replies: Sequence[Reply]) -> int:
    return sum(1 for _ in takewhile(lambda reply: not reply.calls, reversed(replies)))


def _follows_first_failure(transcript: Transcript) -> bool:
    """Whether the step before the last reply ended in the only failure so far."""
    replies = transcript.replies()
    failed = [
        each.call_id for each in transcript.every(Result) if each.status in ("failed", "invalid_arguments")
    ]
    return len(replies) > 1 and bool(replies[-2].calls) and failed == [replies[-2].calls[-1].id]
