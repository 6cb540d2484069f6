"""What the service tells the agent between steps. Each reminder is said once."""

import json
from collections.abc import Iterator

from guestyard.types.jobs import Reason
from guestyard.types.transcript import Prompt, Reply, Result, Topic, Transcript
from guestyard_worker.agent.plan import is_planning
from guestyard_worker.agent.result import AS_JSON
from guestyard_worker.steps.budget import Budget
from guestyard_worker.steps.journal import Journal
from guestyard_worker.steps.toolbox import Toolbox

_SHARES = {0.1: "a tenth", 0.25: "a quarter", 0.5: "half"}
REPEATS, REPEAT_WINDOW = 3, 6


def _say(topic: Topic, mark: object, text: str) -> Prompt:
    return Prompt(role="user", text=text, topic=topic, mark=str(mark))


def _time(budget: Budget) -> Iterator[Prompt]:
    left = budget.seconds_left()
    amount = f"{left / 60:.0f} minutes" if left >= 120 else f"{left:.0f} seconds"
    if share := next((name for part, name in _SHARES.items() if left <= part * budget.seconds), None):
        yield _say(
            "time", share, f"Less than {share} of your time is left: {amount}. Do what matters most first."
        )


def _stock(steps: int, interval: int) -> Iterator[Prompt]:
    if steps and steps % interval == 0:
        text = "Take stock: note what is done and what is left. Make your next call in the same reply."
        yield _say("stock", steps, text)


def took_stock(journal: Journal) -> bool:
    """Whether the last reply was asked to take stock. If it made no call, it may still not be the report."""
    asked = journal.said("stock")
    return bool(asked) and asked[-1].mark == str(len(journal.transcript.replies()) - 1)


def _repeat(transcript: Transcript, told_at: int) -> Iterator[Prompt]:
    replies = transcript.replies()
    recent = replies[max(told_at, len(replies) - REPEAT_WINDOW) :]
    calls = sum(len(reply.calls) for reply in recent)
    outputs = {result.call_id: result.output for result in transcript.every(Result)[-calls:]} if calls else {}
    steps = [
        [
            (call.name, json.dumps(call.arguments, sort_keys=True), outputs.get(call.id))
            for call in reply.calls
        ]
        for reply in recent
    ]
    if steps and steps[-1] and steps.count(steps[-1]) >= REPEATS:
        text = (
            f"You have made the same call {REPEATS} times, with the same result. Try another way, or report."
        )
        yield _say("repeat", len(replies), text)


def _no_answer(toolbox: Toolbox, steps: int) -> Iterator[Prompt]:
    last = toolbox.journal.transcript.last(Reply)
    if last and not (last.calls or last.is_answer):
        # Some servers drop a call to an unknown tool, and send nothing in its place.
        what = "cut off by the token limit" if last.cut else "empty, or its call could not be read"
        text = f"Your reply was {what}. Call a tool ({', '.join(toolbox.tools)}), or write a short report."
        yield _say("no_answer", steps, text)
    elif last and last.is_answer and took_stock(toolbox.journal):
        yield _say("no_answer", steps, "Go on with what is left. If nothing is, write your report.")


def _due(toolbox: Toolbox, stock_steps: int, wrap_up: Reason | None) -> Iterator[Prompt]:
    journal = toolbox.journal
    steps = len(journal.transcript.replies())
    if wrap_up:
        ask = "Call no more tools. Write your report: what is done, what is not, and what you found."
        if journal.attempt.job.result_schema is not None and not (journal.helper or is_planning(journal)):
            ask = f"You have no tools now. {AS_JSON} If you do not know it, say so, and invent nothing."
        yield _say("wrap_up", "", f"{toolbox.budget.describe(wrap_up)} {ask}")
        return
    yield from _time(toolbox.budget)
    yield from _stock(steps, stock_steps)
    yield from _repeat(
        journal.transcript, max((int(each.mark or 0) for each in journal.said("repeat")), default=0)
    )
    yield from _no_answer(toolbox, steps)


def reminders(toolbox: Toolbox, stock_steps: int, wrap_up: Reason | None) -> list[Prompt]:
    said = {(prompt.topic, prompt.mark) for prompt in toolbox.journal.transcript.every(Prompt)}
    return [
        prompt for prompt in _due(toolbox, stock_steps, wrap_up) if (prompt.topic, prompt.mark) not in said
    ]
