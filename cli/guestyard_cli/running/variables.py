"""Reads `--env` and `--secret`. No message repeats a value."""

import os
from collections.abc import Sequence

from guestyard.types.errors import SetupError
from guestyard.types.text import is_storable, one_line


def variables_from(given: Sequence[str] | None) -> dict[str, str] | None:
    if not given:
        return None
    if not all("=" in each for each in given):
        raise SetupError("--env takes NAME=VALUE. For a value that must stay hidden, use --secret NAME.")
    return {name: value for name, _, value in (each.partition("=") for each in given)}


def secrets_from(names: Sequence[str] | None) -> dict[str, str] | None:
    """Their values come from our own environment."""
    if not names:
        return None
    for name in names:
        if "=" in name:
            raise SetupError(
                "--secret takes only a name, because other users can read a command line. "
                "Run `export NAME=VALUE` first, then pass --secret NAME."
            )
        if name not in os.environ:
            # What is not written like a name may be the value, as after `--secret $TOKEN`.
            which = one_line(name, 60) if name.isidentifier() and name.isupper() else "of that name"
            raise SetupError(f"--secret: no variable {which} is set here. Export it, and pass its name.")
        if not is_storable(os.environ[name]):
            raise SetupError(
                f"--secret: the value of {name} is not UTF-8 text. Encode it, such as in base64."
            )
    return {name: os.environ[name] for name in names}


def labels_from(pairs: list[str] | None) -> dict[str, str] | None:
    labels: dict[str, str] = {}
    for pair in pairs or ():
        name, sign, value = pair.partition("=")
        if not (name and sign):
            raise SetupError(f"--label takes NAME=VALUE, and {pair!r} is not that.")
        if labels.setdefault(name, value) != value:
            raise SetupError(f"--label gives {name} two values, and a job can have only one.")
    return labels or None
