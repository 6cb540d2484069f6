"""Cuts a text to a number of tokens."""

from guestyard.types.text import clip
from guestyard_worker.model.tokens import count_tokens


def clip_tokens(text: str, limit: int) -> str:
    """The start and the end of a text, in about `limit` tokens."""
    characters = 4 * limit
    tokens = count_tokens(clip(text, characters))
    return clip(text, characters if tokens <= limit else min(len(text), characters) * limit // tokens)
