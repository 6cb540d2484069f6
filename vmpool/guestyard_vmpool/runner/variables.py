"""Lets a job add folders to the PATH, without knowing what its image has there."""

from __future__ import annotations

import re
from typing import Callable, Mapping

_USUAL_PATH = re.compile(r"\$PATH\b|\$\{PATH\}|%(?i:PATH)%")


def with_path_filled_in(variables: Mapping[str, str], usual: Callable[[], str]) -> dict[str, str]:
    """In the variable PATH, and in no other, `$PATH` and `%PATH%` stand for the usual value."""
    return {
        name: _USUAL_PATH.sub(lambda _: usual(), value) if name.upper() == "PATH" else value
        for name, value in variables.items()
    }
