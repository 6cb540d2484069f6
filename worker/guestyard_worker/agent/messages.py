"""A transcript as the messages of a chat request, under one compaction. Earlier messages never change."""

import json
import re
from dataclasses import dataclass, replace

from guestyard.types.transcript import (
    GUIDED,
    Compaction,
    Entry,
    Prompt,
    Reply,
    Result,
    Screenshot,
    ToolCall,
    Topic,
)
from guestyard_worker.agent.guidance.labels import labelled
from guestyard_worker.agent.results import fitted_result
from guestyard_worker.agent.tokens import clip_tokens
from guestyard_worker.model.extras import reasoning_in
from guestyard_worker.model.tokens import TOKENS_PER_IMAGE, count_tokens
from guestyard_worker.model.turns import FRAME_TOKENS, NOTE, Message
from guestyard_worker.model.wire import NO_TEXT, assistant_message, one_message_each, wire_id

# The mark of the prompts that tell what differs from job to job. They are sent at the end of the system
# prompt, so that the first user message is the task alone.
SURROUNDINGS = "surroundings"
# They are cut like a result, for a model that turns out to be small, but never below this.
_SURROUNDINGS_TOKENS = 600
# What stays of a reply that is shortened.
_OPENING_CHARACTERS, _BEFORE_CODE = 200, re.compile(r"[\n{<]|```")
_NEVER_DROPPED = ("task", "message", "plan_change", "plan_approval")
# These never go inside a tool result, where the guest could forge them and a model may rightly ignore them.
_OWNERS_WORDS = (*_NEVER_DROPPED, "history")


@dataclass(frozen=True)
class Part:
    """One message, whose images are still to be loaded. `in_turns` makes a request of them."""

    position: int
    message: Message
    images: tuple[str, ...]
    tokens: int


# By position, and by whether the reply's reasoning and signatures go with it.
RenderedReplies = dict[tuple[int, bool], list[Part]]


