"""Finds the text that a write's events share with its transcript entries, so that Redis keeps it once.

lua/lib/quotes.lua describes the marks. Places count the bytes of JSON from 1, as Lua does.
"""

import json
from collections.abc import Iterator, Mapping, Sequence

from guestyard.store.backend import Reply
from guestyard.types.text import between_gaps
from guestyard.types.transcript import CallEnding, Checked, Entry

NewEvent = tuple[str, Mapping[str, object]]

# A shorter text saves too little.
SHORTEST_QUOTE = 64
# Reading an event reads all of each entry that it quotes.
LARGEST_QUOTED_ENTRY = 128 * 1024

_to_json = json.JSONEncoder(ensure_ascii=False, separators=(",", ":")).encode


def arguments_for(entries: Sequence[Entry], events: Sequence[NewEvent]) -> Reply:
    """The `entries`, `result` and `events` of record.lua."""
    texts = [entry.model_dump_json() for entry in entries]
    quotable = {
        number: text.encode() for number, text in enumerate(texts, 1) if len(text) <= LARGEST_QUOTED_ENTRY
    }
    result = None
    for number, (entry, text) in enumerate(zip(entries, texts, strict=True), 1):
        if isinstance(entry, CallEnding | Checked):
            result = {"entry": number, "from": _start_of("output", text)}
    return {
        "entries": texts,
        "result": result,
        "events": [
            _output(body) if kind == "output" else {"type": kind, "json": _quoting(body, quotable)}
            for kind, body in events
        ],
    }


def _start_of(field: str, text: str) -> int:
    """Where a string's first character is. Inside another string, these quotation marks would be escaped."""
    before, name, _ = text.partition(f'"{field}":"')
    return len((before + name).encode()) + 1


def _output(body: Mapping[str, object]) -> Reply:
    text = _to_json(body)
    start = _start_of("text", text)
    return {"type": "output", "json": text, "from": start, "to": start + len(_escaped(body["text"])) - 1}


def _quoting(body: Mapping[str, object], entries: Mapping[int, bytes]) -> str:
    event = _to_json(body).encode()
    for text in map(_escaped, _long_texts(body)):
        for number, entry in entries.items():
            if (start := entry.find(text)) >= 0:
                event = event.replace(text, b"\1%d:%d:%d\1" % (number, start + 1, start + len(text)))
                break
    return event.decode()


def _long_texts(fields: Mapping[str, object]) -> Iterator[str]:
    """An event has only the start and the end of a very long text, so each is quoted by itself."""
    for value in fields.values():
        if isinstance(value, dict):
            yield from _long_texts(value)
        elif isinstance(value, str) and len(value) >= SHORTEST_QUOTE:
            yield from (part for part in between_gaps(value) if len(part) >= SHORTEST_QUOTE)


def _escaped(text: object) -> bytes:
    return _to_json(text)[1:-1].encode()
