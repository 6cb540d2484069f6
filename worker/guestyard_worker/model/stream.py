"""Builds one reply from a model server's chunks, in the shapes that real servers send."""

import json
import re
from dataclasses import dataclass
from typing import Any

from pydantic import BaseModel, Field, NonNegativeInt

from guestyard.jobs import Usage
from guestyard.requests import MAX_DEPTH
from guestyard.text import one_line, storable
from guestyard.transcript import Reply, ToolCall

CHARACTERS_PER_TOKEN = 4
TOKENS_PER_IMAGE = 1300
_IMAGE = re.compile(rb'"url": "data:image/[^"]*"')


class _Function(BaseModel):
    name: str | None = None
    arguments: Any = None


class _CallDelta(BaseModel):
    id: str | int | None = None
    index: int | None = None
    function: _Function | None = None


class _Delta(BaseModel):
    content: str | None = None
    tool_calls: list[_CallDelta] | None = None


class _Choice(BaseModel):
    delta: _Delta | None = None
    message: _Delta | None = None
    finish_reason: str | None = None


class _Usage(BaseModel):
    prompt_tokens: NonNegativeInt | None = Field(None, lt=2**32)
    completion_tokens: NonNegativeInt | None = Field(None, lt=2**32)


class Chunk(BaseModel):
    """A piece of a streamed reply, or a whole one."""

    choices: list[_Choice] | None = None
    usage: _Usage | None = None
    error: Any = None


@dataclass
class _Draft:
    id: str | None
    index: int | None
    name: str = ""
    arguments: str = ""


def estimate_tokens(request: bytes) -> int:
    """For a server that reports no usage."""
    text, images = _IMAGE.subn(b"", request)
    return len(text) // CHARACTERS_PER_TOKEN + images * TOKENS_PER_IMAGE


def _whole_text(text: str) -> str:
    # A character outside the basic plane may arrive as two halves, in different chunks.
    return storable(text.encode("utf-16", "surrogatepass").decode("utf-16", "replace"))


def storable_arguments(value: Any, depth: int = 0) -> Any:
    if depth >= MAX_DEPTH:
        return None
    if isinstance(value, dict):
        return {_whole_text(name): storable_arguments(item, depth + 1) for name, item in value.items()}
    if isinstance(value, list):
        return [storable_arguments(item, depth + 1) for item in value]
    if isinstance(value, float) and value - value != 0:
        return None
    return _whole_text(value) if isinstance(value, str) else value


class ReplyBuilder:
    def __init__(self) -> None:
        self.finish_reason: str | None = None
        self._text: list[str] = []
        self._drafts: list[_Draft] = []
        self._usage = _Usage()

    def add(self, chunk: Chunk) -> None:
        self._usage = chunk.usage or self._usage
        for choice in (chunk.choices or [])[:1]:
            self.finish_reason = choice.finish_reason or self.finish_reason
            delta = choice.delta or choice.message or _Delta()
            self._text.append(delta.content or "")
            for position, part in enumerate(delta.tool_calls or []):
                self._add_call(part, listed_after_another=position > 0)

    def build(self, estimated_prompt_tokens: int) -> Reply:
        raw = _whole_text("".join(self._text))
        text = raw.rpartition("</think>")[2].strip()
        cut = self.finish_reason == "length"
        calls = [_finish(draft, cut and draft is self._drafts[-1]) for draft in self._drafts]
        ids = [call.model_call_id for call in calls]
        for call in calls:
            if ids.count(call.model_call_id) > 1:
                call.model_call_id = None
        written = len(raw) + sum(len(draft.arguments) for draft in self._drafts)
        prompt = self._usage.prompt_tokens or estimated_prompt_tokens
        completion = self._usage.completion_tokens or written // CHARACTERS_PER_TOKEN
        usage = Usage(prompt_tokens=prompt, completion_tokens=completion, total_tokens=prompt + completion)
        return Reply(text="" if text.startswith("<think>") else text, calls=calls, usage=usage)

    def _add_call(self, part: _CallDelta, listed_after_another: bool) -> None:
        function = part.function or _Function()
        call_id = str(part.id) if part.id else None
        draft = self._find(call_id, part.index)
        # Whole calls may come with no id and no index, or all with the same ones.
        if draft and draft.name and function.name and (listed_after_another or _parse(draft.arguments)):
            draft = None
        if draft is None:
            self._drafts.append(draft := _Draft(call_id, part.index))
        draft.name = draft.name or function.name or ""
        if function.arguments is not None:
            is_text = isinstance(function.arguments, str)
            draft.arguments += function.arguments if is_text else json.dumps(function.arguments)

    def _find(self, call_id: str | None, index: int | None) -> _Draft | None:
        """A new id starts a new call. Failing an id the index decides, and failing that, the order."""
        for draft in reversed(self._drafts):
            if call_id in (None, draft.id) and index in (None, draft.index):
                return draft
        return None


def _parse(arguments: str) -> dict[str, Any] | None:
    try:
        # Not strict: small models put real newlines inside strings.
        parsed = json.loads(arguments or "{}", strict=False)
    except (ValueError, RecursionError):
        return None
    return parsed if isinstance(parsed, dict) else None


def _finish(draft: _Draft, cut: bool) -> ToolCall:
    arguments, problem = _parse(draft.arguments), None
    # Broken arguments are not kept: servers refuse any later request that holds them.
    if cut:
        arguments, problem = {}, "Nothing ran: the call was cut off by the token limit. Send a shorter one."
    elif arguments is None:
        arguments, problem = (
            {},
            "Nothing ran: the arguments were not a valid JSON object. Send the call again.",
        )
    return ToolCall(
        model_call_id=draft.id and _whole_text(draft.id),
        name=one_line(_whole_text(draft.name), 64) or "unnamed",
        arguments=storable_arguments(arguments),
        problem=problem,
    )
