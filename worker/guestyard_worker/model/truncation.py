"""Notices when a server has cut a request to fit its context, and answered as if nothing were missing.

Ollama drops whole messages from the front, except system messages and the last one, so the task goes first.
If that is not enough, it cuts tokens. Either way it reports only how many tokens it kept.
"""

import json
import time
from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import Any, NoReturn

import httpx

from guestyard.settings import ModelSettings
from guestyard_worker.model.context import OLLAMA_PAGE, served_context
from guestyard_worker.model.errors import ContextOverflowError
from guestyard_worker.model.tokens import likely_tokens, most_tokens, surely_exceeds

SMALLEST_CONTEXT = 512
# A count this near the context's size leaves no room for a reply, and is what a cut of tokens leaves.
FULL_WITHIN = 8
# A server that does not tell the size of its context is asked ever less often, down to once in this time.
MAX_UNTOLD_SECONDS = 300
_PADDING = "\n\n(This line only makes the request a little longer.)"

Messages = Sequence[Mapping[str, Any]]
# Sends these messages in place of the request's own, and gives the server's count of the prompt's tokens.
Count = Callable[[Messages], Awaitable[int | None]]


class TruncationCheck:
    def __init__(self, settings: ModelSettings, http: httpx.AsyncClient) -> None:
        # The context's size, as the server last told it.
        self.size: int | None = None
        self._settings = settings
        self._http = http
        self._ask_at = 0.0
        self._pause = 0.0

    async def refuse_if_cut(self, messages: Messages, body: bytes, read: int | None, count: Count) -> None:
        """A low count alone proves nothing: some servers count only the tokens that were not cached."""
        if size := await self._told_size():
            is_full = size - FULL_WITHIN <= (read or 0) <= size
            if (
                is_full
                or surely_exceeds(body, size)
                or await _lost_messages(messages, body, read, size, count)
            ):
                _refuse(size)
            return
        is_round = read and read >= SMALLEST_CONTEXT and read.bit_count() == 1
        # A cache would hold more the second time. A full context gives the same count again.
        if read and is_round and surely_exceeds(body, read) and await count(messages) == read:
            _refuse(read)

    async def _told_size(self) -> int | None:
        """Asked after each reply, as the size changes when the server loads the model with other options."""
        if time.monotonic() >= self._ask_at:
            # Only Ollama's: the other servers that tell their size refuse a request that exceeds it.
            self.size = await served_context(self._settings, self._http, [OLLAMA_PAGE]) or self.size
            self._ask_at = 0 if self.size else time.monotonic() + self._pause
            self._pause = min(4 * self._pause or 1, MAX_UNTOLD_SECONDS)
        return self.size


async def _lost_messages(messages: Messages, body: bytes, read: int | None, size: int, count: Count) -> bool:
    droppable = [number for number, message in enumerate(messages[:-1]) if message["role"] != "system"]
    if not droppable or len(body) <= size:
        return False
    if likely_tokens(body) > size:
        return True
    # Whatever was dropped last did not fit beside what was kept.
    texts = (json.dumps(messages[number], ensure_ascii=False).encode() for number in droppable)
    if not (read and any(read + len(text) > size and read + most_tokens(text) > size for text in texts)):
        return False
    # Only the server can settle it. Its count grows with the first message only if it reads that message.
    padded = list(messages)
    padded[droppable[0]] = _padded(messages[droppable[0]])
    return (await count(padded) or 0) <= read


def _padded(message: Mapping[str, Any]) -> dict[str, Any]:
    content = message["content"]
    more = _PADDING if isinstance(content, str) else [{"type": "text", "text": _PADDING}]
    return {**message, "content": content + more}


def _refuse(size: int) -> NoReturn:
    raise ContextOverflowError(
        f"The model server silently cut the request to fit its context of {size} tokens. "
        f"Raise that (OLLAMA_CONTEXT_LENGTH), or set context_tokens = {size}.",
        size,
    )