class Messages:
    """Fed the entries in order, it renders each only once.

    A reply can be very long, and a compaction tries many views, so all views share the replies they render.
    """

    def __init__(self, view: Compaction, vision: bool, replies: RenderedReplies) -> None:
        self._replies = replies
        self.view = view
        # The position of the last step that is shown, and whose calls another model made.
        self.foreign_step: int | None = None
        self._vision = vision
        self._parts: list[Part] = []
        # The last step's calls and, where it was split, the message that goes right before each result.
        self._calls: dict[str, ToolCall] = {}
        self._callers: dict[str, Part] = {}
        # Servers take nothing between a step's results, so its pictures and any prompts follow them all.
        self._pictures: dict[str, Part] = {}
        self._prompts: list[Part] = []
        # A reply that ran on to its limit, or came before any call, is shortened if this note follows.
        self._shortened_by: Topic | None = None
        self._has_called = False
        self._is_guided = False
        self._seen = 0
        self._digest_due = bool(view.digest)

    def parts(self, entries: list[Entry]) -> list[Part]:
        for entry in entries[self._seen :]:
            self._add_digest_if_due()
            self._add(entry)
            self._seen += 1
        self._add_digest_if_due()
        return self._parts + self._held()

    def _held(self) -> list[Part]:
        return [*self._pictures.values(), *self._prompts]

    def _add(self, entry: Entry) -> None:
        is_kept = self._seen >= self.view.steps_from
        self._is_guided = self._is_guided or (isinstance(entry, Prompt) and entry.mark == GUIDED)
        if isinstance(entry, Prompt) and entry.mark == SURROUNDINGS:
            limit = max(self.view.result_tokens, _SURROUNDINGS_TOKENS)
            self._add_to_system_prompt(clip_tokens(entry.text, limit))
        elif isinstance(entry, Prompt) and self._keeps(entry):
            if entry.topic == self._shortened_by:
                self._shorten_last_reply()
            is_note = entry.role == "user" and entry.topic not in _OWNERS_WORDS and not entry.images
            message = {"role": NOTE if is_note else entry.role, "content": entry.text}
            self._prompts.append(self._part(message, *entry.images))
        elif isinstance(entry, Reply):
            self._parts += self._held()
            self._pictures, self._prompts = {}, []
            self._calls = {call.id: call for call in entry.calls}
            self._has_called = self._has_called or bool(entry.calls and not entry.by_service)
            self._shortened_by = "no_answer" if entry.cut else None if self._has_called else "call_now"
            if is_kept:
                self._add_reply(entry)
        elif isinstance(entry, Result) and entry.call_id in self._calls:
            self._add_result(entry, self._calls[entry.call_id], is_kept)
        elif isinstance(entry, Screenshot) and entry.call_id in self._calls and is_kept:
            # Of the screen, only a step's last picture is shown.
            caption = {"role": "user", "content": f"The screen, {entry.width}x{entry.height}:"}
            self._pictures["screen"] = self._part(caption, entry.screenshot_id)

    def _add_to_system_prompt(self, text: str) -> None:
        system = self._prompts[0]
        message = system.message | {"content": f"{system.message['content']}\n\n{text}"}
        self._prompts[0] = replace(
            system, message=message, tokens=system.tokens + count_tokens(json.dumps(text, ensure_ascii=False))
        )

    def _shorten_last_reply(self) -> None:
        """A small model would copy its talk, and believe the results that it has made up there."""
        if self._parts and (last := self._parts[-1]).message["role"] == "assistant":
            text = last.message["content"]
            start = _BEFORE_CODE.split(text[:_OPENING_CHARACTERS])[0].strip() or NO_TEXT
            whole, kept = (count_tokens(json.dumps(each, ensure_ascii=False)) for each in (text, start))
            shortened = last.message | {"content": start}
            self._parts[-1] = replace(last, message=shortened, tokens=last.tokens - whole + kept)

    def _add_reply(self, reply: Reply) -> None:
        is_own = reply.model == self.view.model
        if reply.calls and not is_own:
            self.foreign_step = self._seen
        key = self._seen, is_own
        if key not in self._replies:
            self._replies[key] = [self._reply(each, is_own) for each in one_message_each(reply)]
        first, *later = self._replies[key]
        self._parts.append(first)
        self._callers = {call.id: part for call, part in zip(reply.calls[1:], later, strict=False)}

    def _reply(self, reply: Reply, extras: bool) -> Part:
        # A signature is long, and costs no tokens.
        read = json.dumps(assistant_message(reply, extras=False), ensure_ascii=False)
        tokens = count_tokens(read) + (count_tokens(reasoning_in(reply.extra)) if extras else 0)
        return Part(self._seen, assistant_message(reply, extras=extras), (), tokens)

    def _keeps(self, prompt: Prompt) -> bool:
        first = self.view.history_from if prompt.topic == "history" else self.view.steps_from
        return self._seen >= first or prompt.topic in _NEVER_DROPPED

    def _add_result(self, result: Result, call: ToolCall, is_kept: bool) -> None:
        is_owners = call.name == "ask_user" and result.status == "ok"
        if is_kept:
            if caller := self._callers.get(call.id):
                self._parts.append(caller)
            text = (
                result.output
                if is_owners
                else fitted_result(result, self.view.result_tokens, vision=self._vision)
            )
            if self._is_guided and not is_owners:
                text = labelled(call.name, result, text)
            self._parts.append(self._part({"role": "tool", "tool_call_id": wire_id(call), "content": text}))
            if result.image and self._vision:
                caption = {"role": "user", "content": f"The image {call.arguments['path']}:"}
                self._pictures[call.id] = self._part(caption, result.image)
        elif is_owners:
            text = (
                f"You asked: {clip_tokens(str(call.arguments['question']), 200)}\nI answered: {result.output}"
            )
            self._prompts.append(self._part({"role": "user", "content": text}))

    def _add_digest_if_due(self) -> None:
        if self._digest_due and self._seen == self.view.steps_from:
            self._digest_due = False
            self._prompts.append(self._part({"role": "user", "content": self.view.digest}))

    def _part(self, message: Message, *images: str) -> Part:
        if images and not (self._vision and self._seen >= self.view.images_from):
            message, images = without_images(message), ()
        tokens = count_tokens(json.dumps(message, ensure_ascii=False)) + len(images) * TOKENS_PER_IMAGE
        frame = FRAME_TOKENS if message["role"] in ("user", NOTE) else 0
        return Part(self._seen, message, images, tokens + frame)


def without_images(message: Message) -> Message:
    return message | {"content": f"{message['content']}\n[An image that is no longer available.]"}


def with_images(message: Message, urls: list[str]) -> Message:
    images = [{"type": "image_url", "image_url": {"url": url}} for url in urls]
    return message | {"content": [{"type": "text", "text": message["content"]}, *images]}
