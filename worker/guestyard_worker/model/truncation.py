"""Notices when a server has cut a request to fit its context, and answered as if nothing were missing.

Ollama drops whole messages from the front, except system messages and the last one, so the task goes first.
If that is not enough, it cuts tokens. Either way it reports only how many tokens it kept.
"""

from typing import NoReturn

from guestyard.settings import ModelSettings
from guestyard_worker.model.errors import ContextOverflowError
from guestyard_worker.model.probing import (
    Count,
    HiddenSize,
    Messages,
    count_padded,
    droppable,
    may_have_lost_one,
)
from guestyard_worker.model.served import ServedContext
from guestyard_worker.model.tokens import likely_tokens, surely_exceeds

SMALLEST_CONTEXT = 512
# A count this near the context's size leaves no room for a reply, and is what a cut of tokens leaves.
FULL_WITHIN = 8
OLLAMA_FINGERPRINT = "fp_ollama"
# Ollama's context on a small machine, unless the operator sets another.
OLLAMA_DEFAULT = 4096
OLLAMA_OLD_DEFAULT = 2048


class TruncationCheck:
    def __init__(self, settings: ModelSettings, served: ServedContext) -> None:
        self._settings = settings
        self._served = served
        self._hidden = HiddenSize()

    async def refuse_if_cut(
        self, messages: Messages, body: bytes, read: int | None, fingerprint: object, count: Count
    ) -> None:
        """A low count alone proves nothing: some servers count only the tokens that were not cached."""
        if (told := await self._served.after_reply()) and told.is_ollama:
            size = told.tokens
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
        is_in_doubt = read and self._is_in_doubt(messages, body, read, fingerprint)
        if (
            read
            and is_in_doubt
            and not await self._hidden.read_it_all(messages, read, count, self._most_needed())
        ):
            raise ContextOverflowError(
                "The model server silently cut the request, and does not tell the size of its context. "
                "Raise that (OLLAMA_CONTEXT_LENGTH), or lower context_tokens.",
                # A guess. If it is too high, the next request is found out in the same way.
                max(OLLAMA_DEFAULT, self._hidden.at_least),
            )

    def _most_needed(self) -> int:
        """A gateway in front of Ollama may tell the size that the model could have."""
        return self._settings.usable_context(self._served.tokens)

    def _is_in_doubt(self, messages: Messages, body: bytes, read: int, fingerprint: object) -> bool:
        """For a server that does not tell its size, which may be Ollama behind a proxy."""
        self._hidden.note(read)
        size = max(self._hidden.at_least, OLLAMA_OLD_DEFAULT)
        if len(body) <= size:
            return False
        if fingerprint:
            return fingerprint == OLLAMA_FINGERPRINT and _may_be_cut(messages, read, size)
        # A gateway may drop the fingerprint. Most servers without one cut nothing, so they are asked seldom.
        if size <= OLLAMA_DEFAULT:
            return read >= SMALLEST_CONTEXT and likely_tokens(body) > OLLAMA_DEFAULT
        is_unproved = size < self._most_needed()
        return is_unproved and _may_be_cut(messages, read, size) and likely_tokens(body) > size


def _may_be_cut(messages: Messages, read: int, size: int) -> bool:
    return read + FULL_WITHIN >= size or may_have_lost_one(messages, read, size)


async def _lost_messages(messages: Messages, body: bytes, read: int | None, size: int, count: Count) -> bool:
    if len(body) <= size or not droppable(messages):
        return False
    if likely_tokens(body) > size:
        return True
    if not (read and may_have_lost_one(messages, read, size)):
        return False
    return await count_padded(messages, count) <= read


def _refuse(size: int) -> NoReturn:
    raise ContextOverflowError(
        f"The model server silently cut the request to fit its context of {size} tokens. "
        "Raise that with OLLAMA_CONTEXT_LENGTH.",
        size,
    )
