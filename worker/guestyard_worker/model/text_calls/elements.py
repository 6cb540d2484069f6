"""Reads arguments that are written as one element each, as in `<parameter=path>a.txt</parameter>`.

Models escape nothing in a value, so it may hold the very tags that surround it. A value ends only where
the tags allow no other reading.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import islice, pairwise
from typing import Any

from guestyard_worker.model.text_calls.literals import MAX_PIECES, Read, read_json
from guestyard_worker.model.text_calls.markup import CALL_END, MINIMAX, NAMESPACE

_KEY = r"(?P<key>[\w.-]{1,64})"
_GAP = r"\s{0,99}"
_SPACE = re.compile(r"\s*")
_AFTER_LAST = re.compile(rf"\s*+(?:{MINIMAX})?(?:(?P<closed>{CALL_END.pattern})|\Z)")
_CDATA = re.compile(r"<!\[CDATA\[(.*)\]\]>", re.DOTALL)
_ITEM = re.compile(rf"{MINIMAX}<item>(.*?)(?:{MINIMAX}</item>|\Z)", re.DOTALL)


@dataclass(frozen=True)
class _Dialect:
    # Matches an opening tag, which has a `key`, or a closing one.
    tags: re.Pattern[str]
    # The value stands on lines of its own, so a newline at either end is not part of it.
    has_own_lines: bool = False


def _tags(opening: str, closing: str) -> re.Pattern[str]:
    return re.compile(f"{opening}|{closing}")


_DIALECTS = (
    _Dialect(_tags(rf"<parameter={_KEY}>", "</parameter>"), has_own_lines=True),
    _Dialect(
        _tags(
            rf'<{NAMESPACE}param(?:eter)? name="{_KEY}"(?: \w{{1,20}}="\w{{1,20}}")?>',
            rf"</{NAMESPACE}param(?:eter)?>",
        )
    ),
    _Dialect(
        _tags(
            rf"<{NAMESPACE}arg_key>{_KEY}</{NAMESPACE}arg_key>{_GAP}<{NAMESPACE}arg_value>",
            rf"</{NAMESPACE}arg_value>",
        )
    ),
    _Dialect(
        _tags(rf'<\|open\|>argument key="{_KEY}"[^<]{{0,40}}<\|sep\|>', r"<\|close\|>argument<\|sep\|>")
    ),
    _Dialect(_tags(rf"{MINIMAX}<{_KEY}>", rf"{MINIMAX}</(?!invoke>|tool_call>)[\w.-]{{1,64}}>")),
)


def starts_element(text: str, position: int) -> bool:
    return _dialect_at(text, position) is not None


def read_elements(text: str, position: int, properties: Mapping[str, Any]) -> Read | None:
    if (dialect := _dialect_at(text, position)) is None:
        return None
    tags = list(islice(dialect.tags.finditer(text, position), MAX_PIECES))
    arguments: dict[str, Any] = {}
    opening, depth = tags[0], 0
    for number, (tag, following) in enumerate(pairwise([*tags, None])):
        assert tag is not None
        depth = depth + 1 if tag["key"] else max(depth - 1, 0)
        if depth or (following and not following["key"]):
            continue
        last = _AFTER_LAST.match(text, tag.end())
        if not (last or (following and _SPACE.fullmatch(text, tag.end(), following.start()))):
            # What follows is more of the value, so this tag is part of it too.
            depth = 1
            continue
        key, value = opening["key"], text[opening.end() : tag.start()]
        if key in arguments:
            return None
        arguments[key] = _value(value, dialect, properties.get(key, {}))
        if last:
            is_whole = _pair_up(tags[number + 1 :]) if last["closed"] else not _leaves_open(value, tag[0])
            return (arguments, last.end()) if is_whole and len(tags) < MAX_PIECES else None
        assert following is not None
        opening = following
    return None


def _dialect_at(text: str, position: int) -> _Dialect | None:
    return next((each for each in _DIALECTS if (tag := each.tags.match(text, position)) and tag["key"]), None)


def _pair_up(later: list[re.Match[str]]) -> bool:
    """A closing tag left over after a call shows that its last value went on."""
    return 2 * sum(bool(tag["key"]) for tag in later) >= len(later)


def _leaves_open(value: str, closing: str) -> bool:
    """Whether the tag that ends an unclosed call may belong to an element within its value."""
    return value.count(closing.replace("</", "<").removesuffix(">")) > value.count(closing)


def _value(text: str, dialect: _Dialect, declared: Mapping[str, Any]) -> Any:
    if dialect.has_own_lines:
        text = text.removeprefix("\n").removesuffix("\n")
    elif wrapped := _CDATA.fullmatch(text):
        text = wrapped[1]
    kind = declared.get("type", "string")
    if kind == "string":
        return text
    if kind == "array" and _ITEM.match(text):
        return _ITEM.findall(text)
    read = read_json(text.strip(), 0)
    return read[0] if read and read[1] == len(text.strip()) else text
