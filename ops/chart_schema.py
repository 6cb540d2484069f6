"""Writes the `settings` part of the chart's values.schema.json from Guestyard's own settings."""

import json
from pathlib import Path
from typing import Any

from guestyard.settings import Settings
from guestyard.settings.proxmox import ProxmoxSettings
from ops.reference.descriptions import all_tables, describe

FILE = Path(__file__).parents[1] / "deploy/helm/values.schema.json"
SET_BY_THE_CHART = {"data_dir", "api.host", "api.port", "worker.metrics_host", "worker.metrics_port"}
KEPT = ("type", "enum", "const", "required", "minLength", "minItems", "maxItems")
BOUNDS = ("minimum", "exclusiveMinimum", "maximum")
TABLES = all_tables()

Schema = dict[str, Any]


def _definitions() -> Schema:
    proxmox = ProxmoxSettings.model_json_schema()
    found = Settings.model_json_schema()["$defs"] | proxmox["$defs"]
    # The other providers' guests live on one host.
    found["InstanceSettings"] = proxmox | {"required": ["provider", *proxmox["required"]]}
    # One template may be given without a list.
    template = found["ProxmoxImage"]["properties"]["template"]
    template.update(template["items"], type=["integer", "array"])
    return dict(found)


def _resolved(node: Schema, definitions: Schema) -> Schema:
    choices = [each for each in node.get("anyOf", []) if each.get("type") != "null"]
    node = choices[0] if len(choices) == 1 else node
    return dict(definitions[node["$ref"].rpartition("/")[2]]) if "$ref" in node else node


def _for_helm(node: Schema, definitions: Schema, path: str = "") -> Schema:
    node = _resolved(node, definitions)
    if node.get("format") == "password":
        return {"$ref": "#/definitions/secret"}
    if node.get("items", {}).get("format") == "password":
        one = {"$ref": "#/definitions/secret"}
        return {"if": {"type": "array"}, "then": {"items": one, "minItems": 1}, "else": one}
    if path.endswith("_file"):
        return {"$ref": "#/definitions/file"}
    made = {word: node[word] for word in (*KEPT, *BOUNDS) if word in node}
    if "ge" in node:
        # Pydantic's word for a second lower bound.
        made["minimum"] = node["ge"]
    for word in ("items", "additionalProperties"):
        if word in node:
            made[word] = _for_helm(node[word], definitions) if isinstance(node[word], dict) else node[word]
    if "properties" in node:
        paths = {name: f"{path}.{name}".lstrip(".") for name in node["properties"]}
        made["properties"] = {
            name: {"description": describe(TABLES[node["title"]], name)}
            | _for_helm(each, definitions, paths[name])
            for name, each in node["properties"].items()
            if paths[name] not in SET_BY_THE_CHART
        }
    return made


def _laid_out(value: object, indent: str = "") -> str:
    """JSON in which whatever is short takes one line."""
    flat = json.dumps(value)
    if not isinstance(value, dict) or len(indent + flat) < 90:
        return flat
    inner = indent + "  "
    lines = (f"{inner}{json.dumps(name)}: {_laid_out(each, inner)}" for name, each in value.items())
    return "{\n" + ",\n".join(lines) + f"\n{indent}}}"


def current() -> str:
    schema = json.loads(FILE.read_text())
    schema["properties"]["settings"] = _for_helm(Settings.model_json_schema(), _definitions())
    return _laid_out(schema) + "\n"


if __name__ == "__main__":
    FILE.write_text(current())
