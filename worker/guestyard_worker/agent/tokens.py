"""Counts tokens without the model's tokenizer, erring on the high side."""

import re

from guestyard.text import clip

# Digits and the characters of other scripts are often a token each, so a count of bytes would be far too low.
# A capital starts a new word, which keeps base64 from passing for prose.
_PIECE = re.compile(r"[A-Za-z][a-z]{1,5}|[A-Z]{2}|[!-/:-@\[-`{-~]{1,3}| {2,4}|[^ ]")


def count_tokens(text: str) -> int:
    return max(len(_PIECE.findall(text)), len(text) // 4)


def clip_tokens(text: str, limit: int) -> str:
    """The start and the end of a text, in about `limit` tokens."""
    characters = 4 * limit
    tokens = count_tokens(clip(text, characters))
    return clip(text, characters if tokens <= limit else min(len(text), characters) * limit // tokens)
