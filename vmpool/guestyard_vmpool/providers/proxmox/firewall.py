"""Whether a template's firewall is really in force. Proxmox raises no error for a switch that is off."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from ipaddress import ip_address, ip_network
from typing import Any

from guestyard.settings.proxmox import ProxmoxImage
from guestyard_vmpool.providers.interface import Finding, GuestLostError
from guestyard_vmpool.providers.proxmox.api import Api
from guestyard_vmpool.providers.proxmox.direct_path import NO_SUBNETS
from guestyard_vmpool.providers.proxmox.faults import CallError
from guestyard_vmpool.providers.proxmox.templates import Template, finding, is_on, no_network_finding
from guestyard_vmpool.providers.proxmox.vm import Vm
from guestyard_vmpool.runner.tls_links import PORT

PRIVATE = ("10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16", "169.254.0.0/16", "fc00::/7", "fe80::/10")

_NARROWING = ("macro", "proto", "dport", "sport", "source", "icmp-type")
# The kinds of frame that cannot carry a VLAN tag.
_UNTAGGED = {"ARP", "IPv4", "IPv6"}

Rule = Mapping[str, Any]


async def firewall_findings(api: Api, template: Template, *, is_guest: bool = False) -> list[Finding]:
    """A guest may be older than the check for tagged frames, and is not lost for that."""
    vmid, nics = template.vmid, template.connected_nics
    if not nics:
        return [Finding(f"template {vmid} firewall", "It has no connected network device.")]
    try:
        # In turn, so that no call is still under way once one has failed.
        datacenter = await api.get("cluster/firewall/options")
        own = await api.get(f"{template.path}/firewall/options")
        rules = await _rules(api, template, "out")
    except CallError as error:
        if error.status != 403:
            raise
        fix = "Grant Sys.Audit on / to both the token and its user."
        return [Finding("datacenter firewall", "The token may not read the datacenter firewall.", fix)]
    bare = [name for name, nic in nics.items() if not is_on(nic.get("firewall"))]
    policy = own.get("policy_out", "ACCEPT")
    reachable = [
        network for network in PRIVATE if not all(_blocks(rules, nic, network, policy) for nic in nics)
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
        *([] if is_guest else _tagged_frames_findings(template, datacenter, own, rules)),
    ]


def _tagged_frames_findings(
    template: Template, datacenter: Mapping[str, Any], own: Mapping[str, Any], rules: Sequence[Rule]
) -> list[Finding]:
    """Root in a guest can put VLAN tags on a frame, and no rule for an address then matches it.

    A VNet or a device's own tag does not help: Linux strips tags for VLAN 0, and routes what is inside.
    Proxmox's iptables firewall drops such frames only by `layer2_protocols`, and its nftables firewall only
    by a rule or policy that names no address. The token may not ask which of the two a node runs.
    """
    vmid = template.vmid
    protocols = set(str(own.get("layer2_protocols")).split(","))
    for_any_frame = [rule for rule in rules if not rule.get("dest")]
    policy = own.get("policy_out", "ACCEPT")
    is_rest_dropped = all(_blocks(for_any_frame, nic, "0.0.0.0/0", policy) for nic in template.connected_nics)
    return [
        finding(
            "datacenter ebtables",
            is_on(datacenter.get("ebtables", 1)),
            good="The datacenter firewall filters frames too.",
            bad="The datacenter firewall has ebtables off, so frames with a VLAN tag would pass every rule.",
            fix="Run `pvesh set /cluster/firewall/options --ebtables 1`.",
        ),
        finding(
            f"template {vmid} tagged frames",
            protocols <= _UNTAGGED and is_rest_dropped,
            good="Its guests cannot send frames with a VLAN tag.",
            bad=f"In guests of VM {vmid}, frames with a VLAN tag would pass the firewall rules.",
            fix=f"Run its template script again with `--vmid {vmid}`, which rebuilds nothing. For a template "
            f"of your own, edit /etc/pve/firewall/{vmid}.fw: set `layer2_protocols: ARP,IPv4` and "
            "`policy_out: DROP` under [OPTIONS], and make `OUT ACCEPT -dest 0.0.0.0/0` the last rule.",
        ),
    ]


async def link_finding(api: Api, template: Template, *, may_read_rules: bool) -> Finding:
    """Whether workers may dial its guests, as far as the settings and the rules say."""
    name = f"template {template.vmid} link"
    if not template.connected_nics:
        return Finding(name, "Its guests have no network, so they are reached through the guest agent.")
    if not api.settings.guest_subnets:
        return Finding(name, f"Its guests are reached through the guest agent, which is slow. {NO_SUBNETS}")
    if not may_read_rules:
        return Finding(name, f"Workers will connect to port {PORT}. `doctor --live` tries that.")
    own = await api.get(f"{template.path}/firewall/options")
    return finding(
        name,
        own.get("policy_in") == "ACCEPT" or any(map(_lets_the_link_in, await _rules(api, template, "in"))),
        good=f"Its rules let workers connect to port {PORT}. `doctor --live` tries the route.",
        bad=f"No rule of VM {template.vmid} lets a worker in at port {PORT}, so its guests are reached "
        "through the guest agent, which is slow.",
        fix="Run prepare.sh again with the workers' addresses, and it adds that rule.",
    )


def _lets_the_link_in(rule: Rule) -> bool:
    spans = (part.partition(":") for part in str(rule.get("dport", PORT)).split(","))
    has_port = any(
        (first + last).isdigit() and int(first or 0) <= PORT <= int(last or first) for first, _, last in spans
    )
    return (
        rule["action"] == "ACCEPT"
        and rule.get("proto", "tcp") == "tcp"
        and not rule.get("macro")
        and has_port
    )


async def need_network_rule(vm: Vm, config: Mapping[str, Any], image: ProxmoxImage) -> None:
    """For a guest that exists already: its image's rule, or the datacenter's firewall, may have changed."""
    guest = Template(vm.vmid, vm.node, config)
    if image.network == "none" and guest.connected_nics:
        raise GuestLostError(f"it has a network that it should not have. {no_network_finding(guest).detail}")
    for each in await firewall_findings(vm.api, guest, is_guest=True) if image.require_firewall else ():
        if each.fix:
            raise GuestLostError(f"its firewall is no longer in force. {each.detail}")


async def _rules(api: Api, template: Template, direction: str) -> list[Rule]:
    """The enabled ones in order, with each security group's in its place."""
    rules: list[Rule] = []
    for rule in _enabled(await api.get(f"{template.path}/firewall/rules")):
        if rule["type"] == "group":
            members = _enabled(await _group(api, rule["action"]))
            rules += ({**member, "iface": rule.get("iface")} for member in members)
        else:
            rules.append(rule)
    return [rule for rule in rules if rule["type"] == direction]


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
