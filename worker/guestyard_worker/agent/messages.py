"""The transcript as the messages of a chat request."""

import base64
import json
from collections.abc import Awaitable, Callable, Sequence
from typing import Any

from guestyard.transcript import Entry, Prompt, Reply, Result, Screenshot, ToolCall, Transcript
from guestyard_worker.agent.reports import result_text
from guestyard_worker.model.stream import TOKENS_PER_IMAGE

MAX_RESULT_CHARACTERS = 16_000
MAX_SCREENSHOTS = 6

Message = dict[str, Any]
Load = Callable[[Screenshot], Awaitable[bytes | None]]


async def build_messages(transcript: Transcript, context_tokens: int, load: Load) -> list[Message]:
    entries = _in_sending_order(transcript.entries)
    to_drop = _dropped(sum(isinstance(entry, Screenshot) for entry in entries), context_tokens)
    # At about four characters a token, one result may fill an eighth of the context.
    result_characters = min(context_tokens // 2, MAX_RESULT_CHARACTERS)
    messages: list[Message] = []
    wire_ids: dict[str, str] = {}
    for entry in entries:
        if isinstance(entry, Prompt):
            messages.append({"role": entry.role, "content": entry.text})
        elif isinstance(entry, Reply):
            wire_ids |= {call.id: call.model_call_id or call.id for call in entry.calls}
            messages.append(_reply(entry, wire_ids))
        elif isinstance(entry, Result):
            text = result_text(entry, result_characters)
            messages.append({"role": "tool", "tool_call_id": wire_ids[entry.call_id], "content": text})
        elif isinstance(entry, Screenshot):
            messages.append(_screenshot(entry, await load(entry) if to_drop <= 0 else None))
            to_drop -= 1
    return messages


def _in_sending_order(entries: Sequence[Entry]) -> list[Entry]:
    """A step's last screenshot follows all its results, as servers take no image in or between those."""
    ordered: list[Entry] = []
    held: list[Entry] = []
    for entry in entries:
        if isinstance(entry, Screenshot):
            held = [entry] if entry.call_id else held
        elif isinstance(entry, Prompt | Reply):
            ordered += [*held, entry]
            held = []
        else:
            ordered.append(entry)
    return ordered + held


def _dropped(count: int, context_tokens: int) -> int:
    """How many of the oldest screenshots to leave out, so that the rest fit a quarter of the context."""
    most = min(max(context_tokens // 4 // TOKENS_PER_IMAGE, 1), MAX_SCREENSHOTS)
    # Several at once, because each change to earlier messages voids the server's prompt cache.
    batch = most - most // 3
    return max(count - most + batch - 1, 0) // batch * batch


def _screenshot(screenshot: Screenshot, png: bytes | None) -> Message:
    if png is None:
        return {"role": "user", "content": "[A screenshot that is no longer available.]"}
    caption = f"The screen, {screenshot.width}x{screenshot.height}:"
    image = {"url": f"data:image/png;base64,{base64.b64encode(png).decode()}"}
    parts = [{"type": "text", "text": caption}, {"type": "image_url", "image_url": image}]
    return {"role": "user", "content": parts}


def _reply(reply: Reply, wire_ids: dict[str, str]) -> Message:
    if not reply.calls:
        return {"role": "assistant", "content": reply.text or "…"}
    calls = [_call(call, wire_ids[call.id]) for call in reply.calls]
    return {"role": "assistant", "content": reply.text, "tool_calls": calls}


def _call(call: ToolCall, wire_id: str) -> Message:
    function = {"name": call.name, "arguments": json.dumps(call.arguments, ensure_ascii=False)}
    return {"id": wire_id, "type": "function", "function": function}
