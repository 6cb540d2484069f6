"""Builds one reply from a model server's chunks, in time that is linear in its size."""

import time
from collections import Counter
from typing import Any

from guestyard.types.transcript import Reply, ToolCall
from guestyard_worker.model.chunks import CallDelta, Chunk, Delta, Function, TokenCounts
from guestyard_worker.model.drafts import Draft, storable_arguments, whole_text
from guestyard_worker.model.extras import joined, merge, reasoning_in
from guestyard_worker.model.reasoning import split_reasoning
from guestyard_worker.model.text_calls.finding import MAX_CALLS, Tools, recover_calls
from guestyard_worker.model.tokens import CHARACTERS_PER_TOKEN
from guestyard_worker.model.turns import ASSISTANT_FILLER
from guestyard_worker.model.wire import NO_TEXT

# The text, the reasoning and the calls together. A worker handles each reply on its one event loop.
MAX_REPLY_CHARACTERS = 2 * 2**20

# The finish reasons that servers give when the model itself ended its reply, or a token limit did.
_WHOLE = (
    *("stop", "stop_sequence", "eos", "eos_token", "end", "end_turn", "complete", "completed"),
    *("tool_calls", "tool_call", "tool_use", "function_call"),
)
_CUT = ("length", "max_tokens", "max_output_tokens", "model_length")


class ReplyBuilder:
    def __init__(self) -> None:
        self.finish_reason: str | None = None
        # Tells which server wrote the reply.
        self.fingerprint: object = None
        # The characters that the model has written, and when the last of them came.
        self.written = 0
        self.grew_at = time.monotonic()
        # Also counts what is kept but costs no tokens, such as signatures.
        self._size = 0
        self._text: list[str] = []
        self._drafts: list[Draft] = []
        self._extra: dict[str, Any] = {}
        self._usage = TokenCounts()

    @property
    def prompt_tokens(self) -> int | None:
        return self._usage.prompt_tokens

    @property
    def completion_tokens(self) -> int:
        """A count that came before the reply's end may be out of date."""
        reported, estimate = self._usage.written, self.written // CHARACTERS_PER_TOKEN
        return reported if reported and self.finish_reason else max(reported, estimate)

    @property
    def is_too_large(self) -> bool:
        return self._size > MAX_REPLY_CHARACTERS or len(self._drafts) > MAX_CALLS

    @property
    def was_interrupted(self) -> bool:
        """The server ended the reply for a reason of its own, such as a content filter or a restart."""
        return self.finish_reason is not None and self.finish_reason not in (*_WHOLE, *_CUT)

    def add(self, chunk: Chunk) -> None:
        self._usage = chunk.usage or self._usage
        self.fingerprint = chunk.system_fingerprint or self.fingerprint
        for choice in (chunk.choices or [])[:1]:
            # A proxy may send its own "stop" after the true reason.
            if choice.finish_reason and self.finish_reason in (None, *_WHOLE):
                self.finish_reason = choice.finish_reason.lower()
            delta = choice.delta or choice.message or Delta()
            text, extra = delta.content or delta.refusal or "", delta.model_extra or {}
            self._text += [text] if text else []
            self.written += len(text) + len(reasoning_in(extra))
            self._size += len(text) + merge(self._extra, extra)
            for position, part in enumerate((delta.tool_calls or [])[: MAX_CALLS + 1]):
                self._add_call(part, listed_after_another=position > 0)
            if text or delta.tool_calls or any(extra.values()):
                self.grew_at = time.monotonic()

    def thought(self) -> str:
        """The reasoning so far, until the answer begins."""
        reasoning, answer = self._split(())
        return "" if answer or self._drafts else reasoning or whole_text(reasoning_in(self._extra))

    def build(self, tools: Tools) -> Reply:
        """Of a reply that is too large nothing is kept, and it counts as cut off."""
        if self.is_too_large:
            return Reply(cut=True)
        text, drafts = self._split(tools)[1], list(self._drafts)
        if not drafts:
            text, written = recover_calls(text, tools)
            for each in written:
                drafts.append(draft := Draft(name=each.name))
                draft.add(each.arguments)
        if len(drafts) > MAX_CALLS:
            return Reply(cut=True)
        cut = self.finish_reason in _CUT
        calls = [draft.finish(cut=cut and draft is drafts[-1]) for draft in drafts]
        calls = _before_a_repeat(calls) if cut else calls
        ids = Counter(call.model_call_id for call in calls)
        for call in calls:
            if ids[call.model_call_id] > 1:
                call.model_call_id = None
        # A small model may copy what we wrote in its name, which is no report.
        text = "" if text in (ASSISTANT_FILLER, NO_TEXT) else text
        return Reply(
            text=text, calls=calls, extra=storable_arguments(joined(self._extra)), cut=cut and not calls
        )

    def _split(self, tools: Tools) -> tuple[str, str]:
        content = whole_text("".join(self._text))
        return split_reasoning(content, tools, came_apart=bool(reasoning_in(self._extra)))

    def _add_call(self, part: CallDelta, listed_after_another: bool) -> None:
        function = part.function or Function()
        call_id = str(part.id) if part.id else None
        draft = self._find(call_id, part.index)
        # Whole calls may come with no id and no index, or all with the same ones.
        if draft and draft.name and function.name and (listed_after_another or draft.is_closed()):
            draft = None
        if draft is None:
            self._drafts.append(draft := Draft(call_id, part.index))
            self._size += len(call_id or "")
        draft.name = draft.name or (function.name or "")[:200]
        added = 0 if function.arguments is None else draft.add(function.arguments)
        self.written += added
        self._size += added + merge(
            draft.extra, (part.model_extra or {}) | {"function": function.model_extra or None}
        )

    def _find(self, call_id: str | None, index: int | None) -> Draft | None:
        """A new id starts a new call. Failing an id the index decides, and failing that, the order."""
        for draft in reversed(self._drafts):
            if call_id in (None, draft.id) and index in (None, draft.index):
                return draft
        return None


def _before_a_repeat(calls: list[ToolCall]) -> list[ToolCall]:
    """A small model can repeat a call until its token limit, and does so again if it is shown that reply."""
    seen = set()
    for number, call in enumerate(calls):
        if (written := (call.name, repr(call.arguments))) in seen:
            return calls[:number]
        seen.add(written)
    return calls
