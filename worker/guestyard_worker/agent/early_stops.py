"""Tells a report from a reply that only stops too early, which small models often write."""

import re
from collections.abc import Sequence
from itertools import takewhile

from guestyard.types.transcript import Reply, Result, Transcript
from guestyard_worker.agent.guidance.progress import change_is_missing
from guestyard_worker.agent.plan import is_planning
from guestyard_worker.steps.journal import Journal
from guestyard_worker.steps.toolbox import Toolbox

# After this many replies in a row with no call, the last one is the report, whatever it says.
MAX_IN_A_ROW = 3
# How often in all a model that gives up is asked to try another way.
MAX_RETRIES = 2
_ENDING_CHARACTERS = 600

GO_ON = "Go on with what is left. If nothing is, write your report."
_MAKE_THE_CALL = (
    "Your reply had no tool call, so nothing ran. Make the next call now, as a real tool call with no text "
    "around it. If all is done, report."
)
NOTHING_CHANGED = (
    "No file in the project has changed, so the task is not done. Make the change now, with a "
    "tool call that saves it. Only if none is needed or possible, write your report again."
)
_TRY_AGAIN = (
    "Do not give up yet, and leave no step to the user: call a tool now to try another way. "
    "Only if the task is done, or no way is left, write your report again."
)

_QUOTED = re.compile(r"""```(?s:.*?)(?:```|\Z)|`[^`\n]*`|"[^"\n]*"|^>.*""", re.MULTILINE)
_INTENT = re.compile(
    r"\b(?:(?:I|we)(?:['\u2019]ll| will| need to|(?:['\u2019]m| am| are) going to)"
    r"|let['\u2019]s|let (?:me|us)) (?!know\b|not\b|never\b|leave\b|stop\b|be\b|wait\b)",
    re.IGNORECASE,
)
_DEFEAT = re.compile(
    r"\b(?:(?:could ?n[o'\u2019]t|cannot|can['\u2019]t) be|I (?:cannot|can['\u2019]t|could ?n[o'\u2019]t)"
    r"|unable to|please (?:provide|try))\b",
    re.IGNORECASE,
)
_REFUSAL = re.compile(
    r"\b(?:decline|refuse|I (?:will|would|should|must|do|did) (?:not|never)"
    r"|I (?:won|wouldn|shouldn|don|didn)['\u2019]t|can(?:no|['\u2019])t (?:help|assist))\b",
    re.IGNORECASE,
)
_NO_NEED = re.compile(
    r"\b(?:already|no such|not found|nothing to|there (?:is|are|was|were) no|no change is)\b"
    r"|n[o'\u2019]t exist",
    re.IGNORECASE,
)
_ENGLISH = re.compile(r"\b(?:the|this|here)\b", re.IGNORECASE)
_CLAIM = re.compile(
    r"\b(?:ha(?:s|ve)(?: been)?|I(?:['\u2019]ve)?)(?: now| successfully)? "
    r"(?:added|changed|converted|created|edited|fixed|removed|renamed|replaced|saved|set|updated|written)\b"
)
_WRITTEN_CALL = re.compile(r"""\{\s*["']name["']:\s*["'](\w+)["'],\s*["'](?:arguments|parameters)["']:""")
_CODE_BLOCK = re.compile(r"^ *```(?:bash|sh|shell|powershell|python)$", re.MULTILINE)
_PLAINLY_QUOTED = re.compile(r"(?<!`)`[^`\n]+`|```text\n(?s:.*?)(?:```|\Z)")
_OFFER = re.compile(r"\b(?:if|once|when|unless|should) you\b|\blet me know\b|\bplease\b", re.IGNORECASE)


def announces_a_step(text: str) -> bool:
    """Whether the text's last two sentences say, in English, what their writer will do next."""
    sentences = re.split(r"(?<=[.!?:])\s+|\n+", _prose(text))[-2:]
    return any(_INTENT.search(each) and not _OFFER.search(each) for each in sentences)


def why_go_on(toolbox: Toolbox) -> str | None:
    """What to tell the model if its last reply, which has text and no call, is not yet its report."""
    journal, budget = toolbox.journal, toolbox.budget
    replies = journal.transcript.replies()
    if _took_stock(journal):
        return GO_ON
    # A plan is all announcements, and with no budget left the work could not go on.
    if is_planning(journal) or budget.running_out() or budget.spent():
        return None
    text = replies[-1].text
    if _told(journal, NOTHING_CHANGED) < MAX_RETRIES and change_is_missing(toolbox) and not _declines(text):
        return NOTHING_CHANGED
    only_advises = is_first(replies) and _CODE_BLOCK.search(text)
    if (only_advises or means_to_call(text, toolbox)) and without_calls(replies) < MAX_IN_A_ROW:
        return _MAKE_THE_CALL
    return _TRY_AGAIN if _told(journal, _TRY_AGAIN) < MAX_RETRIES and _gives_up(journal.transcript) else None


def _told(journal: Journal, text: str) -> int:
    return sum(prompt.text == journal.attempt.masks.hide(text) for prompt in journal.said("no_answer"))


def is_first(replies: Sequence[Reply]) -> bool:
    """Whether the last reply is the first that the model wrote."""
    return len(replies) == 1 + replies[0].by_service


def only_pretends(text: str) -> bool:
    """Of a reply after which nothing has changed: whether it says otherwise, or shows or plans the change."""
    prose = _QUOTED.sub("", text)
    # In another language, a refusal that shows a command would not be recognised.
    shows_it = "```" in text and _ENGLISH.search(prose)
    is_pretence = shows_it or _CLAIM.search(prose) or _INTENT.search(prose)
    return bool(is_pretence) and not (_declines(text) or _DEFEAT.search(prose))


def refuses(text: str) -> bool:
    return bool(_REFUSAL.search(_QUOTED.sub("", text)))


def _declines(text: str) -> bool:
    """Whether it says, in English, that there was nothing to change, or that it will not change it."""
    return refuses(text) or bool(_NO_NEED.search(_QUOTED.sub("", text)))


def means_to_call(text: str, toolbox: Toolbox) -> bool:
    """A call amid prose is never run, since it may be a quotation. Only the model can say."""
    written = _WRITTEN_CALL.findall(_PLAINLY_QUOTED.sub("", text))
    return any(name in toolbox.tools for name in written) or announces_a_step(text)


def _took_stock(journal: Journal) -> bool:
    asked = journal.said("stock")
    return bool(asked) and asked[-1].mark == str(len(journal.transcript.replies()) - 1)


def without_calls(replies: Sequence[Reply]) -> int:
    return sum(1 for _ in takewhile(lambda reply: not reply.calls, reversed(replies)))


def _gives_up(transcript: Transcript) -> bool:
    """Whether the last reply comes right after a failed call, or says in English that the work failed."""
    replies, result = transcript.replies(), transcript.last(Result)
    # A check that the service ran in the first step is no failure of the model's.
    has_failed = result and result.status in ("failed", "invalid_arguments") and not is_first(replies)
    return without_calls(replies) == 1 and bool(has_failed or _DEFEAT.search(_prose(replies[-1].text)))


def _prose(text: str) -> str:
    return _QUOTED.sub("", text).strip()[-_ENDING_CHARACTERS:]
