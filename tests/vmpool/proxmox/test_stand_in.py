"""The stand-in is only worth as much as it is strict."""

import json
import os
import ssl
from pathlib import Path

import httpx
import pytest

from tests.rig.proxmox.cluster import TOKEN_ID
from tests.rig.proxmox.routing import ROUTES

LIMITS = ("type", "optional", "minimum", "maximum", "maxLength", "enum", "pattern", "format")


@pytest.mark.parametrize("version", [8, 9])
def test_its_routes_parameters_and_privileges_are_those_of_the_published_schema(version):
    if not os.environ.get("PVE_API_SCHEMA"):
        pytest.skip("PVE_API_SCHEMA does not name the schema file")
    endpoints = json.loads(Path(os.environ["PVE_API_SCHEMA"]).read_text())["endpoints"]
    # The schema file is an excerpt. This route follows pve-manager's PVE/API2/Network.pm.
    assert {route.path for route in ROUTES} - endpoints.keys() <= {"/nodes/{node}/network"}
    for route in (route for route in ROUTES if route.path in endpoints):
        real = endpoints[route.path][route.method]
        older = real.get("pve8", {}) if version == 8 else {}
        specs = real["parameters"].get("properties", {}) | older.get("parameters_different", {})
        specs = {name: spec for name, spec in specs.items() if name not in older.get("parameters_absent", ())}
        ours = route.parameters[version]
        assert real["allowtoken"]
        assert route.checks[version] == (real | older)["permissions"].get("check"), route.name
        assert {name for name, spec in specs.items() if not spec.get("optional")} <= ours.keys(), route.name
        for name, spec in ours.items():
            assert spec == {key: specs[name][key] for key in LIMITS if key in specs[name]}, (route.name, name)


def test_it_refuses_what_proxmox_refuses_in_proxmoxs_words(stand_in):
    pve = stand_in(8)
    vm = "/nodes/pve1/qemu/9000"
    with httpx.Client(
        base_url=f"{pve.url}/api2/json",
        headers={"Authorization": f"PVEAPIToken={TOKEN_ID}={pve.secret}"},
        verify=ssl.create_default_context(cafile=pve.certificates.ca_file),
        trust_env=False,
    ) as http:
        for reply, status, words in (
            (
                http.post(f"{vm}/clone", data={"newid": 500, "pool": "guestyard", "full": "False"}),
                400,
                "boolean",
            ),
            (
                http.post(f"{vm}/clone", data={"newid": 500, "pool": "guestyard", "tags": "a"}),
                400,
                "not defined",
            ),
            (
                http.post(f"{vm}/clone", data={"newid": 500, "pool": "guestyard", "name": "a_b"}),
                400,
                "dns-name",
            ),
            (http.post(f"{vm}/clone", data={"newid": 500}), 403, "Permission check failed"),
            (http.get("/nodes/pve1/qemu/123/config"), 403, "(/vms/123, VM.Audit)"),
            (http.get(f"{vm}/agent/file-read?file=/a&count=1"), 400, "count"),
            (http.delete(f"{vm}?skiplock=1"), 400, "Only root"),
            (
                http.post(f"{vm}/agent/file-write", data={"file": "/a", "content": "/" * 30_000}),
                501,
                "too large",
            ),
            (http.post(f"{vm}/agent/ping"), 500, "VM 9000 is not running"),
            (http.get("/version", headers={"Authorization": "none"}), 401, "Authentication failed!"),
        ):
            assert reply.status_code == status
            assert words in reply.reason_phrase + reply.text
