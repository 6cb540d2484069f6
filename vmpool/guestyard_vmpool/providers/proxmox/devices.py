"""What a template's attached devices ask of the token that clones it."""

import re
from collections.abc import Iterator

from guestyard_vmpool.providers.proxmox.templates import Template, options

_PASSED_THROUGH = re.compile(r"(usb|hostpci)\d+")


def mapping_paths(template: Template, version: tuple[int, ...]) -> Iterator[str]:
    """The paths on which the token needs Mapping.Use."""
    for key, value in template.config.items():
        given = options(value)
        if (device := _PASSED_THROUGH.fullmatch(key)) and "mapping" in given:
            yield f"/mapping/{device[1].removeprefix('host')}/{given['mapping']}"
        elif key.startswith("virtiofs"):
            yield f"/mapping/dir/{given.get('dirid') or given.get('')}"
        elif key.startswith("rng") and "/dev/hwrng" in given.values():
            yield "/mapping/hwrng"
        elif key == "cpu" and version >= (9, 2):
            model = given.get("cputype") or given.get("", "")
            if model.startswith("custom-"):
                yield f"/mapping/cpu/{model.removeprefix('custom-')}"


def only_for_root(template: Template) -> list[str]:
    """The node's own devices, attached with no mapping. No token may clone those."""
    return [
        key
        for key, value in template.config.items()
        if _PASSED_THROUGH.fullmatch(key) and options(value, "host").get("host", "spice").lower() != "spice"
    ]
