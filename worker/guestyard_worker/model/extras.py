"""Joins the streamed pieces of the fields that we only pass back: reasoning, signatures and the unknown."""

import json
from collections.abc import Mapping
from typing import Any

from guestyard.types.requests import MAX_DEPTH

REASONING_FIELDS = ("reasoning", "reasoning_content", "reasoning_text", "thinking")
# These arrive a few characters at a time. Any other text is whole, and may be repeated in every chunk.
_STREAMED = (*REASONING_FIELDS, "text", "summary")


class _Pieces(list[str]):
    """A text that is still arriving. To join it at every chunk would take quadratic time."""


def merge(whole: dict[str, Any], piece: Mapping[str, Any]) -> int:
    """Returns about how many characters `whole` has grown by."""
    grown = 0
    for name, value in piece.items():
        held = whole.get(name)
        if isinstance(held, str | _Pieces) and isinstance(value, str) and name in _STREAMED:
            whole[name] = held = _Pieces([held]) if isinstance(held, str) else held
            held += [value] if value else []
            grown += len(value)
        elif isinstance(held, dict) and isinstance(value, dict):
            grown += merge(held, value)
        elif type(held) is list and isinstance(value, list):
            grown += _extend(held, value)
        elif value != held and (value or (held is None and value is not None)):
            whole[name] = value
            grown += _size(value) + (len(name) if held is None else -_size(held))
    return grown


def joined(value: Any, depth: int = 0) -> Any:
    """What `merge` has built, as plain JSON."""
    if isinstance(value, _Pieces):
        return "".join(value)
    if isinstance(value, dict) and depth < MAX_DEPTH:
        return {name: joined(item, depth + 1) for name, item in value.items()}
    if isinstance(value, list) and depth < MAX_DEPTH:
        return [joined(item, depth + 1) for item in value]
    return value


def reasoning_in(extra: Mapping[str, Any]) -> str:
    """Some servers send it under two names at once, and some only in `reasoning_details`."""
    for name in REASONING_FIELDS:
        if isinstance(text := joined(extra.get(name)), str) and text:
            return text
    details = extra.get("reasoning_details")
    blocks = [block for block in details if isinstance(block, dict)] if isinstance(details, list) else []
    texts = (joined(block.get("text") or block.get("summary")) for block in blocks)
    return "".join(text for text in texts if isinstance(text, str))


def blank_reasoning(fields: Mapping[str, Any]) -> dict[str, Any]:
    """For a message that we write in a model's name. A server that sends reasoning may demand the field."""
    return {name: "" for name in REASONING_FIELDS if isinstance(fields.get(name), str)}


def _size(value: Any) -> int:
    return len(value if isinstance(value, str) else json.dumps(value, ensure_ascii=False))


def _extend(blocks: list[Any], pieces: list[Any]) -> int:
    grown = 0
    for piece in pieces:
        if blocks and _continues(blocks[-1], piece):
            grown += merge(blocks[-1], piece)
        else:
            blocks.append(piece)
            grown += 1 + _size(piece)
    return grown


def _continues(block: Any, piece: Any) -> bool:
    """In `reasoning_details` a block of text comes in pieces, and its signature ends it."""
    if not (isinstance(block, dict) and isinstance(piece, dict)) or block.get("signature"):
        return False
    is_text = any(name in block for name in _STREAMED)
    return is_text and all(block.get(name) == piece.get(name) for name in ("type", "index"))
