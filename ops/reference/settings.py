"""The page of settings. A description that ends in "Default: WORDS." gives its default in those words."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from guestyard.settings import PROVIDERS, Settings
from guestyard.settings.fields import NAMED_TABLES, SECRETS, Section
from guestyard.settings.instances import ImageSettings, InstanceSettings
from guestyard.settings.loading import PREFIX
from ops.reference.descriptions import describe, table_in

FILE = Path(__file__).parents[2] / "docs/reference/settings.md"
_OPENING = """\
<!-- `make docs` writes this page from the docstrings in guestyard/settings/. Edit those. -->

# Settings

This page lists every setting, with its type, its default and its environment variable.
A setting goes in a TOML file or in the environment, so these two mean the same:

```toml
[limits]
job_seconds = 3600
```

```sh
export GUESTYARD_LIMITS__JOB_SECONDS=3600
```

`NAME` and `IMAGE` stand for names that you choose.
[Configuration](configuration.md) explains how the file is found, and how to read a secret from a file.
"""
_INSTANCE = ("instances", "NAME")
_IMAGE = (*_INSTANCE, "images", "IMAGE")
# The upper bound of a number that has no particular one.
_ANY_SIZE = 10**9

Schema = dict[str, Any]


def _bounds(schema: Schema) -> str:
    # "ge" is Pydantic's word for a second lower bound, and "le" for a second upper one.
    low, high = schema.get("ge", schema.get("minimum")), schema.get("le", schema.get("maximum", _ANY_SIZE))
    if low is not None and high < _ANY_SIZE:
        return f" from {low} to {high}"
    if "exclusiveMinimum" in schema and low is None:
        return f" above {schema['exclusiveMinimum']}"
    return "" if low is None else f" from {low}"


def _type(schema: Schema) -> str:
    if "anyOf" in schema:
        return " or ".join(_type(each) for each in schema["anyOf"] if each.get("type") != "null")
    if "enum" in schema or "const" in schema:
        return " or ".join(f"`{json.dumps(each)}`" for each in schema.get("enum") or [schema["const"]])
    if schema["type"] == "array":
        item = schema.get("items") or schema["prefixItems"][0]
        return f"list of {_type(item | {'minimum': None})}s"
    words = {"password": "secret", "path": "path", "object": "table"}
    return str(words.get(schema.get("format", "")) or words.get(schema["type"], schema["type"])) + _bounds(
        schema
    )


def _default(table: type[Section], name: str) -> str:
    field = table.model_fields[name]
    if field.is_required():
        return "required"
    return "none" if field.default in (None, [], {}) else f"`{json.dumps(field.default, default=str)}`"


def _with_links(text: str) -> str:
    return re.sub(r"docs/reference/([\w#.-]*\w)", r"[\1](\1)", text)


def _entry(table: type[Section], name: str, path: tuple[str, ...], schema: Schema) -> str:
    text, _, in_words = describe(table, name).partition(" Default: ")
    default = in_words.removesuffix(".") or _default(table, name)
    kind = _type(schema)
    if name in SECRETS:
        kind += f", or a file in `{name}_file`"
    facts = f"Type: {kind}. " + ("Required." if default == "required" else f"Default: {default}.")
    variable = PREFIX + "__".join((*path, name)).upper()
    return f"- **`{name}`**: {_with_links(text)}\\\n  {facts} Variable: `{variable}`."


def _section(
    title: str, table: type[Section], path: tuple[str, ...], base: type[Section] = Section
) -> Iterator[str]:
    """It leaves out the settings that the table has unchanged from `base`."""
    yield f"\n{title}\n"
    yield (f"`[{'.'.join(path)}]`: " if path else "") + _with_links(describe(table)) + "\n"
    schemas = table.model_json_schema()["properties"]
    for name, field in table.model_fields.items():
        is_inherited = name in base.model_fields and describe(base, name) == describe(table, name)
        if not (is_inherited or table_in(field.annotation)):
            yield _entry(table, name, path, schemas[name])


def _lines() -> Iterator[str]:
    yield from _section("## Top level", Settings, ())
    for name, field in Settings.model_fields.items():
        if (table := table_in(field.annotation)) and table is not InstanceSettings:
            yield from _section(f"## {name}", table, (name, "NAME") if name in NAMED_TABLES else (name,))
    yield from _section("## instances", InstanceSettings, _INSTANCE)
    yield from _section("## images", ImageSettings, _IMAGE)
    for name, provider in PROVIDERS.items():
        image = table_in(provider.model_fields["images"].annotation)
        assert image is not None
        yield from _section(f"## {name}", provider, _INSTANCE, InstanceSettings)
        yield from _section(f"### {name} images", image, _IMAGE, ImageSettings)


def current() -> str:
    return _OPENING + "\n".join(_lines()) + "\n"
