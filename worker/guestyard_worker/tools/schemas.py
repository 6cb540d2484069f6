"""The JSON schema of a tool's arguments, in the form that small model servers can use.

They do not follow `$ref`, some of their templates break on `anyOf`, and every word costs a slow model time.
"""

from typing import Any

from pydantic import BaseModel

Schema = dict[str, Any]

# Titles, defaults and bounds are left out. A call that breaks a bound is told so.
_COPIED = ("type", "enum", "required", "description")
_HOLD_A_SCHEMA = ("items", "additionalProperties")


def schema_of(model: type[BaseModel]) -> Schema:
    whole = model.model_json_schema()
    short = _shortened(whole, whole.get("$defs", {}), ())
    return {"type": "object", "properties": short["properties"], "required": short.get("required", [])}


def _shortened(schema: Schema, models: Schema, inside: tuple[str, ...]) -> Schema:
    """`models` are what a `$ref` may name, and `inside` those that are being written out."""

    def part(inner: Schema) -> Schema:
        return _shortened(inner, models, inside)

    short: Schema = {}
    if name := schema.get("$ref", "").rpartition("/")[2]:
        if name in inside:
            raise TypeError(f"{name} contains itself, so it cannot be a tool's argument.")
        short = _shortened(models[name], models, (*inside, name))
    # An optional argument is simply not required.
    if choices := [part(each) for each in schema.get("anyOf") or schema.get("oneOf", ()) if _is_value(each)]:
        short = choices[0] if len(choices) == 1 else {"anyOf": choices}
    short |= {key: schema[key] for key in _COPIED if key in schema}
    short |= {key: part(schema[key]) for key in _HOLD_A_SCHEMA if isinstance(schema.get(key), dict)}
    if "const" in schema:
        short["enum"] = [schema["const"]]
    if "prefixItems" in schema:
        short["prefixItems"] = [part(each) for each in schema["prefixItems"]]
    if "properties" in schema:
        short["properties"] = {field: part(each) for field, each in schema["properties"].items()}
    return short


def _is_value(schema: Schema) -> bool:
    return schema.get("type") != "null"
