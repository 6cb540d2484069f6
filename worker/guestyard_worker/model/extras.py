"""Joins the streamed pieces of the fields that we only pass back: reasoning, signatures and the unknown."""

from collections.abc import Mapping
from typing import Any

REASONING_FIELDS = ("reasoning", "reasoning_content", "reasoning_text", "thinking")
# These arrive a few characters at a time. Any other text is whole, and may be repeated in every chunk.
_STREAMED = (*REASONING_FIELDS, "text", "summary")


def merge(whole: dict[str, Any], piece: Mapping[str, Any]) -> None:
    for name, value in piece.items():
        held = whole.get(name)
        if isinstance(held, str) and isinstance(value, str) and name in _STREAMED:
            whole[name] = held + value
        elif isinstance(held, dict) and isinstance(value, dict):
            merge(held, value)
        elif isinstance(held, list) and isinstance(value, list):
            _extend(held, value)
        elif value or (held is None and value is not None):
            whole[name] = value


def _extend(blocks: list[Any], pieces: list[Any]) -> None:
    for piece in pieces:
        if blocks and _continues(blocks[-1], piece):
            merge(blocks[-1], piece)
        else:
            blocks.append(piece)


def _continues(block: Any, piece: Any) -> bool:
    """In `reasoning_details` a block of text comes in pieces, and its signature ends it."""
    if not (isinstance(block, dict) and isinstance(piece, dict)) or block.get("signature"):
        return False
    is_text = any(name in block for name in _STREAMED)
    return is_text and all(block.get(name) == piece.get(name) for name in ("type", "index"))
