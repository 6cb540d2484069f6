"""Finds the tool calls in a reply's text, and tells them from calls that a report only quotes."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

from guestyard_worker.model.text_calls.markup import FILLER, SIGN
from guestyard_worker.model.text_calls.reading import (
    FIRST_KEYS,
    KEYWORDS,
    NAME_IN_TAG,
    Known,
    WrittenCall,
    read_call,
)

# These bound the work that a text full of braces or calls can cause.
MAX_CANDIDATES = 64
MAX_CALLS = 128

Tools = Sequence[Mapping[str, Any]]

# Inline code, and a fenced block in a language that no call is written in.
_QUOTED = r"(?<!`)`[^`\n]++`(?!`)|```(?!json|xml|tool_)\w++\n(?s:.*?)(?:```|\Z)"
_ALL_QUOTED = re.compile(r"`([^`\n]+)`|```\w+\n((?:(?!```).)*+)```", re.DOTALL)
_BETWEEN = re.compile(rf"(?:{FILLER.pattern}|[\[\],;}}`])*+")
_LEAD_IN = re.compile(rf"(?:{FILLER.pattern}|\[)*+\Z")
_LEAD_IN_CHARACTERS = 200


@dataclass(frozen=True)
class Found:
    """With no calls, the model tried to call something that is no tool, or that cannot be made out."""

    calls: list[WrittenCall]
    start: int
    end: int


def recover_calls(text: str, tools: Tools) -> tuple[str, list[WrittenCall]]:
    """The text before the calls, and the calls. A failed try at a call leaves neither."""
    if found := find_calls(text, tools):
        return text[: found.start].strip() if found.calls else "", found.calls
    quoted = _ALL_QUOTED.fullmatch(text)
    if quoted and (found := find_calls((quoted[1] or quoted[2]).strip(), tools)) and found.start == 0:
        return "", found.calls
    return text, []


def find_calls(text: str, tools: Tools) -> Found | None:
    known = {t["function"]["name"]: t["function"].get("parameters", {}).get("properties", {}) for t in tools}
    if not known:
        return None
    starts, position, tries = _starts(tuple(known)), 0, 0
    while tries < MAX_CANDIDATES and (start := starts.search(text, position)):
        position = start.end()
        if not start["quoted"]:
            tries += 1
            found, position = _calls_from(text, start, known)
            if found:
                return found
    # Too much to go through. If a tag is still to come, it is safer to ask again.
    return Found([], position, len(text)) if tries == MAX_CANDIDATES and SIGN.search(text, position) else None


@cache
def _starts(tools: tuple[str, ...]) -> re.Pattern[str]:
    names, keys = "|".join(map(re.escape, tools)), "|".join(FIRST_KEYS)
    return re.compile(
        rf"(?P<quoted>{_QUOTED})|(?P<sign>{SIGN.pattern})"
        rf"|(?P<marked>\bcall:(?:{names})\{{|\bfunctions\.(?:{names}):\d|\b(?:{names})\[ARGS\]|>>>(?:{names})\n\{{)"
        rf"""|(?P<element>{NAME_IN_TAG})|\{{\s{{0,99}}["'](?:{keys})["']"""
        rf'|(?m:^)\[?(?:{names})(?:\s?\{{\s{{0,99}}["}}]|\s?<arg_key>|(?P<python>{KEYWORDS}))'
    )


def _calls_from(text: str, start: re.Match[str], known: Known) -> tuple[Found | None, int]:
    """What begins at a likely start, and where to search on if that is only text."""
    lead_in = _LEAD_IN.search(text, max(start.start() - _LEAD_IN_CHARACTERS, 0), start.start())
    assert lead_in is not None
    begins = lead_in.start()
    begins_line = begins == 0 or "\n" in lead_in[0]
    is_tagged = bool(start["sign"] or start["marked"] or (start["element"] and begins_line))
    calls, end = _run_of_calls(text, start.start(), known, is_tagged)
    if not calls:
        # A tag that prose follows in mid-sentence is only being mentioned.
        is_prose = text[end : end + 1] not in ("", "{", "<") and (not begins_line or text[start.end()] == " ")
        return Found([], begins, len(text)) if is_tagged and not is_prose else None, start.end()
    is_offered, is_broken = calls[0].name in known, calls[-1].arguments is None
    if is_tagged:
        return Found(calls if is_offered else [], begins, end), end
    if is_broken:
        # A line of a report may well begin like a Python call, as in "read_file(path=p) now returns bytes".
        is_prose = bool(start["python"]) and not start[0].startswith("[") and text.rstrip().endswith(".")
        is_try = is_offered and (begins_line or start["element"]) and not is_prose
        is_mention = start["element"] and text.startswith((" ", ",", "."), start.end())
        return Found(calls, begins, end) if is_try and not is_mention else None, start.end()
    # Untagged, it is a quotation in a report, unless it ends the text or fills its first lines.
    stands_alone = end == len(text) or (begins == 0 and text[end - 1] == "\n")
    # Logs print dicts at the ends of their lines.
    stands_alone = stands_alone and (begins_line or not start[0].endswith("'"))
    return Found(calls, begins, end) if is_offered and stands_alone else None, max(end, start.end())


def _run_of_calls(text: str, position: int, known: Known, is_tagged: bool) -> tuple[list[WrittenCall], int]:
    calls: list[WrittenCall] = []
    while len(calls) <= MAX_CALLS:
        between = _BETWEEN.match(text, position)
        assert between is not None
        # A word that follows a tag after a space is more likely prose than a tool's name.
        is_word = between[0].endswith(" ") and not text.startswith("{", between.end())
        is_announced = is_tagged and not is_word and (not calls or SIGN.search(between[0]) is not None)
        read = read_call(text, between.end(), known, is_announced=is_announced)
        if read is None:
            if calls and not between[0].strip(" ,;]}`") and '"}' in text[position:]:
                # A quote that was not escaped has ended the arguments early.
                calls[-1] = WrittenCall(calls[-1].name, None)
            return calls, between.end()
        calls += read[0]
        position = read[1]
    return calls, position
