"""Keeps one conversation within its model's context, and builds each request from it."""

import base64
import json
from collections.abc import Mapping, Sequence
from typing import Any

from guestyard.settings import ModelSettings
from guestyard.types.transcript import Compaction, Reply
from guestyard_worker.agent.compaction import compact, size, without_steps_through
from guestyard_worker.agent.messages import Messages, Part, RenderedReplies, with_images, without_images
from guestyard_worker.model.client import ContextOverflowError, ModelError
from guestyard_worker.model.tokens import count_tokens
from guestyard_worker.model.turns import Message, in_turns
from guestyard_worker.steps.journal import Journal
from guestyard_worker.steps.pictures import Pictures

MAX_REPLY_TOKENS = 8192
MAX_RESULT_TOKENS = 5000
MAX_IMAGES = 16


def _result_tokens(context_tokens: int) -> int:
    return min(context_tokens // 8, MAX_RESULT_TOKENS)


class Context:
    def __init__(self, journal: Journal, pictures: Pictures, tools: Sequence[Mapping[str, Any]]) -> None:
        self.journal = journal
        self.tools = tools
        self._pictures = pictures
        self._tool_tokens = count_tokens(json.dumps(tools))
        self._messages: Messages | None = None
        self._replies: RenderedReplies = {}

    async def request(self, name: str, model: ModelSettings) -> tuple[list[Message], int]:
        """The messages, and our estimate of the request's tokens."""
        await self._take_over(name, model)
        view, parts = self._view(name, model), self._parts(name, model)
        if size(parts) > self._room(view, model) or sum(len(part.images) for part in parts) > MAX_IMAGES:
            await self._compact(view, model)
            parts = self._parts(name, model)
        messages = [await self._loaded(part) if part.images else part.message for part in parts]
        return in_turns(messages), size(parts) + self._tool_tokens

    async def shrink(self, name: str, model: ModelSettings, error: ContextOverflowError) -> None:
        """The server has less room than the settings say, or counts more tokens than we do."""
        view, sent = self._view(name, model), size(self._parts(name, model)) + self._tool_tokens
        assumed = view.context_tokens or model.context_tokens
        known = error.context_tokens or assumed
        # Never as large again as what was refused, or the same request would be sent for ever.
        smaller = min(known if known < assumed else assumed * 9 // 10, sent)
        try:
            await self._compact(view.model_copy(update={"context_tokens": smaller}), model)
        except ModelError as cause:
            raise ModelError(f"{error} {cause}") from None

    async def _take_over(self, name: str, model: ModelSettings) -> None:
        """Servers refuse calls that lack their own model's signatures, reasoning or form of id."""
        self._parts(name, model)
        if self._messages and (position := self._messages.foreign_step) is not None:
            view = self._messages.view
            room = self._room(view, model)
            await self.journal.add(without_steps_through(self.journal.transcript, view, position, room))

    async def _compact(self, view: Compaction, model: ModelSettings) -> None:
        transcript, room = self.journal.transcript, self._room(view, model)
        context_tokens = view.context_tokens or model.context_tokens

        def render(tried: Compaction) -> list[Part]:
            return Messages(tried, model.vision, self._replies).parts(transcript.entries)

        view = compact(transcript, view, render, room, _result_tokens(context_tokens))
        if (needed := size(render(view))) > room:
            raise ModelError(
                f"The task, owner's messages and tools take about {needed + self._tool_tokens} tokens, "
                f"which leaves too little of a context of {context_tokens}. Use a model with a larger one."
            )
        await self.journal.add(view, status="Shortening the conversation")

    def _view(self, name: str, model: ModelSettings) -> Compaction:
        """The last compaction, within the model's context, which may have shrunk since."""
        view = self._recorded_view(name, model)
        context_tokens = view.context_tokens and min(view.context_tokens, model.context_tokens)
        result_tokens = min(view.result_tokens, _result_tokens(model.context_tokens))
        return view.model_copy(update={"context_tokens": context_tokens, "result_tokens": result_tokens})

    def _last_reply(self, name: str) -> Reply | None:
        return next(
            (each for each in reversed(self.journal.transcript.replies()) if each.model == name), None
        )

    def _recorded_view(self, name: str, model: ModelSettings) -> Compaction:
        last = self.journal.transcript.last(Compaction)
        if last and last.model == name:
            return last
        fresh = {"model": name, "result_tokens": _result_tokens(model.context_tokens), "context_tokens": None}
        return last.model_copy(update=fresh) if last else Compaction.model_validate(fresh)

    def _parts(self, name: str, model: ModelSettings) -> list[Part]:
        view = self._view(name, model)
        if self._messages is None or self._messages.view != view:
            self._messages = Messages(view, model.vision, self._replies)
        return self._messages.parts(self.journal.transcript.entries)

    def _room(self, view: Compaction, model: ModelSettings) -> int:
        """The tokens, as we count them, that the messages may take."""
        context_tokens = view.context_tokens or model.context_tokens
        last, scale = self._last_reply(view.model), 1.0
        if last and last.estimated_tokens:
            read = last.usage.prompt_tokens - last.discarded.prompt_tokens
            scale = min(max(read / last.estimated_tokens, 1), 2)
        # Some servers refuse a request unless `max_tokens` fits beside it.
        reply_tokens = max(
            min(context_tokens // 4, MAX_REPLY_TOKENS), min(context_tokens // 2, model.max_tokens or 0)
        )
        return int((context_tokens - reply_tokens) / scale) - self._tool_tokens

    async def _loaded(self, part: Part) -> Message:
        pngs = [png for digest in part.images if (png := await self._pictures.load(digest))]
        urls = [f"data:image/png;base64,{base64.b64encode(png).decode()}" for png in pngs]
        return with_images(part.message, urls) if urls else without_images(part.message)
