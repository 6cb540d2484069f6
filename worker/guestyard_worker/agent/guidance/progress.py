"""Tells the agent where its task stands. A small model answers what it read last, and forgets the task."""

import re

from guestyard.types.transcript import NOT_REPLAYED, Call, Result, Visit
from guestyard_vmpool.runner.wire import BROKEN_SYNTAX
from guestyard_worker.agent.guidance.task_words import asks_to_change_files
from guestyard_worker.steps.journal import Journal
from guestyard_worker.steps.toolbox import Toolbox
from guestyard_worker.tools.guest_tool import GuestTool

# A longer task would cost a slow model too much time at every step.
QUOTED_CHARACTERS = 500

_UNCHANGED = (
    "No file has been changed yet, so it is not done. "
    "Explain the next step briefly, and make its tool call in the same reply."
)
_FAILED = (
    "That call failed. Explain the next step briefly, and make its tool call in the same reply. "
    "If no way is left, report."
)
_BROKEN = "That change left the file broken. Write the whole file correctly now, with write_file."
_ONLY_A_PAGE = "You have seen only a part of that file. To search or count in all of it, call shell."
_NO_ANSWER = "The command printed nothing, so it gave no answer. Call the next tool now."
_REPORT = "If it is done, write your report now, with no tool call."
_GO_ON = "Call the next tool now, or report if the task is done."

_SAYS_DONE = re.compile(r"\btask is (?:now )?(?:complete|done)\b")


def _task(journal: Journal) -> str | None:
    """None unless the agent is guided, and the task is all that its owner has said or done."""
    transcript = journal.transcript
    if not transcript.is_guided or journal.attempt.job.plan or journal.whole.last(Visit):
        return None
    has_asked = any(call.name == "ask_user" for call in transcript.every(Call))
    return None if has_asked or journal.said("message") else journal.attempt.job.task


def change_is_missing(toolbox: Toolbox) -> bool:
    """Whether the task asks for a change of files, and it is certain that the agent has made none."""
    task = _task(toolbox.journal)
    if not (task and asks_to_change_files(task)):
        return False
    return not any(_may_have_changed(toolbox, *each) for each in toolbox.journal.transcript.finished_calls())


def _may_have_changed(toolbox: Toolbox, call: Call, result: Result) -> bool:
    tool = toolbox.tools.get(call.name)
    if not (tool and issubclass(tool, GuestTool) and tool.may_change(call.arguments)):
        return False
    if result.exit_code is not None:
        return not (result.changes and result.changes.is_empty)
    # A write that succeeds counts even if its file is not watched.
    return result.status not in (*NOT_REPLAYED, "failed")


def where_it_stands(toolbox: Toolbox) -> str | None:
    """The note that follows a step's results. There is none after a call whose outcome is unknown."""
    task, results = _task(toolbox.journal), toolbox.journal.transcript.since_reply(Result)
    if not (task and results) or results[-1].status in ("timeout", "cancelled", "interrupted", "uncertain"):
        return None
    advice = _advice(toolbox, task, results[-1])
    quote = f"The task {'was' if advice in (_GO_ON, _REPORT) else 'is'}: {task}"
    return f"{quote if len(task) <= QUOTED_CHARACTERS else 'Keep to the task above.'}\n{advice}"


def _advice(toolbox: Toolbox, task: str, last: Result) -> str:
    reply, is_command = toolbox.journal.transcript.replies()[-1], last.exit_code is not None
    if last.status != "ok" and not reply.by_service:
        return _FAILED
    # After an edit, the model may have seen only a part of the file, and must not write it anew.
    if reply.calls[-1].name == "write_file" and BROKEN_SYNTAX in last.output:
        return _BROKEN
    if last.page and not last.page.is_last:
        return _ONLY_A_PAGE
    if change_is_missing(toolbox):
        return _UNCHANGED
    if "?" in task and is_command and last.changes and not last.output.strip():
        return _NO_ANSWER
    return _REPORT if _SAYS_DONE.search(reply.text) else _GO_ON
