"""Making foreign text safe to store and show."""

import re
from typing import Literal

_UNSTORABLE = re.compile("[\x00\ud800-\udfff]")
_URL_LOGIN = re.compile(r"(?<=://)[^/\s]*@")
_GAP = re.compile(r"\n\[\.\.\. ([0-9]{1,18}) (bytes|characters) left out \.\.\.\]\n")
_COLOURS = re.compile(r"\x1b\[[0-9;]*m")
# Control characters, and the marks that reorder a line.
_UNSAFE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def is_storable(text: str) -> bool:
    return _UNSTORABLE.search(text) is None


def storable(text: str) -> str:
    """Replace NULs and lone surrogates, for text that cannot be refused."""
    return _UNSTORABLE.sub("\ufffd", text)


def printable(text: str) -> str:
    """Drop colours, and spell out whatever else could move a cursor or reorder a line."""
    text = _COLOURS.sub("", text).replace("\r\n", "\n").replace("\r", "\n")
    return _UNSAFE.sub(lambda found: ascii(found[0])[1:-1], text)


def gap(count: int, unit: Literal["bytes", "characters"]) -> str:
    """The note that stands where part of a text is missing."""
    return f"\n[... {count} {unit} left out ...]\n"


def between_gaps(text: str) -> list[str]:
    """The parts that are left of a text, without the notes on what is missing."""
    return _GAP.split(text)[:: _GAP.groups + 1]


def clip(text: str, limit: int) -> str:
    """Keep the start and the end of a long text, and say how much is missing, earlier cuts included."""
    if len(text) <= limit:
        return text
    start, end = limit // 3, len(text) - (limit - limit // 3)
    earlier = [note for note in _GAP.finditer(text) if note.end() > start and note.start() < end]
    if earlier:
        start, end = min(start, earlier[0].start()), max(end, earlier[-1].end())
    removed, missing = _GAP.sub("", text[start:end]), sum(int(note[1]) for note in earlier)
    # Nobody knows how many characters the missing bytes were, so the sum is in bytes too.
    if any(note[2] == "bytes" for note in earlier):
        return text[:start] + gap(missing + len(removed.encode(errors="replace")), "bytes") + text[end:]
    return text[:start] + gap(missing + len(removed), "characters") + text[end:]


def one_line(text: str, limit: int) -> str:
    line = " ".join(text.split())
    return line if len(line) <= limit else line[: limit - 1] + "…"


def without_login(url: str) -> str:
    """A URL that is safe to log: no user, password or query."""
    return _URL_LOGIN.sub("", url).partition("?")[0]
