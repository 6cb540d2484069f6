"""Printing. What users, models and guests wrote stays text: it cannot move the cursor or style anything."""

import re

from pydantic import BaseModel
from rich.console import Console
from rich.text import Text

output = Console(highlight=False, markup=False, emoji=False, soft_wrap=True)
errors = Console(highlight=False, markup=False, emoji=False, soft_wrap=True, stderr=True)

_COLOURS = re.compile(r"\x1b\[[0-9;]*m")
# Control characters, and the marks that reorder a line.
_UNSAFE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def safe(text: str) -> str:
    text = _COLOURS.sub("", text).replace("\r\n", "\n").replace("\r", "\n")
    return _UNSAFE.sub(lambda found: ascii(found[0])[1:-1], text)


def plain(text: str, style: str = "") -> Text:
    return Text(safe(text), style)


def notice(text: str) -> None:
    errors.print(plain(text, "yellow"))


def print_json(value: BaseModel) -> None:
    print(value.model_dump_json(ensure_ascii=True), flush=True)
