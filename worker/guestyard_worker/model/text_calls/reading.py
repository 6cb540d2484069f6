"""Reads one written call: its name, then its arguments."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from guestyard_worker.model.text_calls.elements import read_elements, starts_element
from guestyard_worker.model.text_calls.literals import Read, read_keywords, read_object
from guestyard_worker.model.text_calls.markup import CALL_END, FILLER, NAME, NAMESPACE

MAX_FILLERS = 12

_NAME_KEYS = ("name", "tool_name", "tool")
_ARGUMENT_KEYS = ("arguments", "parameters", "args", "input")
# Other keys that a call's object may begin with.
FIRST_KEYS = (*_NAME_KEYS, *_ARGUMENT_KEYS, "function", "type", "id", "tool_call_id", "tool_calls")
KEYWORDS = r"\(\s{0,99}(?:\w{1,64} ?=|\))"
NAME_IN_TAG = (
    rf'<function=(?P<a>{NAME})>|<{NAMESPACE}(?:invoke|function) name="(?P<b>{NAME})">'
    rf'|<\|open\|>call tool="(?P<c>{NAME})"[^<]{{0,40}}<\|sep\|>'
)
_HEAD = re.compile(rf"{NAME_IN_TAG}|(?:call:|>>>)?(?P<bare>{NAME})(?::\d{{1,9}})?")
_NAME_IN_JSON = re.compile(rf'"(?:{"|".join(_NAME_KEYS)})"\s{{0,9}}:\s{{0,9}}"({NAME})"')
_KEYWORDS = re.compile(KEYWORDS)
_CALL_OBJECT = re.compile(rf'"(?:{"|".join(_ARGUMENT_KEYS)})"\s{{0,9}}:')

# The declared arguments of each tool that was offered.
Known = Mapping[str, Mapping[str, Any]]


@dataclass(frozen=True)
class WrittenCall:
    name: str
    # None where they could not be read.
    arguments: Any


# The calls, and the position after them. One that cannot be read takes the rest of the text.
Calls = tuple[list[WrittenCall], int]


def read_call(text: str, position: int, known: Known, *, is_announced: bool) -> Calls | None:
    """None if no call begins here. One that a tag has announced may lack its arguments."""
    if text.startswith("{", position):
        return _in_json(text, position, known, is_announced)
    if not (head := _HEAD.match(text, position)):
        return None
    name = (head["a"] or head["b"] or head["c"] or head["bare"]).removeprefix("functions.")
    has_begun, read = _arguments(text, head.end(), known.get(name, {}))
    if head["bare"] and read and not (read[0] or is_announced or name in known):
        # A word between two tags that a sentence mentions.
        return None
    if read:
        return [WrittenCall(name, read[0])], read[1]
    if has_begun or not head["bare"] or (is_announced and name in known):
        return [WrittenCall(name, None)], len(text)
    return None


def _arguments(text: str, position: int, properties: Mapping[str, Any]) -> tuple[bool, Read | None]:
    """Whether any begin after the name, and what they are."""
    if _KEYWORDS.match(text, position):
        return True, read_keywords(text, position)
    for _ in range(MAX_FILLERS):
        if text.startswith("{", position):
            return True, read_object(text, position)
        if starts_element(text, position):
            return True, read_elements(text, position, properties)
        if end := CALL_END.match(text, position):
            return True, ({}, end.end())
        if not (filler := FILLER.match(text, position)):
            break
        position = filler.end()
    return False, None


def _in_json(text: str, position: int, known: Known, is_announced: bool) -> Calls | None:
    if read := read_object(text, position):
        value, end = read
        listed = value["tool_calls"] if isinstance(value.get("tool_calls"), list) else [value]
        calls = [call for each in listed if (call := _from_object(each, known, is_announced))]
        return (calls, end) if calls else None
    named = _NAME_IN_JSON.search(text, position)
    if named and (is_announced or _CALL_OBJECT.search(text, position)):
        return [WrittenCall(named[1], None)], len(text)
    return None


def _from_object(value: Any, known: Known, is_announced: bool) -> WrittenCall | None:
    if not isinstance(value, dict):
        return None
    if isinstance(value.get("function"), dict):
        value = value["function"]
    name = next((value[key] for key in (*_NAME_KEYS, "function") if isinstance(value.get(key), str)), None)
    if name is None:
        # The name may be the only key, as in {"shell": {"command": "ls"}}.
        key, arguments = next(iter(value.items()), ("", None))
        return WrittenCall(key, arguments) if len(value) == 1 and key in known and is_announced else None
    arguments = next((value[key] for key in _ARGUMENT_KEYS if value.get(key) is not None), None)
    if arguments is None and is_announced:
        arguments = {key: item for key, item in value.items() if key not in FIRST_KEYS}
    return None if arguments is None else WrittenCall(name.removeprefix("functions."), arguments)
