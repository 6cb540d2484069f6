"""Runs the scripts of ops/proxmox on a pretended node: with an /etc and a PATH of its own, and no network."""

import json
import shutil
import subprocess
import sys
from ipaddress import ip_address, ip_network
from pathlib import Path

from tests.ops.proxmox.node_api import parse_options
from tests.rig.basics import ROOT, need

OPS = ROOT / "ops"
RULES = "/cluster/firewall/groups/guestyard"
STOOD_IN = "pvesh pveum pvesm qm curl genisoimage ip ss iptables sysctl systemctl dpkg-query apt-get ssh"
REAL = "awk bash cat cp cut dirname find grep mkdir mktemp mv paste perl rm sed sha256sum sort tail touch tr"
_READS = ("pvesh get", "pvesm", "ip", "ss", "sysctl -n", "systemctl is-active", "dpkg-query")
_HERE = str(Path(__file__).parent)
_PROGRAM = (
    f"#!{sys.executable} -IS\nimport sys; sys.path.append({_HERE!r}); import node_commands as c; c.main()"
)
_SCRIPTS = {
    "socat": '#!/bin/sh\n[ "$2" = UNIX-CONNECT:/var/run/qemu-server/9000.serial0 ] && cat /etc/serial\n'
    ": >/etc/serial",
    # Bash reads this first. Time passes only by sleeping, at once, but not before the serial port is read.
    "clock": "unset SECONDS; SECONDS=0\n"
    "sleep() { while [ -s /etc/serial ]; do :; done; SECONDS=$((SECONDS + ${1%.*})); }",
}


def _api(version):
    return {
        "/version": {"version": version},
        "/cluster/status": [{"type": "node", "name": "pve1", "local": 1, "online": 1, "ip": "192.168.1.10"}],
        "/nodes/pve1/dns": {"dns1": "192.168.1.1", "dns2": "127.0.0.1", "dns3": "fd00::1"},
        "/nodes/pve1/network": [
            {"iface": "vmbr0", "type": "bridge", "address": "192.168.1.10"},
            {"iface": "eno2", "type": "eth", "address": "203.0.113.7"},
        ],
        "/nodes/pve1/storage": [
            {"storage": "local", "active": 1, "content": "iso,backup"},
            {"storage": "local-lvm", "active": 1, "content": "rootdir,images"},
            {"storage": "tank", "active": 1, "content": "images"},
        ],
        "/nodes/pve1/firewall/rules": [],
        "/cluster/resources": [{"type": "node", "node": "pve1", "vmid": None}],
        "/cluster/firewall/rules": [],
        "/cluster/firewall/groups": [],
        "/access/roles": [{"roleid": "Administrator", "privs": "Sys.Modify"}],
        "/access/users": [{"userid": "root@pam"}],
        "/access/acl": [],
        "/pools": [],
    }


def _host(address):
    return {
        "addresses": {"vmbr0": f"{address}/24"},
        "routes": ["default via 192.168.1.1 dev vmbr0", "192.168.1.0/24 dev vmbr0 proto kernel"],
        "uplink": "vmbr0",
        "forwarding": ["vmbr0"],
        "packages": ["libpve-network-perl"],
        "vnets": {},
        "sockets": [],
        "iptables": ["-P FORWARD ACCEPT"],
    }


def _decision(rules, direction, default, **packet):
    def matches(rule, name, value):
        if name not in rule:
            return True
        if name in ("source", "dest"):
            return any(ip_address(value) in ip_network(each) for each in rule[name].split(","))
        return rule[name] == value

    for rule in rules:
        if rule["enable"] and rule["type"] == direction and all(matches(rule, *p) for p in packet.items()):
            return rule["action"] == "ACCEPT"
    return default == "ACCEPT"


