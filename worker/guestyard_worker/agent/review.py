"""Has a model with a fresh context judge a report against the task and the recorded evidence."""

import json
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial

from guestyard.settings import AgentSettings
from guestyard.store.jobs import digest
from guestyard.types.text import one_line
from guestyard.types.transcript import Call, Prompt, Reply, Result, Verdict
from guestyard_worker.agent.model_calls import ModelCalls
from guestyard_worker.agent.prompts import prompt_text
from guestyard_worker.agent.result import about_result
from guestyard_worker.agent.tokens import clip_tokens
from guestyard_worker.model.client import ContextOverflowError, ModelError
from guestyard_worker.model.meter import BudgetSpentError, Meter
from guestyard_worker.model.tokens import count_tokens
from guestyard_worker.steps.budget import Budget
from guestyard_worker.steps.reports import result_text
from guestyard_worker.steps.verdicts import Review
from guestyard_worker.tools.tool import Tool

# A verdict is the first word, in capitals or by itself, or the last sentence. "Passed tests ..." is none.
_WORD = r"(?i:verdict\W*)?(?P<word>(?:PASS|FAIL)(?:ED)?\b|(?i:pass|fail)(?i:ed)?(?= *(?:[^\w ]|$)))"
_FIRST = re.compile(rf"\W*{_WORD}\W*(?P<why>.*)", re.DOTALL)
_LAST = re.compile(rf"(?P<why>.*[.!:\n])\W{{0,20}}{_WORD}\W{{0,20}}", re.DOTALL)
_QUESTION = "PASS or FAIL?"
_SHOWN = ("task", "message", "plan_change", "plan_approval")


@dataclass(frozen=True)
class Reviewer:
    budget: Budget
    tools: Mapping[str, type[Tool]]
    models: ModelCalls
    settings: AgentSettings

    def of(self, report: str) -> Review | None:
        """None if this report needs no review."""
        mode, has_checks = self.settings.review, bool(self.budget.journal.attempt.job.checks)
        is_needed = mode == "required" or (mode != "off" and not has_checks and self._changed_something())
        return partial(self._verdict, report) if is_needed else None

    def _changed_something(self) -> bool:
        return any(
            result.status not in ("refused", "invalid_arguments")
            and self.tools[call.name].may_change(call.arguments)
            for call, result in self.budget.journal.whole.own_calls()
            if call.name in self.tools
        )

    async def _verdict(self, report: str, all_checks_ran: bool) -> Verdict:
        may_review = all_checks_ran and not (self.budget.spent() or self.budget.journal.attempt.is_finishing)
        verdict = await self._review(report) if may_review else Verdict(acceptance_reason="cut_short")
        if self.settings.review == "required" and verdict.acceptance == "unchecked":
            verdict.acceptance = "unaccepted"
        return verdict

    async def _review(self, report: str) -> Verdict:
        transcript = self.budget.journal.transcript
        asked = [
            each.text for each in transcript.every(Prompt) if each.role == "user" and each.topic in _SHOWN
        ]
        asked += filter(None, [about_result(self.budget.journal.attempt.job)])
        steps = [_step(call, result) for call, result in self.budget.journal.whole.own_calls()]
        # A call that is made again with the same result is no new evidence.
        shown = digest(asked, report, sorted(set(steps)))
        for earlier in transcript.every(Verdict):
            if earlier.reviewed == shown:
                return Verdict(**earlier.model_dump(exclude={"usage"}))
        name = self.settings.review_model or self.models.current()
        meter = self.models.meter()
        try:
            reply = await self._ask(name, partial(_case, asked, steps, report), meter)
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

    async def _ask(self, name: str, case: Callable[[int], str], meter: Meter) -> Reply:
        """`case` writes the question to fit a context of so many tokens, which the server may say is less."""
        size = (await self.models.sized(name)).context_tokens
        while True:
            messages = [
                {"role": "system", "content": prompt_text("review")},
                {"role": "user", "content": case(size)},
            ]
            try:
                return await self.models.call(
                    name,
                    self.budget.journal,
                    messages,
                    [],
                    self.budget.seconds_left,
                    "Reviewing the report",
                    meter,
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
