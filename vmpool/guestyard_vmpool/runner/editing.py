"""Replaces one piece of a text, or shows why that piece was not found, or not just once."""

from __future__ import annotations

import json
import re
from itertools import islice
from typing import Iterable, Iterator

from .text_files import after_lines, last_line_end, split_lines, with_line_ends

MAX_COUNTED = 100
PLACES_SHOWN = 4
LINES_SHOWN = 10
LINE_CHARACTERS = 200
# The search for the nearest text is slow, so in a long file it looks only at the lines that share most words.
MAX_COMPARED = 5000


def edited(text: str, old: str, new: str, name: str, secrets: Iterable[str]) -> str:
    """`name` is the file's. An LF in `old` matches either line end."""
    if "\r" in old and old in text:
        searched = text
    else:
        # Whoever is wrong about the line ends in `old` is wrong about those in `new` too.
        new = new.replace("\r\n", "\n") if "\r\n" in old else new
        searched, old = text.replace("\r\n", "\n"), old.replace("\r\n", "\n")
    starts = list(islice(_starts(searched, old), MAX_COUNTED + 1))
    if len(starts) != 1:
        quotes = _Quotes(text, secrets)
        if starts:
            raise ValueError(_ambiguous(quotes, searched, starts, old, new, name))
        raise ValueError(_missing(quotes, old, name))
    start, end = starts[0], starts[0] + len(old)
    # Whole lines are replaced, so that each can be given its own end again.
    before = text[: after_lines(text, searched.count("\n", 0, start))]
    after = text[after_lines(text, searched.count("\n", 0, end) + 1) :]
    from_here, to_here = searched.rfind("\n", 0, start) + 1, searched.find("\n", end) + 1 or len(searched)
    middle = searched[from_here:start] + new + searched[end:to_here]
    is_about_line_ends = searched is text and old != new and old.replace("\r", "") == new.replace("\r", "")
    if not is_about_line_ends:
        middle = with_line_ends(middle, text[len(before) : len(text) - len(after)], last_line_end(before))
    return before + middle + after


def _starts(text: str, part: str) -> Iterator[int]:
    """Also of matches that overlap."""
    start = text.find(part)
    while start >= 0:
        yield start
        start = text.find(part, start + 1)


class _Quotes:
    def __init__(self, text: str, secrets: Iterable[str]) -> None:
        self.lines = [line.rstrip("\r\n") for line in split_lines(text)]
        self._secrets = list(secrets)

    def of(self, start: int, end: int) -> str:
        """With no line numbers, since a model copies them."""
        return "\n".join(map(self._shortened, self.lines[max(start, 0) : end]))

    def has_secret(self, text: str, start: int, end: int, new: str) -> bool:
        """Near a match, before or after the edit. Cut in two or escaped, it would not be masked."""
        reach = LINE_CHARACTERS + max(map(len, self._secrets), default=0)
        around = text[max(start - reach, 0) : start], text[end : end + reach]
        versions = text[start:end].join(around), new.join(around)
        return any(secret in version for secret in self._secrets for version in versions)

    def _shortened(self, line: str) -> str:
        if len(line) <= LINE_CHARACTERS:
            return line
        # Half of a secret would not be masked.
        starts = (start for secret in self._secrets for start in _starts(line, secret))
        if any(start < LINE_CHARACTERS for start in starts):
            return "[a long line]"
        return line[:LINE_CHARACTERS] + "[...]"


def _ambiguous(quotes: _Quotes, text: str, starts: list[int], old: str, new: str, name: str) -> str:
    count = f"over {MAX_COUNTED}" if len(starts) > MAX_COUNTED else len(starts)
    places = []
    for start in starts[:PLACES_SHOWN]:
        row, end = text.count("\n", 0, start), start + len(old)
        may_show = len(old) + len(new) <= 2 * LINE_CHARACTERS and not quotes.has_secret(text, start, end, new)
        # A match that begins inside a word is seldom the one that was meant.
        splits_a_word = start > 0 and re.fullmatch(r"\w\w", text[start - 1 : start + 1])
        if may_show and not splits_a_word and (around := _telling_apart(text, start, end)):
            edit = {"old": old.join(around), "new": new.join(around)}
            places.append(f"For line {row + 1}, use: {json.dumps(edit, ensure_ascii=False)[1:-1]}")
        else:
            places.append(f"At line {row + 1}:\n{quotes.of(row - 1, row + 2)}")
    advice = "Choose one place, and call again with more of the text around it, in both old and new."
    said = f"Nothing was changed: the old text occurs {count} times in {name}. {advice}"
    return "\n".join([said, *dict.fromkeys(places)])


def _telling_apart(text: str, start: int, end: int) -> tuple[str, str] | None:
    """The fewest words before a match, or else after it, with which it occurs only once."""
    before, after = text[max(start - LINE_CHARACTERS, 0) : start], text[end : end + LINE_CHARACTERS]
    tries = [(before[word.start() :], "") for word in reversed(list(re.finditer(r"\w+", before)))]
    tries += [("", after[: word.end()]) for word in re.finditer(r"\w+", after)]
    for around in tries:
        wider = text[start:end].join(around)
        if text.find(wider) == text.rfind(wider):
            return around
    return None


def _missing(quotes: _Quotes, old: str, name: str) -> str:
    wanted = old.strip("\n").split("\n")
    start = _nearest(quotes.lines, wanted)
    if start is None:
        if 0 < len(quotes.lines) <= LINES_SHOWN:
            whole = quotes.of(0, LINES_SHOWN)
            return f"The old text is not in {name}. Copy it exactly. The file holds:\n{whole}"
        return f"The old text is not in {name}. Read the file, and copy the text exactly."
    pairs = enumerate(zip(quotes.lines[start:], wanted))
    differs = next((number for number, (has, wants) in pairs if has != wants), 0)
    first = start + (max(differs - 2, 0) if len(wanted) > LINES_SHOWN else 0)
    quoted = quotes.of(first, min(first + LINES_SHOWN, start + len(wanted)))
    return f"The old text is not in {name}. Copy it exactly. The nearest is at line {first + 1}:\n{quoted}"


def _nearest(lines: list[str], wanted: list[str]) -> int | None:
    """The line at which the text most like `wanted` starts. White space and case count for nothing."""
    # Here, because few requests need it and it would slow the runner's start.
    from difflib import SequenceMatcher, get_close_matches

    have, want = ([" ".join(line.lower().split()) for line in each] for each in (lines, wanted))
    short = [line[:LINE_CHARACTERS] for line in have]
    starts: list[int] = []
    for number in sorted(range(len(want)), key=lambda each: -len(want[each]))[:3]:
        if anchor := want[number][:LINE_CHARACTERS]:
            compared = list(dict.fromkeys(short))
            if len(compared) > MAX_COMPARED:
                words = set(anchor.split())
                compared = sorted(compared, key=lambda line: len(words.difference(line.split())))
            close = get_close_matches(anchor, compared[:MAX_COMPARED])
            rows = [row for row, line in enumerate(have) if anchor in line]
            rows = rows or [row for row, line in enumerate(short) if line in close]
            starts += [max(row - number, 0) for row in rows[:20]]

    def likeness(start: int) -> float:
        pairs = zip(short[start : start + LINES_SHOWN], want)
        return sum(SequenceMatcher(None, has, wants[:LINE_CHARACTERS]).ratio() for has, wants in pairs)

    return max(dict.fromkeys(starts), key=likeness, default=None)
