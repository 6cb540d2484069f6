"""What the service tells the agent between steps. Each reminder is said once."""

import json
from collections.abc import Iterator

from guestyard.types.jobs import Reason
from guestyard.types.transcript import Prompt, Reply, Result, Resumed, Topic, Transcript, Visit
from guestyard_worker.agent.early_stops import why_go_on
from guestyard_worker.agent.guidance.progress import where_it_stands
from guestyard_worker.agent.insisting import demand
from guestyard_worker.agent.plan import is_planning
from guestyard_worker.agent.result import AS_JSON
from guestyard_worker.steps.budget import Budget
from guestyard_worker.steps.journal import Journal
from guestyard_worker.steps.toolbox import Toolbox

_SHARES = {0.1: "a tenth", 0.25: "a quarter", 0.5: "half"}
_WAYS = {"command": "a command", "terminal": "a terminal", "port": "a forwarded port", "screen": "its screen"}
REPEATS, REPEAT_WINDOW = 3, 6


def _say(topic: Topic, mark: object, text: str) -> Prompt:
    return Prompt(role="user", text=text, topic=topic, mark=str(mark))


def _time(budget: Budget) -> Iterator[Prompt]:
    left = budget.seconds_left()
    amount = f"{left / 60:.0f} minutes" if left >= 120 else f"{left:.0f} seconds"
    if share := next((name for part, name in _SHARES.items() if left <= part * budget.seconds), None):
        text = f"Less than {share} of your time is left: {amount}. Do what matters most first."
        yield _say("time", f"{share} {budget.journal.attempt.round or ''}".strip(), text)


def _stock(steps: int, interval: int) -> Iterator[Prompt]:
    if steps and steps % interval == 0:
        text = "Take stock: note what is done and what is left. Make your next call in the same reply."
        yield _say("stock", steps, text)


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
    transcript = toolbox.journal.transcript
    last = transcript.last(Reply)
    is_told_more = bool(transcript.since_reply(Prompt)) or bool(transcript.since_reply(Resumed))
    if last and not (last.calls or last.is_answer):
        # Some servers drop a call to an unknown tool, and send nothing in its place.
        what = "cut off by the token limit" if last.cut else "empty, or its call could not be read"
        text = f"Your reply was {what}. Call a tool ({', '.join(toolbox.tools)}), or write a short report."
        yield _say("no_answer", steps, text)
    elif last and last.is_answer and not is_told_more and (why := why_go_on(toolbox)):
        yield _say("no_answer", steps, why)


def _resumed(transcript: Transcript) -> Iterator[Prompt]:
    if transcript.replies() and (resumed := transcript.since_reply(Resumed)):
        text = "You are on the same machine. You may call tools again, and your limits start afresh."
        yield _say("resumed", resumed[-1].round, text)


def _visits(journal: Journal) -> Iterator[Prompt]:
    visits, told = journal.transcript.every(Visit), journal.said("visit")
    if new := visits[int(told[-1].mark or 0) if told else 0 :]:
        ways = " and ".join(dict.fromkeys(_WAYS.get(visit.way, visit.way) for visit in new))
        text = f"The user has used this machine, through {ways}. They may have changed things, so look again."
        yield _say("visit", len(visits), text)


def _due(toolbox: Toolbox, stock_steps: int, wrap_up: Reason | None) -> Iterator[Prompt]:
    journal = toolbox.journal
    steps = len(journal.transcript.replies())
    yield from _visits(journal)
    if wrap_up:
        ask = "Call no more tools. Write your report: what is done, what is not, and what you found."
        if journal.attempt.job.result_schema is not None and not (journal.helper or is_planning(journal)):
            ask = f"You have no tools now. {AS_JSON} If you do not know it, say so, and invent nothing."
        yield _say("wrap_up", journal.attempt.round or "", f"{toolbox.budget.describe(wrap_up)} {ask}")
        return
    yield from _resumed(journal.transcript)
    yield from _time(toolbox.budget)
    yield from _stock(steps, stock_steps)
    yield from _repeat(
        journal.transcript, max((int(each.mark or 0) for each in journal.said("repeat")), default=0)
    )
    yield from _no_answer(toolbox, steps)


def reminders(toolbox: Toolbox, stock_steps: int, wrap_up: Reason | None) -> list[Prompt]:
    transcript = toolbox.journal.transcript
    said = {(prompt.topic, prompt.mark) for prompt in transcript.every(Prompt)}
    due = list(_due(toolbox, stock_steps, wrap_up))
    if not wrap_up and (text := demand(toolbox, [*transcript.since_reply(Prompt), *due])):
        due.append(_say("call_now", len(transcript.replies()), text))
    new = [prompt for prompt in due if (prompt.topic, prompt.mark) not in said]
    # A small model heeds only one note.
    if not (new or transcript.since_reply(Prompt)) and (text := where_it_stands(toolbox)):
        return [_say("progress", len(transcript.replies()), text)]
    return new
