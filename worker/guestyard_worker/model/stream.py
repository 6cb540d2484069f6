"""Builds one reply from a model server's chunks, in the shapes that real servers send."""

import json
import re
import time
from dataclasses import dataclass, field
from typing import Any

from pydantic import BaseModel, Field, NonNegativeInt, model_validator

from guestyard.jobs import Usage
from guestyard.requests import MAX_DEPTH
from guestyard.text import one_line, storable
from guestyard.transcript import Reply, ToolCall
from guestyard_worker.model.extras import REASONING_FIELDS, merge
from guestyard_worker.model.text_calls import Tools, recover_calls

CHARACTERS_PER_TOKEN = 4
TOKENS_PER_IMAGE = 1300
_IMAGE = re.compile(rb'"url": "data:image/[^"]*"')
_CHEAP = re.compile(rb"([^a-zA-Z0-9])\1+|\\.")


class _Function(BaseModel, extra="allow"):
    name: str | None = None
    arguments: Any = None


class _CallDelta(BaseModel, extra="allow"):
    id: str | int | None = None
    index: int | None = None
    type: Any = None
    function: _Function | None = None


class _Delta(BaseModel, extra="allow"):
    content: str | None = None
    tool_calls: list[_CallDelta] | None = None
    refusal: str | None = None
    # Named so that they are not sent back.
    role: Any = None
    index: Any = None
    annotations: Any = None

    @model_validator(mode="before")
    @classmethod
    def _content_in_parts(cls, fields: Any) -> Any:
        if isinstance(fields, dict) and isinstance(parts := fields.get("content"), list):
            texts = (part.get("text") for part in parts if isinstance(part, dict))
            return fields | {"content": "".join(text for text in texts if isinstance(text, str))}
        return fields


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
    extra: dict[str, Any] = field(default_factory=dict)


def estimate_tokens(request: bytes) -> int:
    """For a server that reports no usage."""
    text, images = _IMAGE.subn(b"", request)
    return len(text) // CHARACTERS_PER_TOKEN + images * TOKENS_PER_IMAGE


def fewest_tokens(request: bytes) -> int:
    """A low estimate, without what a server may count for little: images, escapes, indentation and rules."""
    return len(_CHEAP.sub(b" ", _IMAGE.sub(b"", request))) // (CHARACTERS_PER_TOKEN + 1)


def surely_exceeds(request: bytes, tokens: int) -> bool:
    # Its length mostly settles it, and spares each step a search of the whole conversation.
    return len(request) // (CHARACTERS_PER_TOKEN + 1) > tokens and fewest_tokens(request) > tokens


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
        # In characters, and when the last of them came.
        self.written = 0
        self.grew_at = time.monotonic()
        self._text: list[str] = []
        self._drafts: list[_Draft] = []
        self._extra: dict[str, Any] = {}
        self._usage = _Usage()

    @property
    def prompt_tokens(self) -> int | None:
        return self._usage.prompt_tokens

    def add(self, chunk: Chunk) -> None:
        self._usage = chunk.usage or self._usage
        for choice in (chunk.choices or [])[:1]:
            self.finish_reason = choice.finish_reason or self.finish_reason
            delta = choice.delta or choice.message or _Delta()
            text, extra = delta.content or delta.refusal or "", delta.model_extra or {}
            self._text.append(text)
            self.written += len(text) + len(_reasoning(extra))
            merge(self._extra, extra)
            for position, part in enumerate(delta.tool_calls or []):
                self._add_call(part, listed_after_another=position > 0)
            if text or delta.tool_calls or any(extra.values()):
                self.grew_at = time.monotonic()

    def thought(self) -> str:
        """The reasoning so far, until the answer begins."""
        reasoning, answer = _split_reasoning(_whole_text("".join(self._text)))
        return "" if answer or self._drafts else reasoning or _whole_text(_reasoning(self._extra))

    def build(self, estimated_prompt_tokens: int, tools: Tools) -> Reply:
        text, drafts = _split_reasoning(_whole_text("".join(self._text)))[1], self._drafts
        if not drafts:
            text, written = recover_calls(text, tools)
            drafts = [_Draft(None, None, call.name, _as_text(call.arguments)) for call in written]
        cut = self.finish_reason == "length"
        calls = [_finish(draft, cut and draft is drafts[-1]) for draft in drafts]
        ids = [call.model_call_id for call in calls]
        for call in calls:
            if ids.count(call.model_call_id) > 1:
                call.model_call_id = None
        prompt = self._usage.prompt_tokens or estimated_prompt_tokens
        completion = self._usage.completion_tokens or self.written // CHARACTERS_PER_TOKEN
        usage = Usage(prompt_tokens=prompt, completion_tokens=completion, total_tokens=prompt + completion)
        extra = storable_arguments(self._extra)
        return Reply(text=text, calls=calls, usage=usage, extra=extra, cut=cut and not calls)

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
            draft.arguments += (piece := _as_text(function.arguments))
            self.written += len(piece)
        merge(draft.extra, (part.model_extra or {}) | {"function": function.model_extra or None})

    def _find(self, call_id: str | None, index: int | None) -> _Draft | None:
        """A new id starts a new call. Failing an id the index decides, and failing that, the order."""
        for draft in reversed(self._drafts):
            if call_id in (None, draft.id) and index in (None, draft.index):
                return draft
        return None


def _as_text(arguments: Any) -> str:
    return arguments if isinstance(arguments, str) else json.dumps(arguments)


def _reasoning(extra: dict[str, Any]) -> str:
    """Some servers send it under two names at once."""
    return next((text for name in REASONING_FIELDS if isinstance(text := extra.get(name), str) and text), "")


def _split_reasoning(content: str) -> tuple[str, str]:
    """The opening tag is missing where the server's template wrote it."""
    reasoning, _, answer = (part.strip() for part in content.rpartition("</think>"))
    if answer.startswith("<think>"):
        reasoning, answer = answer, ""
    return reasoning.removeprefix("<think>"), answer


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
        extra=storable_arguments(draft.extra),
    )
