"""Stands in for each command of a Proxmox node that the set-up scripts run. The state is one JSON file.

It refuses what Proxmox refuses: a thing made twice, a privilege of the other version, an unknown option.
"""

import hashlib
import json
import os
import sys

PRIVILEGES = {"Datastore.AllocateSpace", "SDN.Use", "Sys.Audit", "VM.Allocate", "VM.Audit", "VM.Clone"}
PRIVILEGES |= {"VM.Console", "VM.PowerMgmt"}
AGENT_PRIVILEGE = {8: "VM.Monitor", 9: "VM.GuestAgent.Unrestricted"}
RULE_OPTIONS = "enable type action source dest proto dport"
VM_OPTIONS = (
    "name description pool cpu cores memory agent vga tablet net0 ostype serial0 scsihw boot machine bios "
    "scsi0 scsi1 sata0 sata1 sata2 sata3 efidisk0 tpmstate0"
)
IMAGE = b"a cloud image"


def insist(condition, message):
    if not condition:
        sys.exit(message)


def options(words, known):
    found = {name.removeprefix("--"): value for name, value in zip(words[::2], words[1::2], strict=True)}
    insist(set(found) <= set(known.split()), f"400 unknown option among {sorted(found)}")
    return {name: int(value) if value.isdigit() else value for name, value in found.items()}


class Node:
    """`api` holds what pvesh answers for each path."""

    def __init__(self, state):
        self.state, self.api = state, state["api"]

    def add(self, path, key, row):
        insist(all(old[key] != row[key] for old in self.api[path]), f"{row[key]} already exists")
        self.api[path].append(row)

    def find(self, path, key, value):
        found = [row for row in self.api[path] if row[key] == value]
        insist(found, f"{value} does not exist")
        return found[0]

    def pvesh(self, verb, path, *words):
        if verb == "delete":
            rules, position = path.rsplit("/", 1)
            del self.api[rules][int(position)]
            return
        insist(path in self.api and path not in self.state["broken"], f"No '{verb}' handler for '{path}'")
        if verb == "get":
            insist(words == ("--output-format", "json"), "a table is not JSON")
            is_rules = "/groups/" in path
            rows = self.api[path]
            print(json.dumps([row | {"pos": n} for n, row in enumerate(rows)] if is_rules else rows))
        elif verb == "set":
            self.api[path] |= options(words, "enable dhcp ndp")
        elif path == "/cluster/firewall/groups":
            group = options(words, "group comment")
            self.add(path, "group", group)
            self.api[f"{path}/{group['group']}"] = []
        else:
            self.api[path].insert(0, options(words, RULE_OPTIONS))

    def pveum(self, *words):
        match words:
            case "role", "add" | "modify" as verb, name, "--privs", privileges:
                known = PRIVILEGES | {AGENT_PRIVILEGE[int(self.api["/version"]["version"][0])]}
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
        self.api[f"{path}/firewall/options"], self.api[f"{path}/firewall/rules"] = {}, []

    def volume(self, name):
        insist(name.startswith("local:iso/"), "unable to parse volume ID")
        return f"{self.state['isos']}/{name.removeprefix('local:iso/')}"

    def ip(self, *_):
        print("192.168.1.0/24 scope link src 192.168.1.10")

    def pvesm(self, _, name):
        print(self.volume(name))

    def curl(self, *words):
        listing = f"{hashlib.sha256(IMAGE).hexdigest()} *ubuntu-24.04-server-cloudimg-amd64.img\n"
        image = IMAGE[:5] if "download" in self.state["broken"] else IMAGE
        with open(words[words.index("--output") + 1], "wb") as file:
            file.write(listing.encode() if words[-1].endswith("SHA256SUMS") else image)

    def genisoimage(self, *words):
        self.state["cd"] = {"label": words[words.index("-volid") + 1]}
        for entry in os.scandir(words[-1]):
            with open(entry) as file:
                self.state["cd"][entry.name] = file.read()
        with open(words[words.index("-output") + 1], "w"):
            pass


if __name__ == "__main__":
    with open(os.environ["NODE_STATE"]) as source:
        node = Node(json.load(source))
    command = [os.path.basename(sys.argv[0]), *sys.argv[1:]]
    node.state["calls"].append(command)
    try:
        getattr(node, command[0])(*command[1:])
    finally:
        with open(os.environ["NODE_STATE"], "w") as target:
            json.dump(node.state, target)
