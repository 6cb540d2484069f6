"""Runs the scripts of ops/proxmox on a pretended node, whose PATH has no program that reaches a network."""

import json
import subprocess
import sys
from pathlib import Path

from tests.rig.basics import ROOT, need

OPS = ROOT / "ops"
STOOD_IN = ("pvesh", "pveum", "pvesm", "qm", "curl", "genisoimage", "ip")
REAL = "awk cp cut dirname grep mkdir mktemp mv paste perl rm sed sha256sum sort tr"


def _api(version):
    return {
        "/version": {"version": f"{version}.1.4"},
        "/cluster/status": [
            {"type": "cluster", "name": "lab"},
            {"type": "node", "name": "pve2", "local": 0, "ip": "198.51.100.2"},
            {"type": "node", "name": "pve1", "local": 1, "ip": "192.168.1.10"},
        ],
        "/nodes": [{"node": "pve1", "status": "online"}, {"node": "pve2", "status": "offline"}],
        "/nodes/pve1/dns": {"dns1": "192.168.1.1", "dns2": "127.0.0.1", "dns3": "fd00::1"},
        "/nodes/pve1/network": [{"iface": "vmbr0", "address": "203.0.113.7"}, {"iface": "eno1"}],
        "/nodes/pve1/storage": [
            {"storage": "local", "active": 1, "content": "iso,backup"},
            {"storage": "local-lvm", "active": 1, "content": "rootdir,images"},
            {"storage": "tank", "active": 1, "content": "images"},
        ],
        "/cluster/sdn/vnets": [{"vnet": "guests", "zone": "nat"}],
        "/cluster/resources": [{"type": "node", "node": "pve1", "vmid": None}],
        "/cluster/firewall/options": {},
        "/cluster/firewall/groups": [],
        "/access/roles": [{"roleid": "Administrator", "privs": "Sys.Modify"}],
        "/access/users": [{"userid": "root@pam"}],
        "/access/acl": [],
        "/pools": [],
    }


class PretendedNode:
    def __init__(self, folder, version):
        self.folder, self.isos, programs = folder, folder / "iso", folder / "bin"
        for made in (self.isos, programs, folder / "tmp"):
            made.mkdir()
        source = Path(__file__).with_name("node_commands.py").read_text()
        for name in STOOD_IN:
            (programs / name).write_text(f"#!{sys.executable} -IS\n{source}")
            (programs / name).chmod(0o755)
        for name in REAL.split():
            (programs / name).symlink_to(need(name))
        (programs / "sleep").symlink_to(need("true"))
        # The guest's agent is away at first, then the guest is not ready, then it is.
        answers = [None, {"exitcode": 1}, {"exitcode": 0}]
        self.state = {"api": _api(version), "isos": str(self.isos), "broken": [], "guest_answers": answers}

    @property
    def api(self):
        return self.state["api"]

    @property
    def changes(self):
        """The calls of the last run that were not reads."""
        return [call for call in self.state["calls"] if call[:2] not in (["pvesh", "get"], ["pvesm", "path"])]

    def run(self, script, *arguments, typed="", code=0):
        file = self.folder / "state.json"
        file.write_text(json.dumps(self.state | {"calls": []}))
        done = subprocess.run(
            [OPS / "proxmox" / script, *map(str, arguments)],
            env={"PATH": self.folder / "bin", "NODE_STATE": file, "TMPDIR": self.folder / "tmp"},
            input=typed,
            capture_output=True,
            text=True,
        )
        self.state = json.loads(file.read_text())
        assert done.returncode == code, done.stderr
        return done

    def grants(self):
        """What both the user and the token hold."""
        held = [
            {
                (row["path"], row["roleid"], row["propagate"])
                for row in self.api["/access/acl"]
                if row["ugid"] == who
            }
            for who in ("guestyard@pve", "guestyard@pve!worker")
        ]
        assert held[0] == held[1]
        return held[0]
