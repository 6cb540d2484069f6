"""Recovers tool calls that a model wrote as text, and that its server passed on as such."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any

# Bounds the work that a text full of braces can cause.
MAX_CANDIDATES = 64

_TAG = r"<tool_call>|\[TOOL_CALLS\]|<\|python_tag\|>"
_OPENING = re.compile(rf"({_TAG}|```(json|tool_call|xml)?)?[\s\[]{{0,99}}\Z")
_WRAPPING = re.compile(rf"({_TAG}|</tool_call>|```(json|tool_call|xml)?|[\s\[\],])*+")
_START = re.compile(r'\{\s{0,99}"(name|function|type|id|arguments|parameters)"|<function=')
_XML_CALL = re.compile(r"<function=([\w.-]+)>(.*?)</function>", re.DOTALL)
_XML_NAME = re.compile(r"([\w.-]+)>\n?")
_NAME = re.compile(r'"name"\s*:\s*"([\w.-]+)"|<function=([\w.-]+)>')
# Not strict: small models put real newlines inside strings.
_JSON = json.JSONDecoder(strict=False)

Tools = Sequence[Mapping[str, Any]]
_Properties = dict[str, Mapping[str, Any]]


@dataclass(frozen=True)
class WrittenCall:
    name: str
    # None where they could not be read.
    arguments: Any


def recover_calls(text: str, tools: Tools) -> tuple[str, list[WrittenCall]]:
    """The text before the calls, and the calls. Only the tools that were offered count."""
    known = {t["function"]["name"]: t["function"].get("parameters", {}).get("properties", {}) for t in tools}
    for start in islice(_START.finditer(text), MAX_CANDIDATES if known else 0):
        opening = _OPENING.search(text, max(start.start() - 120, 0), start.start())
        assert opening is not None
        before, tagged = text[: opening.start()].strip(), re.match(_TAG, opening[0]) is not None
        calls, end = _run_of_calls(text, start.start(), known)
        # Untagged, with prose after it, it is a quotation in a report.
        if calls and (tagged or end == len(text)):
            return before, calls
        if tagged and (named := _NAME.search(text, start.start())):
            if (name := named[1] or named[2]) in known:
                return before, [WrittenCall(name, None)]
            if not before:
                # A call to a tool that does not exist is no report either.
                return "", []
    return text, []


def _run_of_calls(text: str, position: int, known: _Properties) -> tuple[list[WrittenCall], int]:
    calls: list[WrittenCall] = []
    while found := _xml_call(text, position, known) or _json_call(text, position):
        call, end = found
        if call.name not in known:
            break
        calls.append(call)
        wrapping = _WRAPPING.match(text, end)
        position = wrapping.end() if wrapping else end
    return calls, position


def _json_call(text: str, position: int) -> tuple[WrittenCall, int] | None:
    try:
        value, end = _JSON.raw_decode(text, position)
    except (ValueError, RecursionError):
        return None
    if isinstance(value, dict) and isinstance(value.get("function"), dict):
        value = value["function"]
    if not isinstance(value, dict) or not isinstance(value.get("name"), str):
        return None
    arguments = value.get("arguments", value.get("parameters"))
    return None if arguments is None else (WrittenCall(value["name"], arguments), end)


def _xml_call(text: str, position: int, known: _Properties) -> tuple[WrittenCall, int] | None:
    if not (call := _XML_CALL.match(text, position)):
        return None
    return WrittenCall(call[1], dict(_xml_arguments(call[2], known.get(call[1], {})))), call.end()


def _xml_arguments(body: str, properties: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
    for part in body.split("<parameter=")[1:]:
        if name := _XML_NAME.match(part):
            value = part[name.end() :].partition("</parameter>")[0].removesuffix("\n")
            is_text = properties.get(name[1], {}).get("type", "string") == "string"
            yield name[1], value if is_text else _typed(value)


def _typed(value: str) -> Any:
    try:
        return _JSON.decode(value)
    except (ValueError, RecursionError):
        return value
