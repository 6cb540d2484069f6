"""Turns a reply back into the message that later requests hold."""

import json
from typing import Any

from guestyard.types.transcript import Reply, ToolCall


def assistant_message(reply: Reply, *, extras: bool = True) -> dict[str, Any]:
    """`extras` are its reasoning and signatures, which only the model that wrote them takes back."""
    # Some servers refuse a message that holds nothing.
    message: dict[str, Any] = {"role": "assistant", "content": reply.text or ("" if reply.calls else "…")}
    if reply.calls:
        message["tool_calls"] = [_call(call, call.extra if extras else {}) for call in reply.calls]
    return (reply.extra if extras else {}) | message


def _call(call: ToolCall, extra: dict[str, Any]) -> dict[str, Any]:
    function = {"name": call.name, "arguments": json.dumps(call.arguments, ensure_ascii=False)}
    return extra | {
        "id": call.model_call_id or call.id,
        "type": "function",
        "function": extra.get("function", {}) | function,
    }
