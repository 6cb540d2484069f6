"""Loads settings from a TOML file and the environment, which wins."""

import difflib
import json
import os
import tomllib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from guestyard.common.text_files import read_saved
from guestyard.settings import Settings
from guestyard.settings.fields import NAMED_TABLES, SECRETS
from guestyard.types.errors import SetupError
from guestyard.types.requests import explain

PREFIX = "GUESTYARD_"
_TOP_LEVEL = (*Settings.model_fields, "redis_url_file")
_READ_BY_COMMANDS = ("config", "url", "key", "model", "model_url", "model_key")

Table = dict[str, Any]


def load_settings(
    path: Path | None = None, environ: Mapping[str, str] = os.environ, overrides: Table | None = None
) -> Settings:
    """Relative paths in the settings start at the file's folder."""
    if path is None and environ.get(f"{PREFIX}CONFIG"):
        path = Path(environ[f"{PREFIX}CONFIG"])
    data = _read_file(path) if path else {}
    uses_default_instance = "instances" not in data
    for layer in (*_from_environment(environ), overrides or {}):
        _merge(data, layer)
    if uses_default_instance:
        with suppress(KeyError, TypeError, AttributeError):
            data["instances"]["local"].setdefault("provider", "sandbox")
    try:
        return Settings.model_validate(data, context={"folder": path.parent if path else Path.cwd()})
    except ValidationError as error:
        problems = (explain(detail, "setting") for detail in error.errors())
        lines = "".join(f"\n  {field or 'settings'}: {message}" for field, message in problems)
        raise SetupError(f"The settings are not usable:{lines}") from None


def _read_file(path: Path) -> Table:
    try:
        return tomllib.loads(read_saved(path))
    except tomllib.TOMLDecodeError as error:
        raise SetupError(f"{path} is not valid TOML: {error}.") from None


def _from_environment(environ: Mapping[str, str]) -> Iterator[Table]:
    for variable, text in sorted(environ.items()):
        *tables, name = names = variable.removeprefix(PREFIX).lower().split("__")
        if not (variable.startswith(PREFIX) and text and _is_meant_as_setting(names)):
            continue
        layer = {name: text if name in _secrets_in(tables) else _parse(text)}
        for table in reversed(tables):
            layer = {table: layer}
        yield layer


def _is_meant_as_setting(names: list[str]) -> bool:
    # Kubernetes sets GUESTYARD_PORT and the like for a service of that name, so a stray variable is
    # no error. One that nearly names a setting is a typing mistake, and validation reports it.
    if len(names) > 1:
        return True
    return names[0] not in _READ_BY_COMMANDS and bool(
        difflib.get_close_matches(names[0], _TOP_LEVEL, cutoff=0.85)
    )


def _secrets_in(path: Sequence[str]) -> Sequence[str]:
    """The names that mean a secret in the table at this path. In `keys`, `token` is only a key's name."""
    is_named_table = False
    for name in path:
        is_named_table = name in NAMED_TABLES and not is_named_table
    return () if is_named_table else SECRETS


def _parse(text: str) -> object:
    if not text.startswith(("[", "{")):
        return text
    try:
        return json.loads(text)
    except ValueError:
        return text


def _merge(base: Table, layer: Table, path: Sequence[str] = ()) -> None:
    for name in _secrets_in(path):
        # A secret and its file are one setting, so a later layer replaces both.
        if name in layer or f"{name}_file" in layer:
            base.pop(name, None)
            base.pop(f"{name}_file", None)
    for name, value in layer.items():
        if isinstance(value, dict) and isinstance(base.get(name), dict):
            _merge(base[name], value, (*path, name))
        else:
            base[name] = value
