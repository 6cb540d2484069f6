"""The program that applies a caller's JSON Schema. `schemas.py` starts it, and it imports nothing of ours.

It reads {"schema", "text"} and writes {"value"} or {"problem"}. With a null text it checks only the schema.
"""

import json
import os
import re
import resource
import sys
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from typing import Any

import jsonschema_rs

MEMORY_BYTES = 2**30
MAX_DEPTH = 64
ERRORS_SHOWN = 5

_FENCED = re.compile(r"```(?:json\w*\s|[ \t]*\n)(.*?)```", re.DOTALL | re.IGNORECASE)
_OPENING = re.compile(r"[\[{]")
_STRING_OR_BRACKET = re.compile(r'"(?:[^"\\\n]|\\.)*+"|[\[\]{}]')
_BEGINS_LIKE_JSON = re.compile(r"""[\[{]\s*["'{]""")
# In mid-sentence, square brackets are more likely a footnote or a check box than an array.
_BEFORE_AN_ARRAY = re.compile(r"(?:\A|[\n:`])[ \t]*\Z")


class MisfitError(Exception):
    pass


def _short(text: str, limit: int = 200) -> str:
    """An error quotes the value first and the rule last, so both ends stay."""
    return text if len(text) <= limit else f"{text[: limit // 2]}…{text[-limit // 2 :]}"


def _describe(error: jsonschema_rs.ValidationError) -> str:
    place = "".join(f"/{part}" for part in error.instance_path)
    return f"at {_short(place)}: {_short(error.message)}" if place else _short(error.message)


def _each_name_once(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(fields := dict(pairs)) < len(pairs):
        raise ValueError("an object has the same name twice")
    return fields


def _check_depth(value: Any, depth: int = 0) -> None:
    if depth > MAX_DEPTH:
        raise RecursionError
    if isinstance(value, dict | list):
        for part in value.values() if isinstance(value, dict) else value:
            _check_depth(part, depth + 1)


def _parse(text: str) -> Any:
    """Only what every reader of JSON takes the same way."""
    try:
        value = json.loads(text, object_pairs_hook=_each_name_once)
        _check_depth(value)
        json.dumps(value, allow_nan=False, ensure_ascii=False).encode()
    except RecursionError:
        raise MisfitError(f"it is nested more than {MAX_DEPTH} deep") from None
    except ValueError as error:
        raise MisfitError(f"it is not valid JSON: {_short(str(error))}") from None
    return value


def _bracketed(text: str) -> Iterator[str]:
    """The outermost pairs of brackets, so that a part of a broken value is never taken for the whole."""
    end = 0
    while opening := _OPENING.search(text, end):
        start, depth, end = opening.start(), 0, len(text)
        for token in _STRING_OR_BRACKET.finditer(text, start):
            depth += (token[0] in "[{") - (token[0] in "]}")
            if depth == 0:
                end = token.end()
                break
        is_set_apart = opening[0] == "{" or _BEFORE_AN_ARRAY.search(text[max(start - 80, 0) : start])
        if is_set_apart or _BEGINS_LIKE_JSON.match(text, start):
            yield text[start:end]


def _parsed(parts: list[str]) -> list[Any]:
    values = {}
    for part in map(str.strip, parts):
        try:
            value = _parse(part)
            values[json.dumps(value, sort_keys=True)] = value
        except MisfitError:
            if _BEGINS_LIKE_JSON.match(part):
                raise
    return list(values.values())


def _values_in(text: str) -> list[Any]:
    """The whole text, or else what stands in code fences, or else what stands in the prose."""
    with suppress(MisfitError):
        return [_parse(text)]
    return _parsed(_FENCED.findall(text)) or _parsed(list(_bracketed(text)))


def _has_its_type(validator: jsonschema_rs.Validator, value: Any) -> bool:
    return not any(
        each.kind.name == "type" and not each.instance_path for each in validator.iter_errors(value)
    )


def _value_of(schema: dict[str, Any], validator: jsonschema_rs.Validator, text: str) -> Any:
    # A string needs no quotes, but may have them.
    wants_string = schema.get("type") == "string" or "enum" in schema
    quoted = [part for part in (text, *_FENCED.findall(text)) if part.lstrip().startswith('"')]
    if wants_string and not _parsed(quoted) and validator.is_valid(text):
        return text
    values = _values_in(text)
    if len(values) > 1:
        values = [each for each in values if _has_its_type(validator, each)] or values[-1:]
    if len(values) != 1:
        raise MisfitError("it holds more than one JSON value" if values else "it holds no JSON value")
    if errors := list(islice(validator.iter_errors(values[0]), ERRORS_SHOWN)):
        raise MisfitError("; ".join(map(_describe, errors)))
    return values[0]


def _answer(schema: dict[str, Any], text: str | None) -> dict[str, Any]:
    try:
        validator = jsonschema_rs.validator_for(schema, offline=True, validate_formats=True)
    except ValueError as error:
        return {
            "problem": _describe(error) if isinstance(error, jsonschema_rs.ValidationError) else str(error)
        }
    if text is None:
        # A schema that is costly whatever the value is shows it now, before a job has run for it.
        simplest: list[Any] = [None, 0, "", [], {}]
        for each in simplest:
            list(validator.iter_errors(each))
        return {}
    try:
        return {"value": _value_of(schema, validator, text.strip())}
    except MisfitError as error:
        return {"problem": str(error)}


def main(cpu_seconds: int) -> None:
    limits = {resource.RLIMIT_CPU: cpu_seconds, resource.RLIMIT_CORE: 0, resource.RLIMIT_AS: MEMORY_BYTES}
    for name, most in limits.items():
        # It is refused where a lower limit is in force already.
        with suppress(ValueError):
            resource.setrlimit(name, (most, most))
    try:
        print(json.dumps(_answer(**json.load(sys.stdin))))
    except MemoryError:
        # As the validator's own code does when its memory runs out.
        os.abort()


if __name__ == "__main__":
    main(int(sys.argv[1]))
