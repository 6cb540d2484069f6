"""The table of routes, and the checks that Proxmox makes before a handler runs.

Parameters and privileges are declared in the terms of Proxmox's own schema, so that a test can compare them.
"""

import re
from dataclasses import dataclass
from functools import cached_property

VM = "/nodes/{node}/qemu/{vmid}"
VMID = {"type": "integer", "format": "pve-vmid", "minimum": 100, "maximum": 999999999}
TEXT = {"type": "string"}
NUMBER = {"type": "integer"}
FLAG = {"type": "boolean", "optional": 1}
NODE = TEXT | {"format": "pve-node"}

_LABEL = r"[a-zA-Z0-9]([a-zA-Z0-9-]*[a-zA-Z0-9])?"
_FORMATS = {
    "dns-name": rf"({_LABEL}\.)*{_LABEL}",
    "pve-node": _LABEL,
    "pve-storage-id": r"[a-zA-Z][a-zA-Z0-9._-]*[a-zA-Z0-9]",
    "pve-poolid": r"[A-Za-z0-9._-]+(/[A-Za-z0-9._-]+){0,2}",
}


def optional(spec, **more):
    return spec | {"optional": 1} | more


def perm(path, *privileges):
    return ["perm", path, list(privileges), *(["any", 1] if len(privileges) > 1 else [])]


def on_vm(*privileges):
    return perm("/vms/{vmid}", *privileges)


class Refusal(Exception):
    def __init__(self, reason, status=500, errors=None):
        super().__init__(reason)
        self.reason, self.status, self.errors = reason, status, errors


def bad_parameters(**errors):
    return Refusal("Parameter verification failed.", 400, errors)


@dataclass
class Route:
    method: str
    path: str
    handler: object
    checks: dict
    parameters: dict

    @property
    def name(self):
        """As tests name it: `POST clone`, `GET agent/file-read`, `DELETE vm`, `GET /cluster/nextid`."""
        return f"{self.method} {self.path.removeprefix(VM + '/').replace(VM, 'vm')}"

    @cached_property
    def pattern(self):
        return re.compile(re.sub(r"\{(\w+)\}", r"(?P<\1>[^/]+)", self.path))


ROUTES = []


def route(method, path, check=None, parameters=None, *, check_on_8=None, absent_on_8=()):
    def register(handler):
        placed = {name: spec for name, spec in (("node", NODE), ("vmid", VMID)) if f"{{{name}}}" in path}
        specs = placed | (parameters or {})
        older = {name: spec for name, spec in specs.items() if name not in absent_on_8}
        ROUTES.append(Route(method, path, handler, {8: check_on_8 or check, 9: check}, {8: older, 9: specs}))
        return handler

    return register


def find_route(method, path):
    for each in ROUTES:
        if each.method == method and (match := each.pattern.fullmatch(path)):
            return each, match.groupdict()
    raise Refusal(f"Method '{method} {path}' not implemented", 501)


def authorize(check, given, privileges):
    if check and not _allows(check, given, privileges):
        simple = check[0] == "perm"
        detail = f" ({check[1].format(**given)}, {'|'.join(check[2])})" if simple else ""
        raise Refusal(f"Permission check failed{detail}", 403)


def _allows(check, given, privileges):
    kind, *rest = check
    if kind != "perm":
        return (all if kind == "and" else any)(_allows(each, given, privileges) for each in rest)
    try:
        return bool(set(rest[1]) & privileges(rest[0].format(**given)))
    except KeyError:
        return False


def validate(specs, given):
    unknown = "property is not defined in schema and the schema does not allow additional properties"
    errors = dict.fromkeys(given.keys() - specs.keys(), unknown)
    values = {}
    for name, spec in specs.items():
        try:
            if name in given:
                values[name] = _value(spec, given[name])
            elif not spec.get("optional"):
                raise ValueError("property is missing and it is not optional")
        except ValueError as error:
            errors[name] = str(error)
    if errors:
        raise bad_parameters(**errors)
    return values


def _value(spec, value):
    kind = spec["type"]
    if kind == "array":
        return value if isinstance(value, list) else [value]
    shape = {"boolean": "[01]", "integer": r"-?\d+", "string": "(?s).*"}[kind]
    if value is None or isinstance(value, list | dict) or not re.fullmatch(shape, str(value)):
        raise ValueError(f"type check ('{kind}') failed - got '{value}'")
    if kind == "string":
        return _text(spec, str(value))
    if not spec.get("minimum", -(2**63)) <= int(value) <= spec.get("maximum", 2**63):
        raise ValueError("value is out of range")
    return int(value)


def _text(spec, value):
    if len(value) > spec.get("maxLength", len(value)):
        raise ValueError(f"value may only be {spec['maxLength']} characters long")
    if value not in spec.get("enum", [value]):
        raise ValueError(f"value '{value}' does not have a value in the enumeration")
    if not re.fullmatch(spec.get("pattern") or _FORMATS.get(spec.get("format"), "(?s).*"), value):
        raise ValueError(f"invalid format - value does not look like a valid {spec.get('format', 'value')}")
    return value
