"""Printing. What users, models and guests wrote stays text: it cannot control a terminal."""

import io
import sys

import typer
from pydantic import BaseModel
from rich.console import Console
from rich.text import Text

from guestyard.types.text import printable

output = Console(highlight=False, markup=False, emoji=False, soft_wrap=True)
errors = Console(highlight=False, markup=False, emoji=False, soft_wrap=True, stderr=True)


def escape_unencodable_output() -> None:
    """Show a character that the output's encoding lacks as an escape, as Python does on standard error."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")


def plain(text: str, style: str = "") -> Text:
    return Text(printable(text), style)


def notice(text: str) -> None:
    errors.print(plain(text, "yellow"))


def print_report(report: str) -> None:
    """A pipe or a file gets it unchanged, in UTF-8, with a final newline if it has none."""
    if output.file.isatty():
        output.print(plain(report))
    elif report:
        typer.echo(report.encode(), nl=not report.endswith("\n"))


def print_json(value: BaseModel) -> None:
    print(value.model_dump_json(ensure_ascii=True), flush=True)
