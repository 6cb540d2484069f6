"""Leaves out what a script does not need, because Redis makes all its functions anew at every call."""

import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from functools import cache

# Its text, and the FILE:LINE that it came from.
Line = tuple[str, str]

_FUNCTION = re.compile(r"local function (\w+)\(.*\)")


@dataclass(frozen=True)
class _Part:
    """A top-level function, or with no name one line of anything else."""

    name: str | None
    lines: list[Line]


def trimmed(libraries: list[Line], users: list[Line], seldom: Collection[str]) -> list[Line]:
    """The libraries, less the functions that nothing uses.

    What only a `seldom` function uses is moved inside it, so it is made only if that function is called.
    """
    parts = list(_parts(libraries))
    functions = {part.name: part.lines for part in parts if part.name}
    statements = [line for part in parts if not part.name for line in part.lines]
    used = _used_by(users + statements, functions, seldom)
    kept: list[Line] = []
    for part in parts:
        if part.name in seldom:
            helpers = _used_by(part.lines, functions, seldom) - used - set(seldom)
            inner = [line for name, lines in functions.items() if name in helpers for line in lines]
            kept += [part.lines[0], *inner, *part.lines[1:]]
        elif part.name is None or part.name in used:
            kept += part.lines
    return kept


def _parts(lines: list[Line]) -> Iterator[_Part]:
    rest = iter(lines)
    for line in rest:
        opening = _FUNCTION.fullmatch(line[0])
        part = _Part(opening[1] if opening else None, [line])
        for inner in rest if opening else ():
            part.lines.append(inner)
            if inner[0] == "end":
                break
        yield part


def _used_by(lines: list[Line], functions: Mapping[str, list[Line]], ends: Collection[str]) -> set[str]:
    """Directly or through others, but not through the `ends`. Any mention of a function's name counts."""
    used: set[str] = set()
    unread = [lines]
    while unread:
        found = {word for word in _words(tuple(unread.pop())) - used if word in functions}
        used |= found
        unread += [functions[name] for name in found if name not in ends]
    return used


@cache
def _words(lines: tuple[Line, ...]) -> frozenset[str]:
    code = "\n".join(text for text, _ in lines if not text.lstrip().startswith("--"))
    return frozenset(re.findall(r"\w+", code))
