"""When a note will not get a small model back to work, its next reply is held to a tool call.

Such a reply cannot be a report. So a model that has declined, or has only shown code, is never held to one.
"""

from collections.abc import Sequence

from guestyard.types.transcript import Prompt, Reply, Verdict
from guestyard_worker.agent.early_stops import GO_ON, last_call_failed, means_to_call, without_calls
from guestyard_worker.agent.plan import is_planning
from guestyard_worker.steps.toolbox import Toolbox
from guestyard_worker.tools.files import EditFile, ReadFile, WriteFile
from guestyard_worker.tools.guest_tool import GuestTool

CALL_NOW = (
    "Code that you only show changes nothing: save it to its file, or run it. "
    "Reply with one tool call that you have not made yet, and nothing else."
)
# Otherwise a true report that sounds like an announcement could never end the work.
MAX_DEMANDS, DEMAND_WINDOW = 2, 10


def owes_a_call(toolbox: Toolbox, told: Sequence[Prompt]) -> bool:
    """`told` is all that is said to the model after its last reply."""
    journal, topics = toolbox.journal, {prompt.topic for prompt in told}
    replies = journal.transcript.replies()
    if not replies or is_planning(journal) or "message" in topics or not _choices(toolbox, told):
        return False
    recent = [each for each in journal.said("call_now") if int(each.mark or 0) > len(replies) - DEMAND_WINDOW]
    if len(recent) >= MAX_DEMANDS:
        return False
    if "repeat" in topics:
        return _is_in_a_rut(toolbox, replies[-1])
    if any(each.acceptance_reason == "checks_failed" for each in journal.transcript.since_reply(Verdict)):
        return not _has_worked(toolbox)
    is_sent_back = any(prompt.topic == "no_answer" and prompt.text != GO_ON for prompt in told)
    return is_sent_back and _only_talks(toolbox, replies)


def tools_to_call(toolbox: Toolbox) -> list[str]:
    """Those of which the next reply must call one. Empty if the reply is free."""
    told = toolbox.journal.transcript.since_reply(Prompt)
    return _choices(toolbox, told) if told and told[-1].topic == "call_now" else []


def _choices(toolbox: Toolbox, told: Sequence[Prompt]) -> list[str]:
    last = toolbox.journal.transcript.last(Reply)
    is_stuck = any(prompt.topic == "repeat" for prompt in told)
    tried = {call.name for call in last.calls} if last and is_stuck else set()
    # Left the choice, a model that has done nothing would commit it.
    working = (
        name for name, tool in toolbox.tools.items() if issubclass(tool, GuestTool) or tool.risk == "ask"
    )
    return [name for name in working if name not in tried]


def _is_in_a_rut(toolbox: Toolbox, last: Reply) -> bool:
    """A command, or a look at the screen, may rightly be repeated while the model waits for something."""
    names = {call.name for call in last.calls}
    uses_files = names <= {ReadFile.name, WriteFile.name, EditFile.name}
    return uses_files and (names == {ReadFile.name} or last_call_failed(toolbox.journal.transcript))


def _only_talks(toolbox: Toolbox, replies: Sequence[Reply]) -> bool:
    """A model that has made calls is first asked in words, since it may have quoted one in its report."""
    last, in_a_row = replies[-1], without_calls(replies)
    if not last.is_answer:
        return in_a_row > 1 or means_to_call(last.text, toolbox)
    return (in_a_row > 1 or len(replies) == 1) and means_to_call(last.text, toolbox)


def _has_worked(toolbox: Toolbox) -> bool:
    calls = (call for reply in toolbox.journal.transcript.replies() for call in reply.calls)
    return any(
        call.name in toolbox.tools and toolbox.tools[call.name].may_change(call.arguments) for call in calls
    )
