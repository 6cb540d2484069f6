"""The body of a chat request, in the words that one server takes."""

import json
from typing import Any

from guestyard.settings import ModelSettings
from guestyard_worker.model.probing import Messages
from guestyard_worker.model.text_calls.finding import Tools

# A field that some servers refuse, the word that such a refusal holds, and what to send in its place.
# Each is sent until it is refused: Ollama reads only `max_tokens`, and most count tokens only if asked to.
_REPLACEMENTS = (
    ("max_tokens", "max_completion_tokens", "max_completion_tokens"),
    ("stream_options", "stream_options", None),
)


class BodyWriter:
    def __init__(self, settings: ModelSettings) -> None:
        self._settings = settings
        self._replaced: dict[str, str | None] = {}

    def write(self, messages: Messages, tools: Tools, max_tokens: int | None, may_call: bool) -> bytes:
        fields: dict[str, Any] = {
            "model": self._settings.name,
            "messages": messages,
            "tools": tools or None,
            "tool_choice": "none" if tools and not may_call else None,
            "stream": True,
            "stream_options": {"include_usage": True},
            "temperature": self._settings.temperature,
            "max_tokens": max_tokens,
            **self._settings.extra_body,
        }
        if not tools:
            # OpenAI refuses it then.
            fields.pop("parallel_tool_calls", None)
        named = {self._replaced.get(name, name): value for name, value in fields.items()}
        given = {name: value for name, value in named.items() if name and value is not None}
        return json.dumps(given, ensure_ascii=False).encode()

    def learn(self, refusal: str) -> None:
        """If the server has refused one of those fields, later bodies do without it."""
        self._replaced |= {name: other for name, word, other in _REPLACEMENTS if word in refusal}
