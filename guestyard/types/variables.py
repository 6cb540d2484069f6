"""A job's variables and secrets, and how they are checked."""

import re
from collections.abc import Mapping
from typing import Annotated

from pydantic import AfterValidator, Field

from guestyard.types.text import is_storable

MAX_VARIABLES = 100
MAX_SECRETS = 32
# Windows takes no longer value.
MAX_VALUE_BYTES = 32_000
MAX_TOTAL_BYTES = 64_000
MIN_SECRET_CHARACTERS = 6


def _name(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]{0,127}", name):
        raise ValueError("a variable's name is up to 128 letters, digits and '_', with no digit first")
    return name


def _value(value: str) -> str:
    if not is_storable(value):
        raise ValueError("must not hold NUL characters or lone surrogates; remove them")
    if len(value.encode()) > MAX_VALUE_BYTES:
        raise ValueError(f"must not be over {MAX_VALUE_BYTES} bytes")
    return value


def _can_be_masked(value: str) -> str:
    if len(value.strip()) < MIN_SECRET_CHARACTERS:
        raise ValueError(
            f"a secret needs at least {MIN_SECRET_CHARACTERS} characters, "
            "because a shorter one would be masked in ordinary words"
        )
    return value


def _within_total(variables: dict[str, str]) -> dict[str, str]:
    if sum(len(value.encode()) for value in variables.values()) > MAX_TOTAL_BYTES:
        raise ValueError(f"the values must not come to more than {MAX_TOTAL_BYTES} bytes")
    return variables


def check_names_differ(env: Mapping[str, str], secrets: Mapping[str, str] | None) -> None:
    if both := sorted(env.keys() & (secrets or {}).keys()):
        raise ValueError(f"{both[0]} is in both env and secrets; remove it from one")


VariableName = Annotated[str, AfterValidator(_name)]
_Value = Annotated[str, AfterValidator(_value)]
Variables = Annotated[
    dict[VariableName, _Value], Field(max_length=MAX_VARIABLES), AfterValidator(_within_total)
]
Secrets = Annotated[
    dict[VariableName, Annotated[_Value, AfterValidator(_can_be_masked)]],
    Field(max_length=MAX_SECRETS, json_schema_extra={"writeOnly": True}),
    AfterValidator(_within_total),
]
