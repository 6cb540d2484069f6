"""Has a model with a fresh context judge a report against the task and the recorded evidence."""

import json
import re
from collections.abc import Callable
from functools import partial

from guestyard.store.jobs import digest
from guestyard.text import one_line
from guestyard.transcript import Call, Prompt, Reply, Result, Verdict
from guestyard_worker.agent.prompts import prompt_text
from guestyard_worker.agent.reports import result_text
from guestyard_worker.agent.tokens import clip_tokens
from guestyard_worker.agent.tool import Bench
from guestyard_worker.model.client import ContextOverflowError, ModelError
from guestyard_worker.model.meter import BudgetSpentError, Meter
from guestyard_worker.model.tokens import count_tokens

# A verdict is the first word, in capitals or by itself, or the last sentence. "Passed tests ..." is none.
_WORD = r"(?i:verdict\W*)?(?P<word>(?:PASS|FAIL)(?:ED)?\b|(?i:pass|fail)(?i:ed)?(?= *(?:[^\w ]|$)))"
_FIRST = re.compile(rf"\W*{_WORD}\W*(?P<why>.*)", re.DOTALL)
_LAST = re.compile(rf"(?P<why>.*[.!:\n])\W{{0,20}}{_WORD}\W{{0,20}}", re.DOTALL)
_QUESTION = "PASS or FAIL?"
_SHOWN = ("task", "message", "plan_change", "plan_approval")


def changed_something(bench: Bench) -> bool:
    calls = bench.journal.whole.finished_calls()
    return any(
        result.status not in ("refused", "invalid_arguments")
        and bench.tools[call.name].may_change(call.arguments)
        for call, result in calls
        if call.name in bench.tools
    )


async def review(bench: Bench, report: str) -> Verdict:
    transcript = bench.journal.transcript
    asked = [each.text for each in transcript.every(Prompt) if each.role == "user" and each.topic in _SHOWN]
    steps = [_step(call, result) for call, result in bench.journal.whole.finished_calls()]
    # A call that is made again with the same result is no new evidence.
    shown = digest(asked, report, sorted(set(steps)))
    for earlier in transcript.every(Verdict):
        if earlier.reviewed == shown:
            return Verdict(**earlier.model_dump(exclude={"usage"}))
    name = bench.settings.review_model or bench.models.current()
    meter = bench.models.meter()
    try:
        reply = await _ask(bench, name, partial(_case, asked, steps, report), meter)
    except BudgetSpentError:
        return Verdict(acceptance_reason="cut_short", usage=meter.usage)
    except (ModelError, TimeoutError) as error:
        why = str(error) or "The time ran out."
        return Verdict(acceptance_reason="review_unavailable", review=why, usage=meter.usage)
    text = reply.text.replace(_QUESTION, "")
    if not (found := _FIRST.fullmatch(text) or _LAST.fullmatch(text)):
        why = "The reviewer said neither PASS nor FAIL."
        return Verdict(acceptance_reason="review_unavailable", review=why, usage=reply.usage)
    passed = found["word"].lower().startswith("pass")
    return Verdict(
        acceptance="accepted" if passed else "unaccepted",
        acceptance_reason="review_passed" if passed else "review_failed",
        reviewer=name,
        review=one_line(found["why"], 600),
        reviewed=shown,
        usage=reply.usage,
    )


async def _ask(bench: Bench, name: str, case: Callable[[int], str], meter: Meter) -> Reply:
    """`case` writes the question to fit a context of so many tokens, which the server may say is less."""
    size = bench.models.settings(name).context_tokens
    while True:
        messages = [
            {"role": "system", "content": prompt_text("review")},
            {"role": "user", "content": case(size)},
        ]
        try:
            return await bench.models.call(
                name, bench.journal, messages, [], bench.budget.seconds_left, "Reviewing the report", meter
            )
        except ContextOverflowError as error:
            if not error.context_tokens or error.context_tokens >= size:
                raise
            size = error.context_tokens


def _step(call: Call, result: Result) -> str:
    return f"{call.name} {json.dumps(call.arguments, ensure_ascii=False)}\n{result_text(result)}"


def _case(asked: list[str], steps: list[str], report: str, context_tokens: int) -> str:
    task, report = (
        clip_tokens("\n\n".join(asked), context_tokens // 5),
        clip_tokens(report, context_tokens // 10),
    )
    room, kept = context_tokens // 3, []
    for step in reversed(steps):
        shown = clip_tokens(step, min(context_tokens // 16, 1000))
        if (room := room - count_tokens(shown)) < 0:
            kept.append("[Earlier calls are left out.]")
            break
        kept.append(shown)
    evidence = "\n\n".join(reversed(kept)) or "[It made no call.]"
    return f"# Task\n{task}\n\n# Recorded calls\n{evidence}\n\n# Report\n{report}\n\n{_QUESTION}"
