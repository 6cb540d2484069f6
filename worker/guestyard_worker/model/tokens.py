"""Estimates of the tokens in a text or a request, without the model's tokenizer."""

import re

CHARACTERS_PER_TOKEN = 4
TOKENS_PER_IMAGE = 1300
_IMAGE = re.compile(rb'"url": "data:image/[^"]*"')
_CHEAP = re.compile(rb"([^a-zA-Z0-9])\1+|\\.")
# Digits and the characters of other scripts are often a token each, so a count of bytes would be far too low.
# A capital starts a new word, which keeps base64 from passing for prose.
_PIECE = re.compile(r"[A-Za-z][a-z]{1,5}|[A-Z]{2}|[!-/:-@\[-`{-~]{1,3}| {2,4}|[^ ]")
# Random letters and emoji can take this many times the tokens that `count_tokens` gives.
_DENSEST = 3


def count_tokens(text: str) -> int:
    """Errs on the high side."""
    return max(len(_PIECE.findall(text)), len(text) // 4)


def estimate_tokens(request: bytes) -> int:
    """For a server that reports no usage."""
    text, images = _IMAGE.subn(b"", request)
    return len(text) // CHARACTERS_PER_TOKEN + images * TOKENS_PER_IMAGE


def fewest_tokens(request: bytes) -> int:
    """A low estimate, without what a server may count for little: images, escapes, indentation and rules."""
    return len(_CHEAP.sub(b" ", _IMAGE.sub(b"", request))) // (CHARACTERS_PER_TOKEN + 1)


def surely_exceeds(request: bytes, tokens: int) -> bool:
    # Its length mostly settles it, and spares each step a search of the whole conversation.
    return len(request) // (CHARACTERS_PER_TOKEN + 1) > tokens and fewest_tokens(request) > tokens


def likely_tokens(request: bytes) -> int:
    text, images = _IMAGE.subn(b"", request)
    return count_tokens(text.decode()) + images * TOKENS_PER_IMAGE


def most_tokens(request: bytes) -> int:
    return _DENSEST * likely_tokens(request)
