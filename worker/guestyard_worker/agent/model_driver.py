"""The driver that asks a model."""

import asyncio

from guestyard.jobs import Outcome, Reason, State
from guestyard.text import clip
from guestyard.transcript import Entry, Prompt, Reply, Screenshot
from guestyard_worker.agent.briefing import Briefing
from guestyard_worker.agent.messages import build_messages
from guestyard_worker.agent.reports import REPORT_CHARACTERS, stopped_early
from guestyard_worker.agent.tool import Bench
from guestyard_worker.model.client import ModelClient

MAX_EMPTY_REPLIES = 3


def _is_empty(reply: Reply) -> bool:
    return not (reply.text or reply.calls)


class ModelDriver:
    def __init__(self, bench: Bench, model: ModelClient, briefing: Briefing) -> None:
        self._journal = bench.journal
        self._desktop = bench.desktop
        self._job = bench.journal.attempt.job
        self._model = model
        self._briefing = briefing
        self._definitions = [tool.definition() for tool in briefing.tools.values()]

    def outcome(self) -> Outcome | None:
        replies, limits = self._journal.transcript.replies(), self._job.limits
        if replies and replies[-1].text and not replies[-1].calls:
            report = clip(replies[-1].text, REPORT_CHARACTERS)
            return Outcome(state=State.DONE, reason=Reason.COMPLETED, report=report)
        if sum(map(_is_empty, replies[-MAX_EMPTY_REPLIES:])) == MAX_EMPTY_REPLIES:
            why = f"The model sent {MAX_EMPTY_REPLIES} empty replies in a row. Check that it can call tools."
            return stopped_early(Reason.MODEL_ERROR, self._journal, why)
        if len(replies) >= limits.steps:
            return stopped_early(Reason.STEP_LIMIT, self._journal)
        if limits.tokens and sum(reply.usage.total_tokens for reply in replies) >= limits.tokens:
            return stopped_early(Reason.TOKEN_LIMIT, self._journal)
        return None

    async def next_step(self) -> Reply:
        await self._journal.add(*self._prompts_due(), status="Waiting for the model")
        async with asyncio.timeout(self._journal.attempt.seconds_left()):
            messages = await build_messages(
                self._journal.transcript, self._model.settings.context_tokens, self._desktop.load
            )
            return await self._model.complete(messages, self._definitions, self._journal.set_status)

    def _prompts_due(self) -> list[Entry]:
        entries = [each for each in self._journal.transcript.entries if not isinstance(each, Screenshot)]
        if not entries:
            return [
                Prompt(role="system", text=self._briefing.system_prompt()),
                Prompt(role="user", text=self._job.task or ""),
            ]
        # Some servers drop a call to an unknown tool, and send nothing in its place.
        if isinstance(entries[-1], Reply) and _is_empty(entries[-1]):
            names = ", ".join(self._briefing.tools)
            text = f"Your reply was empty. Call a tool ({names}), or write the report."
            return [Prompt(role="user", text=text)]
        return []
