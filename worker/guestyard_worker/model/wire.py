"""Turns a reply back into the messages that later requests hold."""

import json
from typing import Any

from guestyard.types.transcript import Reply, ToolCall
from guestyard_worker.model.extras import blank_reasoning

# Mistral's models take only ids of exactly this many letters or digits.
ID_LENGTH = 9
# Some servers refuse a message that holds nothing.
NO_TEXT = "…"


def wire_id(call: ToolCall) -> str:
    return call.model_call_id or call.id[:ID_LENGTH]


def one_message_each(reply: Reply) -> list[Reply]:
    """Several calls stay in one message only if the server sent them so, since some templates take just one.

    Calls that were read from the text have neither the server's id nor its signature.
    """
    if not reply.calls[1:] or any(call.model_call_id or call.extra for call in reply.calls):
        return [reply]
    later = [Reply(calls=[call], extra=blank_reasoning(reply.extra)) for call in reply.calls[1:]]
    return [reply.model_copy(update={"calls": reply.calls[:1]}), *later]


def assistant_message(reply: Reply, *, extras: bool = True) -> dict[str, Any]:
    """`extras` are its reasoning and signatures, which only the model that wrote them takes back."""
    message: dict[str, Any] = {"role": "assistant", "content": reply.text or ("" if reply.calls else NO_TEXT)}
    if reply.calls:
        message["tool_calls"] = [_call(call, call.extra if extras else {}) for call in reply.calls]
    return (reply.extra if extras else {}) | message


def _call(call: ToolCall, extra: dict[str, Any]) -> dict[str, Any]:
    function = {"name": call.name, "arguments": json.dumps(call.arguments, ensure_ascii=False)}
    return extra | {"id": wire_id(call), "type": "function", "function": extra.get("function", {}) | function}
