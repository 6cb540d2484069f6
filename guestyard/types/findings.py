"""The result of checking a set-up."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Finding:
    """One named check. A failed one has a fix."""

    name: str
    detail: str
    fix: str | None = None
