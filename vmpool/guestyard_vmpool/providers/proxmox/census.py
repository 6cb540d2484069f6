"""Lists the guests at a cluster, correctly although the cluster's own listing lags."""

import asyncio

from guestyard.types.guests import parse_guest_name
from guestyard_vmpool.providers.interface import InstanceDownError
from guestyard_vmpool.providers.proxmox.api import Api
from guestyard_vmpool.providers.proxmox.cluster import Cluster, need_sight_of_pool, read_cluster
from guestyard_vmpool.providers.proxmox.faults import PassingError
from guestyard_vmpool.providers.proxmox.vm import Vm


class Census:
    """Costs one call, one more for each node with VMs, and one for each guest that is new to it."""

    def __init__(self, api: Api) -> None:
        self._api = api
        self._proven: set[tuple[int, str]] = set()

    async def take(self) -> dict[Vm, bool]:
        """Each guest, and whether it runs."""
        cluster = await read_cluster(self._api)
        if not cluster.vms:
            await need_sight_of_pool(self._api)
        nodes = sorted({vm.node for vm in cluster.vms.values()})
        answers = await asyncio.gather(*(self._ask(cluster, node) for node in nodes))
        silent = {node for node, answer in zip(nodes, answers, strict=True) if answer is None}
        wanted = set(self._api.settings.nodes or nodes)
        if wanted and wanted <= silent:
            raise InstanceDownError(f"No node answers: {', '.join(sorted(wanted))}.")
        found = {vm: running for answer in answers for vm, running in (answer or {}).items()}
        self._proven = {(vm.vmid, vm.name) for vm in found} | {
            proof for proof in self._proven if proof[0] in cluster.vms
        }
        return found | dict.fromkeys(self._presumed(cluster, silent), True)

    def forget(self, vm: Vm) -> None:
        """It must prove again that it is a guest."""
        self._proven.discard((vm.vmid, vm.name))

    async def _ask(self, cluster: Cluster, node: str) -> dict[Vm, bool] | None:
        if not cluster.nodes.get(node):
            return None
        found = {}
        try:
            for entry in await self._api.get(f"nodes/{node}/qemu"):
                vm = Vm(self._api, entry.get("name", ""), node, int(entry["vmid"]))
                if parse_guest_name(vm.name) and not entry.get("template") and await self._is_guest(vm):
                    found[vm] = entry["status"] == "running"
        except PassingError:
            return None
        return found

    async def _is_guest(self, vm: Vm) -> bool:
        return (vm.vmid, vm.name) in self._proven or await vm.is_ours()

    def _presumed(self, cluster: Cluster, silent: set[str]) -> list[Vm]:
        """A silent node's guests may well be running, and count until the cluster forgets their names."""
        proven = dict(self._proven)
        presumed = []
        for vm in cluster.vms.values():
            name = vm.name or (proven.get(vm.vmid) if cluster.nodes.get(vm.node) else None)
            if vm.node in silent and name and parse_guest_name(name):
                presumed.append(Vm(self._api, name, vm.node, vm.vmid))
        return presumed
