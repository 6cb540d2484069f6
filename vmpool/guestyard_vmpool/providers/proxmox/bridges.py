"""Gives a guest's address back, on a bridge that it shares with the operator's own network."""

import asyncio
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from guestyard.types.errors import GuestyardError
from guestyard_vmpool.providers.proxmox.agent import Agent, Agents
from guestyard_vmpool.providers.proxmox.api import Api
from guestyard_vmpool.providers.proxmox.templates import Template
from guestyard_vmpool.providers.proxmox.vm import Vm
from guestyard_vmpool.providers.systems import SYSTEMS

RELEASE_SECONDS = 5


async def _shared_nics(api: Api, template: Template, node: str) -> dict[str, dict[str, str]]:
    """Its network devices on a plain bridge with a port to the outside. The listing has no SDN VNets."""
    nics = template.connected_nics
    listed = await api.get(f"nodes/{node}/network", type="any_local_bridge") if nics else ()
    shared = {
        bridge["iface"]
        for bridge in listed
        if (bridge.get("bridge_ports") or bridge.get("ovs_ports") or "none") != "none"
    }
    return {name: nic for name, nic in nics.items() if nic.get("bridge") in shared}


async def release_address(vm: Vm, config: Mapping[str, Any], agents: Agents) -> None:
    """Every clone has a new MAC address, so leases that are never released would use up a router's pool.

    Proxmox frees the addresses of a VNet itself. A guest that does not oblige holds up its stop only briefly.
    """
    system = SYSTEMS["windows" if str(config.get("ostype", "")).startswith("w") else "linux"]
    with suppress(GuestyardError, TimeoutError):
        async with asyncio.timeout(RELEASE_SECONDS):
            is_shared = await _shared_nics(vm.api, Template(vm.vmid, vm.node, config), vm.node)
            if is_shared and (await vm.status()).get("qmpstatus") == "running":
                await Agent(vm, agents).run(system.release_address())