class PretendedNode:
    """The default version is one whose pvesh cannot show the datacenter firewall's options."""

    def __init__(self, folder, version="9.2.11"):
        self.folder, self.isos, self.etc, self.programs = (
            folder / name for name in ("", "iso", "etc", "bin")
        )
        folders = (
            "iso bin tmp etc/network etc/sysctl.d etc/pve/sdn etc/pve/firewall etc/pve/nodes/pve1/qemu-server"
        )
        for name in folders.split():
            (folder / name).mkdir(parents=True)
        (self.etc / "network/interfaces").write_text("auto vmbr0\n\nsource /etc/network/interfaces.d/*\n")
        for name, text in (dict.fromkeys(STOOD_IN.split(), _PROGRAM) | _SCRIPTS).items():
            (self.programs / name).write_text(text)
            (self.programs / name).chmod(0o755)
        for name in REAL.split():
            (self.programs / name).symlink_to(Path(need(name)).resolve())
        self.environment = {"NODE": "pve1", "BASH_ENV": self.programs / "clock"}
        self.walls = ["--unshare-net"]
        self.state = {
            "api": _api(version),
            "hosts": {"pve1": _host("192.168.1.10")},
            "sdn": {"zones": {}, "vnets": {}, "subnets": {}},
            "running_sdn": {"zones": {}, "vnets": {}, "subnets": {}},
            "broken": [],
            "cut_at": "",
            # The guest's agent is away at first, then the guest is not ready, then it is.
            "guest_answers": [None, {"exitcode": 1}, {"exitcode": 0}],
            "written_each_minute": 0,
            "status_after_start": "running",
        }

    def copy(self, folder):
        twin = PretendedNode(folder)
        twin.state = json.loads(json.dumps(self.state))
        shutil.copytree(self.etc, twin.etc, dirs_exist_ok=True)
        return twin

    @property
    def api(self):
        return self.state["api"]

    @property
    def host(self):
        return self.state["hosts"]["pve1"]

    @property
    def changes(self):
        """The calls of the last run that were not reads."""
        return [call for call in self.state["calls"] if not " ".join(call).startswith(_READS)]

    def run(self, script, *arguments, typed="", code=0):
        file = self.folder / "state.json"
        file.write_text(json.dumps(self.state | {"calls": [], "etc": str(self.etc), "isos": str(self.isos)}))
        apart = [need("bwrap"), "--dev-bind", "/", "/", "--bind", self.etc, "/etc", *self.walls]
        done = subprocess.run(
            [*apart, OPS / "proxmox" / script, *map(str, arguments)],
            env={"PATH": self.programs, "NODE_STATE": file, "TMPDIR": self.folder / "tmp"} | self.environment,
            input=typed,
            capture_output=True,
            text=True,
        )
        self.state = json.loads(file.read_text())
        assert done.returncode == code, done.stderr
        return done

    def prepare(self, *arguments, code=0):
        return self.run("prepare.sh", "--yes", *arguments, code=code)

    def refusal(self, *arguments):
        """What prepare.sh says, having changed nothing."""
        message = self.prepare(*arguments, code=1).stderr
        assert self.changes == []
        return message

    def add_node(self):
        """Makes it a cluster, with pve2."""
        self.api["/cluster/status"].insert(0, {"type": "cluster", "name": "lab"})
        self.api["/cluster/status"].append(
            {"type": "node", "name": "pve2", "online": 1, "ip": "198.51.100.2"}
        )
        self.api["/nodes/pve2/dns"] = {"dns1": "192.168.1.1"}
        self.api["/nodes/pve2/network"], self.api["/nodes/pve2/firewall/rules"] = [], []
        self.state["hosts"]["pve2"] = _host("198.51.100.2")

    def log_in_to(self, name):
        self.environment["NODE"] = name
        for row in self.api["/cluster/status"]:
            row["local"] = int(row["name"] == name)

    def add_vnet(self, name, subnet, applied=True):
        """One of the operator's, with DHCP."""
        gateway = str(ip_network(subnet)[1])
        for sdn in [self.state["sdn"], *[self.state["running_sdn"]] * applied]:
            sdn["zones"]["lab"] = {"type": "simple", "dhcp": "dnsmasq"}
            sdn["vnets"][name] = {"zone": "lab"}
            sdn["subnets"][f"lab-{subnet.replace('/', '-')}"] = {"vnet": name, "gateway": gateway}
        if applied:
            self.host["vnets"][name] = f"{gateway}/{subnet.split('/')[1]}"
            self.host["packages"].append("dnsmasq")

    def add_vm(self, vmid, net0, firewall=""):
        """One of the operator's."""
        (self.etc / f"pve/nodes/pve1/qemu-server/{vmid}.conf").write_text(f"net0: {net0}\n")
        if firewall:
            (self.etc / f"pve/firewall/{vmid}.fw").write_text(firewall)

    def firewall_options(self, owner="cluster"):
        file = self.etc / f"pve/firewall/{owner}.fw"
        return parse_options(file.read_text() if file.exists() else "")

    def admits(self, iface, proto, dport):
        """Whether the node takes such a packet from outside its management addresses."""
        options, rules = self.firewall_options(), self.api["/nodes/pve1/firewall/rules"]
        policy = options.get("policy_in", "DROP")
        return not options.get("enable") or _decision(
            rules, "in", policy, iface=iface, proto=proto, dport=dport
        )

    def guest_reaches(self, dest, dport=443, proto="tcp"):
        return _decision(self.api[RULES], "out", "ACCEPT", dest=dest, proto=proto, dport=dport)

    def guest_admits(self, source, dport):
        return _decision(self.api[RULES], "in", "DROP", source=source, proto="tcp", dport=dport)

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

    def settings(self):
        """All that the scripts may change, but for installed packages."""
        files = {str(path.relative_to(self.etc)) for path in self.etc.rglob("*") if path.is_file()}
        files -= {"pve/firewall/cluster.fw", "pve/sdn/.running-config"}
        vnets = {name: host["vnets"] for name, host in self.state["hosts"].items()}
        parts = [self.api, self.state["sdn"], self.state["running_sdn"], vnets, self.firewall_options()]
        return json.loads(json.dumps([*parts, sorted(files)]))
