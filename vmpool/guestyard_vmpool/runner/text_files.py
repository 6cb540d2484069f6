"""A file's bytes as text, and new text as bytes in the same encoding and with the same line ends."""

from __future__ import annotations

import codecs
import operator
import re
from itertools import takewhile
from typing import AnyStr, Iterator, NamedTuple

# The mark of UTF-32 starts like that of UTF-16, so it comes first.
_MARKS = {
    codecs.BOM_UTF8: "utf-8",
    codecs.BOM_UTF32_LE: "utf-32-le",
    codecs.BOM_UTF32_BE: "utf-32-be",
    codecs.BOM_UTF16_LE: "utf-16-le",
    codecs.BOM_UTF16_BE: "utf-16-be",
}
# What Python decodes a byte to that is not of the encoding, and encodes back to the same byte.
STRAY_BYTE = re.compile("[\udc80-\udcff]")
# These codecs start all that they write with a mark, which a file that has none must not get.
_WITHOUT_MARK = {"utf-8-sig": "utf-8", "utf-16": "utf-16-le", "utf-32": "utf-32-le"}
# The old lines times the new. A diff of more can take minutes where many lines are alike.
_MAX_DIFFED = 10**6
_STRIDE = 2**14
_LINE = re.compile(r"[^\n]*\n|[^\n]+")


class TextFile(NamedTuple):
    text: str = ""
    mark: bytes = b""
    encoding: str = "utf-8"
    # Its lines end in CR alone. In `text` they end in LF.
    has_cr_ends: bool = False

    def encode(self, text: str) -> bytes:
        """Without the mark."""
        text = text.replace("\r\n", "\n").replace("\n", "\r") if self.has_cr_ends else text
        try:
            return text.encode(self.encoding, "surrogateescape")
        except UnicodeEncodeError as error:
            character = error.object[error.start]
            raise ValueError(f"The file's encoding, {self.encoding}, has no {character!r}.") from None


def decoded(data: bytes, encoding: str | None) -> TextFile | None:
    """None for a binary file. Nothing is guessed: it is in `encoding` or UTF-8, unless it has a mark."""
    mark = next((mark for mark in _MARKS if data.startswith(mark)), b"")
    encoding = _MARKS.get(mark) or known_encoding(encoding)
    if data:
        encoding = _WITHOUT_MARK.get(encoding, encoding)
    try:
        text = data[len(mark) :].decode(encoding, "surrogateescape")
    except UnicodeError:
        return None
    if "\0" in text:
        return None
    has_cr_ends = "\n" not in text and "\r" in text
    return TextFile(text.replace("\r", "\n") if has_cr_ends else text, mark, encoding, has_cr_ends)


def known_encoding(name: str | None) -> str:
    try:
        "a".encode(name or "utf-8")
    except (LookupError, UnicodeError):
        raise ValueError(f"There is no encoding named {name}. Examples are utf-8 and cp1252.") from None
    return codecs.lookup(name or "utf-8").name


def split_lines(text: str) -> list[str]:
    """With their ends. Unlike `str.splitlines`, it counts lines as grep and editors do."""
    return _LINE.findall(text)


def after_lines(text: AnyStr, count: int) -> int:
    """Where the text goes on after this many lines. A list of them could take many times its memory."""
    newline = b"\n" if isinstance(text, bytes) else "\n"
    start = 0
    while start < len(text) and (passed := text.count(newline, start, start + _STRIDE)) < count:
        start, count = start + _STRIDE, count - passed
    for _ in range(count if start < len(text) else 0):
        start = text.index(newline, start) + 1
    return min(start, len(text))


def last_line_end(text: str) -> str:
    return "\r\n" if text.endswith("\r\n", 0, text.rfind("\n") + 1) else "\n"


def with_line_ends(new: str, old: str, usual: str = "\n") -> str:
    """Models write LF whatever the file has, so each LF becomes the end of the old line in its place.

    `usual` is for an old text with no line end.
    """
    crlf, all_ends = old.count("\r\n"), old.count("\n")
    if crlf in (0, all_ends):
        return _ending_in(new, last_line_end(old) if all_ends else usual)
    old_lines, new_lines = split_lines(old), split_lines(new)
    ends = [last_line_end(line) for line in old_lines if line.endswith("\n")]
    had, has = ([line.rstrip("\r\n") for line in lines] for lines in (old_lines, new_lines))
    places = (min(max(place, 0), len(ends) - 1) for place in _old_places(had, has))
    return "".join(_ending_in(line, ends[place]) for line, place in zip(new_lines, places))


def _old_places(had: list[str], has: list[str]) -> list[int]:
    """For each new line, the old one that it is or replaces, or else the one before it."""
    start = _count_same(had, has)
    last = _count_same(had[start:][::-1], has[start:][::-1])
    old, new = had[start : len(had) - last], has[start : len(has) - last]
    between = (_by_diff if len(old) * len(new) <= _MAX_DIFFED else _by_text)(old, new)
    return [*range(start), *(start + place for place in between), *range(len(had) - last, len(had))]


def _count_same(old: list[str], new: list[str]) -> int:
    return sum(1 for _ in takewhile(bool, map(operator.eq, old, new)))


def _by_diff(old: list[str], new: list[str]) -> Iterator[int]:
    # Here, because few requests need it and it would slow the runner's start.
    from difflib import SequenceMatcher

    for _, old_start, old_end, start, end in SequenceMatcher(None, old, new).get_opcodes():
        yield from (min(old_start + number, old_end - 1) for number in range(end - start))


def _by_text(old: list[str], new: list[str]) -> Iterator[int]:
    """Lines with the same text are paired in order."""
    unpaired: dict[str, list[int]] = {}
    for number in reversed(range(len(old))):
        unpaired.setdefault(old[number], []).append(number)
    kept, place = set(new), -1
    for line in new:
        if unpaired.get(line):
            place = unpaired[line].pop()
        elif place + 1 < len(old) and old[place + 1] not in kept:
            place += 1
        yield place


def _ending_in(text: str, end: str) -> str:
    """A CRLF in the new text was meant, and stays."""
    return text.replace("\r\n", "\n").replace("\n", end) if end == "\r\n" else text
