"""Stands in for `pvesh`. `api` holds what it answers for each path. Firewall options are in files under /etc.

As on a node, a change to the SDN is pending until `pvesh set /cluster/sdn`, which applies everybody's.
"""

import os
import sys

RULE_OPTIONS = "enable type action source dest proto dport iface comment"
SDN_OPTIONS = {
    "zones": "zone type nodes ipam dhcp",
    "vnets": "vnet zone isolate-ports",
    "subnets": "subnet type gateway snat dhcp-range",
}


def insist(condition, message):
    if not condition:
        sys.exit(message)


def options(words, known):
    found = {name.removeprefix("--"): value for name, value in zip(words[::2], words[1::2], strict=True)}
    insist(set(found) <= set(known.split()), f"400 unknown option among {sorted(found)}")
    return {name: int(value) if value.isdigit() else value for name, value in found.items()}


def parse_options(text):
    lines = text.partition("[OPTIONS]")[2].partition("[")[0].splitlines()
    pairs = [line.split(": ") for line in lines if line]
    return {name: int(value) if value.isdigit() else value for name, value in pairs}


class Api:
    def __init__(self, state):
        self.state, self.api, self.etc = state, state["api"], state["etc"]
        self.version = tuple(map(int, self.api["/version"]["version"].split(".")))

    def add(self, path, key, row):
        insist(all(old.get(key) != row[key] for old in self.api[path]), f"{row[key]} already exists")
        self.api[path].append(row)

    def find(self, path, key, value):
        found = [row for row in self.api[path] if row.get(key) == value]
        insist(found, f"{value} does not exist")
        return found[0]

    def read(self, name):
        if not os.path.exists(f"{self.etc}/{name}"):
            return ""
        with open(f"{self.etc}/{name}") as file:
            return file.read()

    def write(self, name, text):
        with open(f"{self.etc}/{name}", "w") as file:
            file.write(text)

    def pvesh(self, verb, path, *words):
        insist(path not in self.state["broken"], f"No '{verb}' handler for '{path}'")
        if verb == "get":
            insist(words[-2:] == ("--output-format", "json"), "a table is not JSON")
            words = words[:-2]
        if path.endswith("/firewall/options"):
            return self.firewall_options(verb, path, words)
        if path.startswith("/cluster/sdn"):
            return self.sdn(verb, path, words)
        if "/firewall/" in path:
            return self.firewall_rules(verb, path, words)
        insist(verb == "get" and path in self.api, f"No '{verb}' handler for '{path}'")
        if options(words, "type" if path.endswith("/network") else ""):
            return [row for row in self.api[path] if row["type"] == "bridge"]
        if path.endswith("/status/current"):
            self.api[path]["diskwrite"] += self.state["written_each_minute"]
        return self.api[path]

    def firewall_options(self, verb, path, words):
        owner = path.split("/")[-3]
        name = f"pve/firewall/{owner}.fw"
        held = parse_options(self.read(name))
        if verb == "get":
            is_faulty = owner == "cluster" and (9, 2, 7) <= self.version <= (9, 2, 18)
            insist(not is_faulty, "unknown schema type (not an object?)")
            return held
        changes = options(words, "enable policy_in delete" if owner == "cluster" else "enable dhcp ndp")
        deleted = changes.pop("delete", "").split(",")
        lines = [f"{key}: {value}\n" for key, value in (held | changes).items() if key not in deleted]
        _, heading, rules = self.read(name).partition("[RULES]")
        return self.write(name, f"[OPTIONS]\n\n{''.join(lines)}\n{heading}{rules}")

    def firewall_rules(self, verb, path, words):
        parent, _, last = path.rpartition("/")
        if verb == "get":
            insist(path in self.api, "no such security group")
            return [row | {"pos": position} for position, row in enumerate(self.api[path])]
        if verb == "delete" and last.isdigit():
            del self.api[parent][int(last)]
        elif verb == "delete":
            insist(self.api.pop(path) == [], f"Security group '{last}' is not empty")
            self.api[parent].remove(self.find(parent, "group", last))
        elif last == "groups":
            group = options(words, "group comment")
            self.add(path, "group", group)
            self.api[f"{path}/{group['group']}"] = []
        else:
            rule = options(words, RULE_OPTIONS)
            insist("iface" not in rule or "/groups/" not in path, "parameter -i not allowed")
            self.api[path].insert(0, rule)
            if "/qemu/" in path:
                name = f"pve/firewall/{path.split('/')[4]}.fw"
                self.write(name, f"{self.read(name)}[RULES]\n\nGROUP {rule['action']}\n")
        return None

    def sdn(self, verb, path, words):
        wanted, parts = self.state["sdn"], path.split("/")[3:]
        insist("libpve-network-perl" in self.state["hosts"]["pve1"]["packages"], "no handler")
        if verb == "set":
            return self.apply()
        vnet = parts[1] if "subnets" in parts else None
        kind = "subnets" if vnet else parts[0]
        insist(not vnet or vnet in wanted["vnets"], f"sdn vnet '{vnet}' does not exist")
        if verb == "get":
            insist(options(words, "pending"), "the scripts must see what is pending")
            return self.sdn_listing(kind, vnet)
        if verb == "delete":
            users = [*wanted["vnets"].values()] if kind == "zones" else [*wanted["subnets"].values()]
            insist(all(row.get(kind[:-1]) != parts[-1] for row in users), f"{parts[-1]} is in use")
            del wanted[kind][parts[-1]]
            return None
        row = options(words, SDN_OPTIONS[kind])
        insist("isolate-ports" not in row or self.version >= (8, 3), "400 unknown option isolate-ports")
        name = row.pop(kind[:-1])
        if vnet:
            name, row["vnet"] = f"{wanted['vnets'][vnet]['zone']}-{name.replace('/', '-')}", vnet
        insist(kind != "vnets" or row["zone"] in wanted["zones"], "no such zone")
        insist(name not in wanted[kind], f"sdn object ID '{name}' already defined")
        wanted[kind][name] = row
        return None

    def sdn_listing(self, kind, vnet):
        wanted, running, rows = self.state["sdn"][kind], self.state["running_sdn"][kind], []
        for name, values in (running | wanted).items():
            row = {kind[:-1]: name} | running.get(name, {})
            if name not in running:
                row |= {key: values[key] for key in ("type", "vnet") if key in values}
                row |= {"state": "new", "pending": values}
            elif wanted.get(name) != running[name]:
                row |= {"state": "changed" if name in wanted else "deleted", "pending": {}}
            if vnet:
                row["cidr"] = "/".join(name.split("-")[1:])
            if not vnet or row["vnet"] == vnet:
                rows.append(row)
        return rows

    def apply(self):
        """A node whose reload fails is only warned of."""
        sdn = self.state["running_sdn"] = {kind: dict(rows) for kind, rows in self.state["sdn"].items()}
        self.write("pve/sdn/.running-config", "{}")
        needs_dnsmasq = any(zone.get("dhcp") for zone in sdn["zones"].values())
        for name, host in self.state["hosts"].items():
            if "reload" in self.state["broken"] or (needs_dnsmasq and "dnsmasq" not in host["packages"]):
                print(f"{name}: could not reload the network", file=sys.stderr)
                continue
            host["vnets"] = {}
            for subnet_id, subnet in sdn["subnets"].items():
                zone, _, length = subnet_id.split("-")
                if sdn["zones"][zone].get("nodes", name) == name:
                    host["vnets"][subnet["vnet"]] = f"{subnet['gateway']}/{length}"
