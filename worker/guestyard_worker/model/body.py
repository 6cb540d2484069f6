"""The body of a chat request, in the words that one server takes."""

import json
from typing import Any, Literal

from guestyard.settings import ModelSettings
from guestyard_worker.model.probing import Messages
from guestyard_worker.model.text_calls.finding import Tools

# A field that some servers refuse, the word that such a refusal holds, and what to send in its place.
# Each is sent until it is refused: Ollama reads only `max_tokens`, and most count tokens only if asked to.
_REPLACEMENTS = (
    ("max_tokens", "max_completion_tokens", "max_completion_tokens"),
    ("stream_options", "stream_options", None),
)
# The model may call a tool, may not, or must call one of those that are named.
ToolChoice = Literal["auto", "none"] | list[str]


class BodyWriter:
    def __init__(self, settings: ModelSettings) -> None:
        self._settings = settings
        self._replaced: dict[str, str | None] = {}

    def write(self, messages: Messages, tools: Tools, max_tokens: int | None, choice: ToolChoice) -> bytes:
        fields: dict[str, Any] = {
            "model": self._settings.name,
            "messages": messages,
            "tools": tools or None,
            "tool_choice": "none" if tools and choice == "none" else None,
            "response_format": _one_call(tools, choice) if isinstance(choice, list) else None,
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


def _one_call(tools: Tools, names: list[str]) -> dict[str, Any]:
    """Holds a reply's text to one call in JSON.

    `tool_choice` cannot do this. Ollama ignores it, and llama.cpp lets the model write on to its token limit.
    """
    calls = [
        {
            "type": "object",
            "properties": {"name": {"enum": [function["name"]]}, "arguments": function["parameters"]},
            "required": ["name", "arguments"],
        }
        for function in (tool["function"] for tool in tools)
        if function["name"] in names
    ]
    return {"type": "json_schema", "json_schema": {"name": "tool_call", "schema": {"anyOf": calls}}}
