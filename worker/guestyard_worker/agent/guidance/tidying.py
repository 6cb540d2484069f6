"""Takes out of a reply what a small model writes only because it copies what it has just read."""

import re

from guestyard.types.transcript import Reply
from guestyard_worker.model.turns import NOTE_START

REPEATS = 3
# The lengths, in characters, that the repeated part may have.
_LENGTHS = range(20, 600)
_COPIED_NOTE = re.compile(rf"{re.escape(NOTE_START)}[^]]*]?")
_SENTENCE_END = re.compile(r"[.!?]\s")


def tidied(reply: Reply) -> Reply:
    reply = _without_rut(reply)
    # Its own copy of a note would reach the owner, or pass for one of ours in the next request.
    return reply.model_copy(update={"text": _COPIED_NOTE.sub("", reply.text).strip() or reply.text})


def _without_rut(reply: Reply) -> Reply:
    """A text that repeats itself up to the token limit ends before the repeats, and counts as whole."""
    text = reply.text
    length = next((each for each in _LENGTHS if text.endswith(text[-each:] * REPEATS)), None)
    if not (reply.cut and text and length):
        return reply
    end = len(text)
    while end > length and text[end - 1] == text[end - 1 - length]:
        end -= 1
    if not (stop := _SENTENCE_END.search(text, end - 2, end + length)):
        return reply
    return reply.model_copy(update={"text": text[: stop.start() + 1], "cut": bool(reply.calls)})
