"""Asks a server whether it read the start of a request, by sending it again with more words there.

The server's count of the prompt grows only if it reads those words.
"""

import json
import math
import time
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any

from guestyard_worker.model.errors import ContextOverflowError, FaultError, ModelError, OutageError
from guestyard_worker.model.tokens import most_tokens

# Learning of less room than this is not worth a request.
SMALLEST_GAIN = 256
# The server may be restarted with a smaller context.
REMEMBER_SECONDS = 3600
_PADDING = "\n\n(This line only makes the request a little longer.)"

Messages = Sequence[Mapping[str, Any]]
# Sends these messages in place of the request's own, and gives the server's count of the prompt's tokens.
Count = Callable[[Messages], Awaitable[int | None]]


def may_have_lost_one(messages: Messages, read: int, size: int) -> bool:
    """Whatever was dropped last did not fit beside what was kept."""
    texts = (json.dumps(each, ensure_ascii=False).encode() for each in droppable(messages))
    return any(read + len(text) > size and read + most_tokens(text) > size for text in texts)


def droppable(messages: Messages) -> Messages:
    return [message for message in messages[:-1] if message["role"] != "system"]


async def count_padded(messages: Messages, count: Count, words: int = 0) -> int:
    first = next(number for number, message in enumerate(messages) if message["role"] != "system")
    content, text = messages[first]["content"], _PADDING + " word" * words
    more = text if isinstance(content, str) else [{"type": "text", "text": text}]
    padded = {**messages[first], "content": content + more}
    return await count([*messages[:first], padded, *messages[first + 1 :]]) or 0


class HiddenSize:
    """What a server's counts have shown of a context whose size it does not tell."""

    def __init__(self) -> None:
        self.at_least = 0
        self._under = math.inf
        self._forget_at = 0.0

    def note(self, read: int) -> None:
        if time.monotonic() >= self._forget_at:
            self.at_least, self._under = 0, math.inf
        if read >= self.at_least:
            self.at_least, self._forget_at = read, time.monotonic() + REMEMBER_SECONDS

    async def read_it_all(self, messages: Messages, read: int, count: Count, most_needed: int) -> bool:
        """Tries for room to spare first, since each such request empties the server's cache."""
        wanted = int(min(read + self.at_least, (self.at_least + self._under) / 2, most_needed))
        is_worth_it = wanted >= self.at_least + SMALLEST_GAIN
        try:
            with suppress(ContextOverflowError):
                if is_worth_it and await self._grows(messages, read, count, wanted - read):
                    return True
            is_whole = await self._grows(messages, read, count, 0)
        except (ContextOverflowError, FaultError, OutageError):
            raise
        except ModelError:
            # Ollama takes these requests, so this is another server, and no other is known to cut one.
            self.note(most_needed)
            return True
        if is_whole and is_worth_it:
            self._under = wanted
        return is_whole

    async def _grows(self, messages: Messages, read: int, count: Count, words: int) -> bool:
        self.note(padded := await count_padded(messages, count, words))
        return padded > read
