"""Servers' words for a request that does not fit their context."""

import re

_OVERFLOW = re.compile(
    r"exceed_context_size|context_length_exceeded|maximum (context|model|prompt) length"
    r"|(prompt|input) (is )?too long|longer than the (model's )?context"
    r"|exceeds? the (available |model's )?(context|maximum number of tokens)"
    # LM Studio's.
    r"|tokens to keep|trying to keep the first|n_keep"
    # What Ollama answers for some models once it has dropped the task.
    r"|no user query found",
    re.IGNORECASE,
)
_SIZE = re.compile(
    r'(?:n_ctx"?[:( ]+|(?:context|prompt) length (?:is |of only |\()|tokens > |tokens allowed \('
    r"|model length of )(\d{3,9})"
)


def says_overflow(error: str) -> bool:
    return _OVERFLOW.search(error) is not None


def size_named_in(error: str) -> int | None:
    return int(found[1]) if (found := _SIZE.search(error)) else None
