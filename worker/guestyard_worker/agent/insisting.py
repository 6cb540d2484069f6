"""When a note will not get a small model back to work, its next reply is held to a tool call.

Such a reply cannot be a report, and a model with nothing left to do would call something harmful. So a call
is demanded only if the model has said that it wants one, or the owner's checks show that work is left.
"""

from collections.abc import Sequence

from guestyard.types.transcript import Prompt, Reply, Verdict
from guestyard_worker.agent.early_stops import GO_ON, means_to_call, only_pretends, refuses, without_calls
from guestyard_worker.agent.guidance.progress import change_is_missing
from guestyard_worker.agent.plan import is_planning
from guestyard_worker.steps.toolbox import Toolbox
from guestyard_worker.tools.guest_tool import GuestTool

# Otherwise a true report that sounds like an announcement could never end the work.
MAX_DEMANDS, DEMAND_WINDOW = 2, 10

_CALL_NOW = "Reply with one tool call that you have not made yet, and nothing else."
_SAVE_IT = "Code that you only show changes nothing: save it to its file."


def demand(toolbox: Toolbox, told: Sequence[Prompt]) -> str | None:
    """The note that demands a call, if one is due. `told` is all else that follows the last reply."""
    journal = toolbox.journal
    replies = journal.transcript.replies()
    if not (replies and _choices(toolbox)) or is_planning(journal) or refuses(replies[-1].text):
        return None
    recent = [each for each in journal.said("call_now") if int(each.mark or 0) > len(replies) - DEMAND_WINDOW]
    if len(recent) >= MAX_DEMANDS or any(prompt.topic == "message" for prompt in told):
        return None
    if any(each.acceptance_reason == "checks_failed" for each in journal.transcript.since_reply(Verdict)):
        is_idle = without_calls(replies) > 1 or not _has_worked(toolbox)
        return f"{_SAVE_IT} {_CALL_NOW}" if is_idle else None
    is_sent_back = any(prompt.topic == "no_answer" and prompt.text != GO_ON for prompt in told)
    if (
        is_sent_back
        and change_is_missing(toolbox)
        and not _has_worked(toolbox)
        and only_pretends(replies[-1].text)
    ):
        return _CALL_NOW
    return _CALL_NOW if is_sent_back and _only_talks(toolbox, replies) else None


def tools_to_call(toolbox: Toolbox) -> list[str]:
    """Those of which the next reply must call one. Empty if the reply is free."""
    told = toolbox.journal.transcript.since_reply(Prompt)
    return _choices(toolbox) if told and told[-1].topic == "call_now" else []


def _choices(toolbox: Toolbox) -> list[str]:
    """Left the choice, a model that has done nothing would commit it."""
    return [name for name, tool in toolbox.tools.items() if issubclass(tool, GuestTool) or tool.risk == "ask"]


def _only_talks(toolbox: Toolbox, replies: Sequence[Reply]) -> bool:
    """Unless guided, a model that has made calls is first asked in words: its report may quote one."""
    is_past_words = without_calls(replies) > 1 or len(replies) == 1 or replies[-1].cut
    return (is_past_words or toolbox.journal.transcript.is_guided) and means_to_call(
        replies[-1].text, toolbox
    )


def _has_worked(toolbox: Toolbox) -> bool:
    replies = toolbox.journal.transcript.replies()
    calls = (call for reply in replies if not reply.by_service for call in reply.calls)
    return any(
        call.name in toolbox.tools and toolbox.tools[call.name].may_change(call.arguments) for call in calls
    )
