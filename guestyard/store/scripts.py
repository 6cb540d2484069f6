"""Builds each Lua script from its file and the libraries that it includes, and traces errors back to them."""

import hashlib
import re
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path

from guestyard.store.trimming import Line, trimmed

FOLDER = Path(__file__).parent / "lua"

_FIELD = re.compile(r"^-- ([A-Z][a-z]+): +(.*(?:\n-- {2,}.*)*)", re.MULTILINE)
# How Redis, fakeredis and Lua's compiler each name a line of the whole script.
_LINE = re.compile(r'(?:user_script:|\[string "<python>"\]:|(?<=\' at )line )(\d+)')


@dataclass(frozen=True)
class LuaFile:
    """`name` is its path in lua/, such as lib/jobs.lua."""

    name: str
    text: str

    def field(self, label: str) -> list[str]:
        """The lines of one field of the header, which is the comment that the file opens with."""
        header = self.text.partition("\n\n")[0]
        return [line.lstrip("- ") for line in dict(_FIELD.findall(header)).get(label, "").splitlines()]

    def names(self, label: str) -> list[str]:
        return re.findall(r"\w+", " ".join(self.field(label)))

    @property
    def includes(self) -> list[str]:
        return [f"lib/{name}.lua" for name in self.names("Includes")]


@dataclass(frozen=True)
class Script:
    source: str
    # For each line of the source, the FILE:LINE that it came from.
    origins: tuple[str, ...]

    @cached_property
    def sha(self) -> str:
        """The name by which Redis knows it."""
        return hashlib.sha1(self.source.encode(), usedforsecurity=False).hexdigest()

    def with_true_lines(self, error: str) -> str:
        return _LINE.sub(lambda found: self.origins[int(found[1]) - 1], error)


def read(name: str) -> LuaFile:
    return LuaFile(name, (FOLDER / name).read_text("utf-8"))


@cache
def load(name: str) -> Script:
    """Its libraries, then the script as the function `body`, then run.lua. errors.lua runs them all."""
    body, run = read(f"{name}.lua"), read("lib/run.lua")
    libraries: dict[str, LuaFile] = {}
    for file in (body, run):
        _add_includes(file, libraries, ())
    base = libraries.pop("lib/base.lua")
    users = _as_function("body", _lines(body)) + _lines(run)
    seldom = [name for library in libraries.values() for name in library.names("Seldom")]
    lines = (
        trimmed([line for library in libraries.values() for line in _lines(library)], users, seldom) + users
    )
    # To make a function, Lua searches the surrounding function's locals for each one that it uses. Those of
    # a function further out need no search, and nearly all functions use the locals of base.lua.
    lines = [*_lines(base), *_as_function("rest", lines), ("return rest()", lines[-1][1])]
    lines = _as_function("script", lines) + _lines(read("lib/errors.lua"))
    return Script("\n".join(text for text, _ in lines), tuple(origin for _, origin in lines))


def _add_includes(file: LuaFile, libraries: dict[str, LuaFile], includers: tuple[str, ...]) -> None:
    """Add each library once, after those that it includes."""
    for name in file.includes:
        if name in includers:
            raise ValueError(f"These Lua files include each other: {' -> '.join((*includers, name))}")
        if name not in libraries:
            library = read(name)
            _add_includes(library, libraries, (*includers, name))
            libraries[name] = library


def _lines(file: LuaFile) -> list[Line]:
    return [(text, f"{file.name}:{number}") for number, text in enumerate(file.text.splitlines(), 1)]


def _as_function(name: str, lines: list[Line]) -> list[Line]:
    return [(f"local function {name}()", lines[0][1]), *lines, ("end", lines[-1][1])]
