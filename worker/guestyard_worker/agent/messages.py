"""A transcript as the messages of a chat request, under one compaction. Earlier messages never change."""

import json
from dataclasses import dataclass
from typing import Any

from guestyard.types.transcript import Compaction, Entry, Prompt, Reply, Result, Screenshot, ToolCall
from guestyard_worker.agent.tokens import clip_tokens
from guestyard_worker.model.tokens import TOKENS_PER_IMAGE, count_tokens
from guestyard_worker.model.wire import assistant_message
from guestyard_worker.steps.reports import result_text

Message = dict[str, Any]

_NEVER_DROPPED = ("task", "message", "plan_change", "plan_approval")


@dataclass(frozen=True)
class Part:
    """One message, whose images are still to be loaded."""

    position: int
    message: Message
    images: tuple[str, ...]
    tokens: int


# By position, and by whether the reply's reasoning and signatures go with it.
RenderedReplies = dict[tuple[int, bool], Part]


class Messages:
    """Fed the entries in order, it renders each only once.

    A reply can be very long, and a compaction tries many views, so all views share the replies they render.
    """

    def __init__(self, view: Compaction, vision: bool, replies: RenderedReplies) -> None:
        self._replies = replies
        self.view = view
        self._vision = vision
        self._parts: list[Part] = []
        self._calls: dict[str, ToolCall] = {}
        # Servers take no image in or between tool results, so a step's last screenshot follows them all.
        self._held: list[Part] = []
        self._seen = 0
        self._digest_due = bool(view.digest)

    def parts(self, entries: list[Entry]) -> list[Part]:
        for entry in entries[self._seen :]:
            self._add_digest_if_due()
            self._add(entry)
            self._seen += 1
        self._add_digest_if_due()
        return self._parts + self._held

    def _add(self, entry: Entry) -> None:
        is_kept = self._seen >= self.view.steps_from
        if isinstance(entry, Prompt | Reply):
            self._parts += self._held
            self._held = []
        if isinstance(entry, Prompt) and self._keeps(entry):
            self._parts.append(self._part({"role": entry.role, "content": entry.text}, *entry.images))
        elif isinstance(entry, Reply):
            self._calls = {call.id: call for call in entry.calls}
            if is_kept:
                self._parts.append(self._reply(entry))
        elif isinstance(entry, Result):
            self._add_result(entry, self._calls[entry.call_id], is_kept)
        elif isinstance(entry, Screenshot) and entry.call_id and is_kept:
            caption = {"role": "user", "content": f"The screen, {entry.width}x{entry.height}:"}
            self._held = [self._part(caption, entry.screenshot_id)]

    def _reply(self, reply: Reply) -> Part:
        key = self._seen, reply.model == self.view.model
        if key not in self._replies:
            self._replies[key] = self._part(assistant_message(reply, extras=key[1]))
        return self._replies[key]

    def _keeps(self, prompt: Prompt) -> bool:
        first = self.view.history_from if prompt.topic == "history" else self.view.steps_from
        return self._seen >= first or prompt.topic in _NEVER_DROPPED

    def _add_result(self, result: Result, call: ToolCall, is_kept: bool) -> None:
        is_owners = call.name == "ask_user" and result.status == "ok"
        if is_kept:
            text = result.output if is_owners else clip_tokens(result_text(result), self.view.result_tokens)
            message = {"role": "tool", "tool_call_id": call.model_call_id or call.id, "content": text}
            self._parts.append(self._part(message))
        elif is_owners:
            text = (
                f"You asked: {clip_tokens(str(call.arguments['question']), 200)}\nI answered: {result.output}"
            )
            self._parts.append(self._part({"role": "user", "content": text}))

    def _add_digest_if_due(self) -> None:
        if self._digest_due and self._seen == self.view.steps_from:
            self._digest_due = False
            self._parts.append(self._part({"role": "user", "content": self.view.digest}))

    def _part(self, message: Message, *images: str) -> Part:
        if images and not (self._vision and self._seen >= self.view.images_from):
            message, images = without_images(message), ()
        tokens = count_tokens(json.dumps(message, ensure_ascii=False)) + len(images) * TOKENS_PER_IMAGE
        return Part(self._seen, message, images, tokens)


def without_images(message: Message) -> Message:
    return message | {"content": f"{message['content']}\n[An image that is no longer available.]"}


def with_images(message: Message, urls: list[str]) -> Message:
    images = [{"type": "image_url", "image_url": {"url": url}} for url in urls]
    return message | {"content": [{"type": "text", "text": message["content"]}, *images]}
