"""Whether a template's firewall is really in force. Proxmox raises no error for a switch that is off."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from ipaddress import ip_address, ip_network
from typing import Any

from guestyard_vmpool.providers.interface import Finding, GuestLostError
from guestyard_vmpool.providers.proxmox.api import Api
from guestyard_vmpool.providers.proxmox.faults import CallError
from guestyard_vmpool.providers.proxmox.templates import Template, finding, is_on
from guestyard_vmpool.providers.proxmox.vm import Vm

PRIVATE = ("10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16", "169.254.0.0/16", "fc00::/7", "fe80::/10")

_NARROWING = ("macro", "proto", "dport", "sport", "source", "icmp-type")

Rule = Mapping[str, Any]


async def firewall_findings(api: Api, template: Template) -> list[Finding]:
    vmid = template.vmid
    if not template.nics:
        return [Finding(f"template {vmid} firewall", "It has no network device.")]
    try:
        # In turn, so that no call is still under way once one has failed.
        datacenter = await api.get("cluster/firewall/options")
        own = await api.get(f"{template.path}/firewall/options")
        rules = await _outbound_rules(api, template)
    except CallError as error:
        if error.status != 403:
            raise
        fix = "Grant Sys.Audit on / to both the token and its user."
        return [Finding("datacenter firewall", "The token may not read the datacenter firewall.", fix)]
    bare = [name for name, nic in template.nics.items() if not is_on(nic.get("firewall"))]
    policy = own.get("policy_out", "ACCEPT")
    reachable = [
        network
        for network in PRIVATE
        if not all(_blocks(rules, nic, network, policy) for nic in template.nics)
    ]
    return [
        finding(
            "datacenter firewall",
            int(datacenter.get("enable", 0)),
            good="The datacenter firewall is on.",
            bad="The datacenter firewall is off, so no VM's rules apply.",
            fix="Allow your own access to the nodes, then run "
            "`pvesh set /cluster/firewall/options --enable 1`.",
        ),
        finding(
            f"template {vmid} firewall",
            is_on(own.get("enable")),
            good="Its firewall option is on.",
            bad=f"The firewall option of VM {vmid} is off.",
            fix=f"Run `pvesh set /{template.path}/firewall/options --enable 1`.",
        ),
        finding(
            f"template {vmid} network device firewall",
            not bare,
            good="Each network device has firewall=1.",
            bad=f"The network device {', '.join(bare)} of VM {vmid} lacks firewall=1.",
            fix="Tick Firewall on that device, under the template's Hardware.",
        ),
        finding(
            f"template {vmid} firewall rules",
            not reachable,
            good="Its rules drop traffic to private addresses.",
            bad=f"No enabled rule of VM {vmid} drops all traffic to {', '.join(reachable)}.",
            fix="Add the security group `guestyard` to its firewall and enable that rule. "
            "Aliases and IP sets are not looked into.",
        ),
    ]


async def need_firewall(vm: Vm, config: Mapping[str, Any]) -> None:
    """For a guest that exists already: the datacenter's switch and groups may have changed since."""
    for each in await firewall_findings(vm.api, Template(vm.vmid, vm.node, config)):
        if each.fix:
            raise GuestLostError(f"its firewall is no longer in force. {each.detail}")


async def _outbound_rules(api: Api, template: Template) -> list[Rule]:
    """The enabled ones in order, with each security group's in its place."""
    rules: list[Rule] = []
    for rule in _enabled(await api.get(f"{template.path}/firewall/rules")):
        if rule["type"] == "group":
            members = _enabled(await _group(api, rule["action"]))
            rules += ({**member, "iface": rule.get("iface")} for member in members)
        else:
            rules.append(rule)
    return [rule for rule in rules if rule["type"] == "out"]


async def _group(api: Api, name: str) -> Sequence[Rule]:
    try:
        rules: Sequence[Rule] = await api.get(f"cluster/firewall/groups/{name}")
    except CallError as error:
        if "no such security group" in error.reason:
            return []
        raise
    return rules


def _enabled(rules: Sequence[Rule]) -> list[Rule]:
    return [rule for rule in rules if is_on(rule.get("enable")) and not rule.get("errors")]


def _blocks(rules: Sequence[Rule], nic: str, network: str, policy: str) -> bool:
    """The first rule for the whole network decides. A narrower one is the operator's own exception."""
    for rule in rules:
        is_general = rule.get("iface") in (None, nic) and not any(rule.get(key) for key in _NARROWING)
        if is_general and (not rule.get("dest") or any(_covers(d, network) for d in rule["dest"].split(","))):
            return rule["action"] in ("DROP", "REJECT")
    return policy in ("DROP", "REJECT")


def _covers(destination: str, network: str) -> bool:
    """A destination is an address, a network, or a range like `10.0.0.1-10.0.0.9`."""
    wanted = ip_network(network)
    start, dash, end = destination.strip().partition("-")
    with suppress(ValueError):
        span = (ip_address(start), ip_address(end)) if dash else ip_network(start, strict=False)
        return span[0].version == wanted.version and (
            int(span[0]) <= int(wanted[0]) and int(wanted[-1]) <= int(span[-1])
        )
    return False
