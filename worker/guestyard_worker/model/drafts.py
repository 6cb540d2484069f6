"""A tool call while it is still arriving, and what it becomes at the end."""

import json
import re
from dataclasses import dataclass, field
from typing import Any

from guestyard.types.requests import MAX_DEPTH
from guestyard.types.text import one_line, storable
from guestyard.types.transcript import ToolCall
from guestyard_worker.model.extras import joined

_STRUCTURE = re.compile(r'\\.?|["{}]', re.DOTALL)


@dataclass
class Draft:
    id: str | None = None
    index: int | None = None
    name: str = ""
    extra: dict[str, Any] = field(default_factory=dict)
    _pieces: list[str] = field(default_factory=list)
    # How far `is_closed` has read, and where in the JSON that is.
    _scanned: int = 0
    _depth: int | None = None
    _in_string: bool = False
    _escape: str = ""

    def add(self, arguments: Any) -> int:
        """Returns the number of characters added."""
        piece = arguments if isinstance(arguments, str) else json.dumps(arguments, ensure_ascii=False)
        self._pieces += [piece] if piece else []
        return len(piece)

    def is_closed(self) -> bool:
        """Whether the arguments' last brace has come. However often this is asked, a piece is read once."""
        text = self._escape + "".join(self._pieces[self._scanned :])
        self._scanned, self._escape = len(self._pieces), ""
        for mark in _STRUCTURE.findall(text):
            if mark == "\\":
                self._escape = mark
            elif mark == '"':
                self._in_string = not self._in_string
            elif mark in "{}" and not self._in_string:
                self._depth = (self._depth or 0) + (1 if mark == "{" else -1)
        return self._depth == 0

    def finish(self, *, cut: bool) -> ToolCall:
        arguments, problem = None if cut else _parse("".join(self._pieces)), None
        if cut:
            problem = "Nothing ran: the call was cut off by the token limit. Send a shorter one."
        elif arguments is None:
            problem = (
                "Nothing ran: the arguments were incomplete, or not a valid JSON object. Send the call again."
            )
        return ToolCall(
            model_call_id=self.id and whole_text(self.id),
            name=one_line(whole_text(self.name), 64) or "unnamed",
            # Broken arguments are not kept: servers refuse any later request that holds them.
            arguments=storable_arguments(arguments or {}),
            problem=problem,
            extra=storable_arguments(joined(self.extra)),
        )


def whole_text(text: str) -> str:
    # A character outside the basic plane may arrive as two halves, in different chunks.
    return storable(text.encode("utf-16", "surrogatepass").decode("utf-16", "replace"))


def storable_arguments(value: Any, depth: int = 0) -> Any:
    if depth >= MAX_DEPTH:
        return None
    if isinstance(value, dict):
        return {whole_text(name): storable_arguments(item, depth + 1) for name, item in value.items()}
    if isinstance(value, list):
        return [storable_arguments(item, depth + 1) for item in value]
    if isinstance(value, float) and value - value != 0:
        return None
    return whole_text(value) if isinstance(value, str) else value


def _parse(arguments: str) -> dict[str, Any] | None:
    try:
        # Not strict: small models put real newlines inside strings.
        parsed = json.loads(arguments or "{}", strict=False)
    except (ValueError, RecursionError):
        return None
    return parsed if isinstance(parsed, dict) else None
