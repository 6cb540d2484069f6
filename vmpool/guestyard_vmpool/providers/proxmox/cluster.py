"""What the cluster as a whole says: its nodes, its VMs, and what the token may do."""

from dataclasses import dataclass

from guestyard_vmpool.providers.interface import InstanceDownError
from guestyard_vmpool.providers.proxmox.api import Api
from guestyard_vmpool.providers.proxmox.faults import CallError


@dataclass(frozen=True)
class ListedVm:
    vmid: int
    node: str
    # Up to 10 s old, and missing for a new VM.
    name: str | None


@dataclass(frozen=True)
class Cluster:
    # Whether each is online.
    nodes: dict[str, bool]
    vms: dict[int, ListedVm]


async def read_cluster(api: Api) -> Cluster:
    entries = await api.get("cluster/resources")
    vms = (ListedVm(int(e["vmid"]), e["node"], e.get("name")) for e in entries if e["type"] == "qemu")
    return Cluster(
        nodes={e["node"]: e.get("status") != "offline" for e in entries if e["type"] == "node"},
        vms={vm.vmid: vm for vm in vms},
    )


async def is_free(api: Api, vmid: int) -> bool:
    """Takes no privilege, so it also knows of VMs that are out of our sight."""
    try:
        await api.get("cluster/nextid", vmid=vmid)
    except CallError as error:
        if "already exists" in error.reason:
            return False
        raise
    return True


async def privileges(api: Api, path: str) -> set[str]:
    return set((await api.get("access/permissions", path=path)).get(path, ()))


async def need_sight_of_pool(api: Api) -> None:
    """Without this privilege, listings are silently empty and every guest looks gone."""
    path = f"/pool/{api.settings.pool}"
    if "VM.Audit" not in await privileges(api, path):
        raise InstanceDownError(
            f"The token cannot see its VMs. Grant VM.Audit on {path} to both the token and its user."
        )
