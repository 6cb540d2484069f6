"""What a guest could do on a bridge that it shares with the operator's own network."""

import asyncio
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from guestyard.types.errors import GuestyardError
from guestyard_vmpool.providers.interface import Finding
from guestyard_vmpool.providers.proxmox.agent import Agent, Agents
from guestyard_vmpool.providers.proxmox.api import Api
from guestyard_vmpool.providers.proxmox.templates import Template, finding
from guestyard_vmpool.providers.proxmox.vm import Vm
from guestyard_vmpool.providers.systems import SYSTEMS

RELEASE_SECONDS = 5
# The kinds of frame that cannot carry a VLAN tag.
_UNTAGGED = {"ARP", "IPv4", "IPv6"}


async def shared_nics(api: Api, template: Template, node: str) -> dict[str, dict[str, str]]:
    """Its network devices on a plain bridge with a port to the outside. The listing has no SDN VNets."""
    nics = template.connected_nics
    listed = await api.get(f"nodes/{node}/network", type="any_local_bridge") if nics else ()
    shared = {
        bridge["iface"]
        for bridge in listed
        if (bridge.get("bridge_ports") or bridge.get("ovs_ports") or "none") != "none"
    }
    return {name: nic for name, nic in nics.items() if nic.get("bridge") in shared}


async def tagged_frames_finding(api: Api, template: Template, node: str) -> Finding:
    """Proxmox's rules never see a frame with a VLAN tag, and root in a guest can send one."""
    exposed = [
        f"{name} on {nic['bridge']}"
        for name, nic in (await shared_nics(api, template, node)).items()
        if "tag" not in nic or "trunks" in nic
    ]
    vmid = template.vmid
    return finding(
        f"template {vmid} tagged frames",
        not exposed or _drops_tagged_frames(await api.get(f"{template.path}/firewall/options")),
        good="Its guests have a network of their own, or cannot send frames with a VLAN tag.",
        bad=f"VM {vmid} shares a bridge with your network ({', '.join(exposed)}), where frames with a VLAN "
        "tag would pass its firewall rules.",
        fix=f"Add the line `layer2_protocols: ARP,IPv4` under [OPTIONS] in /etc/pve/firewall/{vmid}.fw. Or "
        "move that device to the VNet that prepare.sh makes, or give it a VLAN tag of its own.",
    )


def _drops_tagged_frames(options: Mapping[str, Any]) -> bool:
    return set(str(options.get("layer2_protocols")).replace(",", " ").split() or [""]) <= _UNTAGGED


async def release_address(vm: Vm, config: Mapping[str, Any], agents: Agents) -> None:
    """Every clone has a new MAC address, so leases that are never released would use up a router's pool.

    Proxmox frees the addresses of a VNet itself. A guest that does not oblige holds up its stop only briefly.
    """
    system = SYSTEMS["windows" if str(config.get("ostype", "")).startswith("w") else "linux"]
    with suppress(GuestyardError, TimeoutError):
        async with asyncio.timeout(RELEASE_SECONDS):
            is_shared = await shared_nics(vm.api, Template(vm.vmid, vm.node, config), vm.node)
            if is_shared and (await vm.status()).get("qmpstatus") == "running":
                await Agent(vm, agents).run(system.release_address())
