"""Stands in for each command of a Proxmox node that the set-up scripts run. The state is one JSON file.

It refuses what Proxmox refuses: a thing made twice, a privilege of the other version, an unknown option.
"""

import fcntl
import json
import os
import sys

from node_api import Api, insist, options

PRIVILEGES = {"Datastore.AllocateSpace", "SDN.Use", "Sys.Audit", "VM.Allocate", "VM.Audit", "VM.Clone"}
PRIVILEGES |= {"VM.Console", "VM.PowerMgmt"}
AGENT_PRIVILEGE = {8: "VM.Monitor", 9: "VM.GuestAgent.Unrestricted"}
VM_OPTIONS = (
    "name description pool cpu cores memory agent vga tablet net0 ostype serial0 scsihw boot machine bios "
    "scsi0 scsi1 sata0 sata1 sata2 sata3 efidisk0 tpmstate0 localtime"
)
IMAGE = "a cloud image"
IMAGE_SHA256 = "36d181d0d6a0aeab4c3e7103ade3c2d1c7bb2b625448b67dcd614173f7c4ebc9"
GIT = "https://github.com/git-for-windows/git/releases/download/v2.51.0.windows.1/Git-2.51.0-64-bit.exe"


class Node(Api):
    """Each public method is a command. What it returns is printed, as JSON unless it is text."""

    @property
    def host(self):
        return self.state["hosts"][os.environ["NODE"]]

    def pveum(self, *words):
        match words:
            case "role", "add" | "modify" as verb, name, "--privs", privileges:
                known = PRIVILEGES | {AGENT_PRIVILEGE[self.version[0]]}
                insist(set(privileges.split(",")) <= known, "invalid privilege")
                if verb == "add":
                    self.add("/access/roles", "roleid", {"roleid": name})
                self.find("/access/roles", "roleid", name)["privs"] = ",".join(privileges.split(",")[::-1])
            case "pool", "add", name, "--comment", _:
                self.add("/pools", "poolid", {"poolid": name})
            case "user", "add", name, "--comment", _:
                self.add("/access/users", "userid", {"userid": name})
                self.api[f"/access/users/{name}/token"] = []
            case "user", "token", "add", user, name, "--privsep", "1", "--output-format", "json":
                self.add(f"/access/users/{user}/token", "tokenid", {"tokenid": name})
                print(json.dumps({"full-tokenid": f"{user}!{name}", "value": "the-secret"}))
            case "acl", "modify", path, "--roles", role, "--propagate", propagate, kind, holder:
                self.find("/access/roles", "roleid", role)
                user, _, token = holder.partition("!")
                insist(kind == ("--tokens" if token else "--users"), "invalid format")
                self.find("/access/users", "userid", user)
                insist(not token or self.find(f"/access/users/{user}/token", "tokenid", token), "no token")
                row = {"path": path, "roleid": role, "propagate": int(propagate), "ugid": holder}
                self.api["/access/acl"].append(row)
            case "user", "delete", name:
                self.api["/access/users"].remove(self.find("/access/users", "userid", name))
                del self.api[f"/access/users/{name}/token"]
                self.api["/access/acl"] = [row for row in self.api["/access/acl"] if name not in row["ugid"]]
            case "role", "delete", name:
                self.api["/access/roles"].remove(self.find("/access/roles", "roleid", name))
            case "pool", "delete", name:
                insist(
                    all(vm.get("pool") != name for vm in self.api["/cluster/resources"] if vm.get("vmid")),
                    "not empty",
                )
                self.api["/pools"].remove(self.find("/pools", "poolid", name))
            case _:
                sys.exit(f"unknown command: {words}")

    def qm(self, *words):
        verb, vmid, *rest = words[1:] if words[0] in ("guest", "disk") else words
        path = f"/nodes/pve1/qemu/{vmid}"
        if verb == "create":
            return self.create(int(vmid), path, options(rest, VM_OPTIONS))
        vm, config = self.find("/cluster/resources", "vmid", int(vmid)), self.api[f"{path}/config"]
        wanted = "running" if verb in ("exec", "sendkey", "shutdown") else "stopped"
        insist(verb == "stop" or vm["status"] == wanted, f"VM {vmid} is not {wanted}")
        if verb in ("start", "stop", "shutdown"):
            vm["status"] = "running" if verb == "start" else "stopped"
        elif verb == "destroy":
            self.api["/cluster/resources"].remove(vm)
            os.remove(f"{self.etc}/pve/nodes/pve1/qemu-server/{vmid}.conf")
            os.remove(f"{self.etc}/pve/firewall/{vmid}.fw")
        elif verb == "set":
            for name in options(rest, "delete")["delete"].split(","):
                del config[name]
        elif verb == "template":
            config["template"] = 1
        elif verb == "exec":
            self.answer()
        else:
            insist(verb in ("resize", "sendkey"), f"unknown command: {words}")
        return None

    def answer(self):
        answers = self.state["guest_answers"]
        answer = answers.pop(0) if len(answers) > 1 else answers[0]
        insist(answer, "QEMU guest agent is not running")
        print(json.dumps(answer))

    def create(self, vmid, path, config):
        pool = self.find("/pools", "poolid", config.pop("pool"))["poolid"]
        for value in map(str, config.values()):
            if "import-from=" in value:
                insist(os.path.exists(value.split("import-from=")[1].split(",")[0]), "no such image")
            if "media=cdrom" in value:
                insist(os.path.exists(self.volume(value.split(",")[0])), "no such volume")
        vm = {"vmid": vmid, "type": "qemu", "node": "pve1", "pool": pool, "status": "stopped"}
        self.add("/cluster/resources", "vmid", vm)
        self.api[f"{path}/config"] = config | {"description": config["description"] + "\n"}
        self.api[f"{path}/firewall/rules"] = []
        self.api[f"{path}/status/current"] = {"status": self.state["status_after_start"], "diskwrite": 0}
        self.write(f"pve/nodes/pve1/qemu-server/{vmid}.conf", f"net0: {config['net0']}\n")

    def volume(self, name):
        insist(name.startswith("local:iso/"), "unable to parse volume ID")
        return f"{self.state['isos']}/{name.removeprefix('local:iso/')}"

    def pvesm(self, _, name):
        print(self.volume(name))

    def curl(self, *words):
        name = words[-1].rpartition("/")[2]
        insist(name not in self.state["broken"], "curl: (22) The requested URL returned error: 403")
        bodies = {
            "SHA256SUMS": f"{IMAGE_SHA256} *ubuntu-24.04-server-cloudimg-amd64.img\n",
            "ubuntu-24.04-server-cloudimg-amd64.img": IMAGE[:5] if "image" in self.state["broken"] else IMAGE,
            "latest": json.dumps([GIT.replace("64-bit", "arm64"), GIT], indent=1),
            GIT.rpartition("/")[2]: "the latest git",
        }
        with open(words[words.index("--output") + 1], "w") as file:
            file.write(bodies[name])

    def genisoimage(self, *words):
        self.state["cd"] = {"label": words[words.index("-volid") + 1]}
        for entry in os.scandir(words[-1]):
            with open(entry) as file:
                self.state["cd"][entry.name] = file.read()
        with open(words[words.index("-output") + 1], "w"):
            pass

    def ip(self, *words):
        addresses = self.host["addresses"] | self.host["vnets"]
        match words:
            case "-4", "route", "get", target:
                return f"{target} via 192.168.1.1 dev {self.host['uplink']} src 192.168.1.10 uid 0"
            case "-4", "route", "show", "table", "all":
                own = [
                    f"local {cidr.split('/')[0]} dev {name} table local" for name, cidr in addresses.items()
                ]
                return "\n".join([*self.host["routes"], *own])
            case "-4", "-oneline", "address", "show", "dev", name:
                insist(name in addresses, f'Device "{name}" does not exist.')
                return f"4: {name}    inet {addresses[name]} scope global {name}"
        sys.exit(f"unknown command: {words}")

    def ss(self, _):
        sockets = ["127.0.0.1:323", *self.host["sockets"]]
        for name, address in self.host["vnets"].items():
            sockets += [f"{address.split('/')[0]}:53", f"0.0.0.0%{name}:67"]
        return "\n".join(f"UNCONN 0      0      {socket}      0.0.0.0:*" for socket in sockets)

    def iptables(self, *words):
        return "\n".join(rule for rule in self.host["iptables"] if rule.split()[1] == words[-1])

    def sysctl(self, option, name):
        if option == "-n":
            return str(int(name.split("/")[3] in self.host["forwarding"]))
        setting, value = self.read(name.removeprefix("/etc/")).split(" = ")
        self.host["forwarding"] += [setting.split("/")[3]] * int(value)
        return None

    def systemctl(self, *words):
        if words == ("mask", "dnsmasq.service"):
            self.host["masked"] = True
        elif (
            words[:2] != ("is-active", "--quiet")
            or words[2].removeprefix("dnsmasq@") not in self.host["vnets"]
        ):
            sys.exit(3)

    def dpkg_query(self, *words):
        insist(words[-1] in self.host["packages"], "no packages found")
        return "installed"

    def apt_get(self, verb, *words):
        insist(verb == "install", "E: Failed to fetch the enterprise repository: 401 Unauthorized")
        self.host["packages"].append(words[-1])
        if not self.host.get("masked"):
            self.host["sockets"].append("0.0.0.0:53")

    def ssh(self, *words):
        name = self.find("/cluster/status", "ip", words[-2].removeprefix("root@"))["name"]
        insist("ssh" not in self.state["broken"], "Permission denied (publickey).")
        os.environ["NODE"] = name


def main():
    command = [os.path.basename(sys.argv[0]), *sys.argv[1:]]
    with open(os.environ["NODE_STATE"], "r+") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        node = Node(json.load(file))
        node.state["calls"].append(command)
        try:
            insist(not (node.state["cut_at"] and node.state["cut_at"] in " ".join(command)), "cut off")
            answer = getattr(node, command[0].replace("-", "_"))(*command[1:])
        finally:
            file.seek(0)
            file.truncate()
            file.write(json.dumps(node.state))
    if answer is not None:
        print(answer if isinstance(answer, str) else json.dumps(answer))
    if command[0] == "ssh":
        script = command[-1].replace("/etc/network/interfaces.new", "/etc/network/other-node.new")
        os.execvp("bash", ["bash", "-c", script])
