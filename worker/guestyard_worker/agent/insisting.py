"""When a note will not get a small model back to work, its next reply is held to a tool call."""

from collections.abc import Sequence

from guestyard.types.transcript import Prompt, Reply, Verdict
from guestyard_worker.agent.early_stops import (
    GO_ON,
    announces_a_step,
    last_call_failed,
    shows_a_step,
    without_calls,
)
from guestyard_worker.agent.plan import is_planning
from guestyard_worker.steps.toolbox import Toolbox
from guestyard_worker.tools.files import ReadFile
from guestyard_worker.tools.guest_tool import GuestTool

CALL_NOW = (
    "Code that you only show changes nothing: save it to its file, or run it. "
    "Reply with one tool call that you have not made yet, and nothing else."
)


def owes_a_call(toolbox: Toolbox, told: Sequence[Prompt]) -> bool:
    """`told` is all that is said to the model after its last reply."""
    transcript, topics = toolbox.journal.transcript, {prompt.topic for prompt in told}
    last = transcript.last(Reply)
    if last is None or is_planning(toolbox.journal) or "message" in topics or not _choices(toolbox, told):
        return False
    if "repeat" in topics:
        # A command that succeeds may be waiting for something.
        return last_call_failed(transcript) or all(call.name == ReadFile.name for call in last.calls)
    has_failed = any(each.acceptance_reason == "checks_failed" for each in transcript.since_reply(Verdict))
    if not (has_failed or any(prompt.topic == "no_answer" and prompt.text != GO_ON for prompt in told)):
        return False
    return _only_talks(toolbox, last) or (has_failed and not _has_worked(toolbox))


def tools_to_call(toolbox: Toolbox) -> list[str]:
    """Those of which the next reply must call one. None, if it is free."""
    told = toolbox.journal.transcript.since_reply(Prompt)
    return _choices(toolbox, told) if told and told[-1].topic == "call_now" else []


def _choices(toolbox: Toolbox, told: Sequence[Prompt]) -> list[str]:
    last = toolbox.journal.transcript.last(Reply)
    is_stuck = any(prompt.topic == "repeat" for prompt in told)
    tried = {call.name for call in last.calls} if last and is_stuck else set()
    # Left the choice, a model that has done nothing would commit it.
    return [
        name
        for name, tool in toolbox.tools.items()
        if name not in tried and (issubclass(tool, GuestTool) or tool.risk == "ask")
    ]


def _only_talks(toolbox: Toolbox, last: Reply) -> bool:
    transcript = toolbox.journal.transcript
    replies = transcript.replies()
    if last.cut and (announces_a_step(last.text) or last_call_failed(transcript)):
        return True
    return without_calls(replies) >= min(2, len(replies)) or shows_a_step(last.text, toolbox)


def _has_worked(toolbox: Toolbox) -> bool:
    calls = (call for reply in toolbox.journal.transcript.replies() for call in reply.calls)
    return any(
        call.name in toolbox.tools and toolbox.tools[call.name].may_change(call.arguments) for call in calls
    )
