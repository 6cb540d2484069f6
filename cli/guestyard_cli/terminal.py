"""Printing. What users, models and guests wrote stays text: it cannot move the cursor or style anything."""

from pydantic import BaseModel
from rich.console import Console
from rich.text import Text

from guestyard.text import printable

output = Console(highlight=False, markup=False, emoji=False, soft_wrap=True)
errors = Console(highlight=False, markup=False, emoji=False, soft_wrap=True, stderr=True)


def plain(text: str, style: str = "") -> Text:
    return Text(printable(text), style)


def notice(text: str) -> None:
    errors.print(plain(text, "yellow"))


def print_json(value: BaseModel) -> None:
    print(value.model_dump_json(ensure_ascii=True), flush=True)
