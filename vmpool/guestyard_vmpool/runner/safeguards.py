"""Keeps a small model from ruining a file."""

from __future__ import annotations

import json
import sys
import warnings

from .wire import BROKEN_SYNTAX

MAX_PARSED_CHARACTERS = 200_000
# A shorter file, such as one that holds a version number, is often replaced by something shorter still.
MIN_GUARDED_CHARACTERS = 30


class RuinousError(ValueError):
    """Its message is for the agent."""


def check_not_a_fragment(name: str, before: str, after: str) -> None:
    """A small model sends only the line that it wants to change."""
    if len(before) >= MIN_GUARDED_CHARACTERS and len(after) < len(before) / 2:
        raise RuinousError(
            f"Nothing was written: write_file replaces all of {name}, and most of it would be lost. "
            "To change a part, call edit_file. If you do want to lose it, delete the file first."
        )


def check_syntax(name: str, before: str, after: str) -> str:
    """Refuses to break a Python or JSON file. Returns a warning for one that is new, or was broken before."""
    if max(len(before), len(after)) > MAX_PARSED_CHARACTERS or not (problem := _problem(name, after)):
        return ""
    if before and not _problem(name, before):
        raise RuinousError(f"Nothing was changed: {name} would become invalid {problem}.")
    # It may be of a dialect, such as JSON with comments.
    return "" if before and name.endswith(".json") else f" {BROKEN_SYNTAX} {problem}."


def _problem(name: str, text: str) -> str:
    """No text of the file is quoted, since a part of a secret would not be masked."""
    text = text.lstrip("\ufeff")
    try:
        if name.endswith(".json"):
            json.loads(text)
        # An older Python would refuse much that a project may rightly use.
        elif name.endswith(".py") and sys.version_info >= (3, 10):
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                compile(text, "", "exec", dont_inherit=True)
    except SyntaxError as error:
        return f"Python {sys.version_info[0]}.{sys.version_info[1]}, at line {error.lineno}"
    except json.JSONDecodeError as error:
        return f"JSON, at line {error.lineno}"
    except (ValueError, RecursionError, MemoryError):
        pass
    return ""
