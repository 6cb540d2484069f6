"""The driver that asks a model."""

import asyncio
import json
import time
from functools import cache
from importlib.resources import files
from typing import Any

from guestyard.jobs import Outcome, Reason, State
from guestyard.text import clip
from guestyard.transcript import Entry, Prompt, Reply, Result, ToolCall
from guestyard_worker.agent.journal import Journal
from guestyard_worker.agent.reports import REPORT_CHARACTERS, result_text, stopped_early
from guestyard_worker.agent.tools import ALL_TOOLS, GUEST_TOOLS
from guestyard_worker.model.client import ModelClient

MAX_EMPTY_REPLIES = 3
MAX_RESULT_CHARACTERS = 16_000

Message = dict[str, Any]


@cache
def _system_prompt() -> str:
    return (files(__package__) / "system_prompt.txt").read_text("utf-8").strip()


def _is_empty(reply: Reply) -> bool:
    return not (reply.text or reply.calls)


class ModelDriver:
    def __init__(self, journal: Journal, model: ModelClient) -> None:
        self._journal = journal
        self._job = journal.attempt.job
        self._model = model
        self.tools = GUEST_TOOLS if self._job.unattended else ALL_TOOLS
        self._definitions = [tool.definition() for tool in self.tools.values()]
        # At about four characters a token, one result may fill an eighth of the context.
        self._result_characters = min(model.settings.context_tokens // 2, MAX_RESULT_CHARACTERS)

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

    async def next_step(self, deadline: float) -> Reply:
        await self._journal.add(*self._prompts_due(), status="Waiting for the model")
        async with asyncio.timeout(deadline - time.monotonic()):
            return await self._model.complete(self._messages(), self._definitions, self._journal.set_status)

    def _prompts_due(self) -> list[Entry]:
        entries = self._journal.transcript.entries
        if not entries:
            return [
                Prompt(role="system", text=_system_prompt()),
                Prompt(role="user", text=self._job.task or ""),
            ]
        # Some servers drop a call to an unknown tool, and send nothing in its place.
        if isinstance(entries[-1], Reply) and _is_empty(entries[-1]):
            text = f"Your reply was empty. Call a tool ({', '.join(self.tools)}), or write the report."
            return [Prompt(role="user", text=text)]
        return []

    def _messages(self) -> list[Message]:
        messages: list[Message] = []
        wire_ids: dict[str, str] = {}
        for entry in self._journal.transcript.entries:
            if isinstance(entry, Prompt):
                messages.append({"role": entry.role, "content": entry.text})
            elif isinstance(entry, Reply):
                wire_ids |= {call.id: call.model_call_id or call.id for call in entry.calls}
                calls = [_wire_call(call, wire_ids[call.id]) for call in entry.calls]
                message: Message = {
                    "role": "assistant",
                    "content": entry.text if calls else entry.text or "…",
                }
                messages.append(message | {"tool_calls": calls} if calls else message)
            elif isinstance(entry, Result):
                text = result_text(entry, self._result_characters)
                messages.append({"role": "tool", "tool_call_id": wire_ids[entry.call_id], "content": text})
        return messages


def _wire_call(call: ToolCall, wire_id: str) -> Message:
    function = {"name": call.name, "arguments": json.dumps(call.arguments, ensure_ascii=False)}
    return {"id": wire_id, "type": "function", "function": function}
