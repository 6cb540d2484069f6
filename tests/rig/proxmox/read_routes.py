"""Routes that change nothing."""

from tests.rig.proxmox.routing import (
    NUMBER,
    TEXT,
    VM,
    VMID,
    Refusal,
    bad_parameters,
    on_vm,
    optional,
    perm,
    route,
)

AUDIT = on_vm("VM.Audit")


@route("GET", "/version")
async def version(pve, given):
    number = {8: "8.2.4", 9: "9.2.1"}[pve.version]
    return {"version": number, "release": number[:3], "repoid": "0123abcd"}


@route("GET", "/access/permissions", None, {"path": optional(TEXT)})
async def permissions(pve, given):
    paths = [given["path"]] if "path" in given else pve.acl
    return {path: dict.fromkeys(pve.privileges(path), 1) for path in paths}


@route("GET", "/cluster/nextid", None, {"vmid": optional(VMID)})
async def next_id(pve, given):
    if given.get("vmid") in pve.vms:
        raise bad_parameters(vmid=f"VM {given['vmid']} already exists")
    return str(given.get("vmid") or next(vmid for vmid in range(100, 10**9) if vmid not in pve.vms))


@route("GET", "/cluster/resources", None, {"type": optional(TEXT, enum=["vm", "storage", "node", "sdn"])})
async def resources(pve, given):
    statistics = pve.statistics()
    vms = [
        statistics.get(vm.vmid, {"status": "unknown"})
        | {"id": f"{vm.kind}/{vm.vmid}", "type": vm.kind, "vmid": vm.vmid, "node": vm.node}
        for vm in pve.visible()
    ]
    nodes = [
        {"type": "node", "node": name, "status": "offline" if state == "offline" else "online"}
        for name, state in pve.nodes.items()
    ]
    storages = [{"type": "storage", "storage": "local-lvm", "node": name} for name in pve.nodes]
    kinds = {"vm": vms, "node": nodes, "storage": storages, "sdn": []}
    return kinds[given["type"]] if "type" in given else vms + nodes + storages


@route("GET", "/nodes/{node}/qemu")
async def node_vms(pve, given):
    return [vm.summary() for vm in pve.visible() if vm.node == given["node"] and vm.kind == "qemu"]


@route("GET", "/nodes/{node}/network", None, {"type": optional(TEXT, enum=["any_local_bridge"])})
async def network(pve, given):
    return [
        {"iface": name, "type": "bridge", "bridge_ports": ports}
        for name, ports in pve.bridges.items()
        if "SDN.Use" in pve.privileges(f"/sdn/zones/localnetwork/{name}")
    ]


@route(
    "GET",
    "/nodes/{node}/storage/{storage}/status",
    perm("/storage/{storage}", "Datastore.Audit", "Datastore.AllocateSpace"),
    {"storage": TEXT | {"format": "pve-storage-id"}},
)
async def storage_status(pve, given):
    return {"active": 1, "enabled": 1, "shared": int(given["storage"] in pve.shared_storages)}


@route(
    "GET",
    "/nodes/{node}/tasks",
    None,
    {
        "source": optional(TEXT, enum=["archive", "active", "all"]),
        "typefilter": optional(TEXT),
        "limit": optional(NUMBER, minimum=0),
    },
)
async def tasks(pve, given):
    ended = {"archive": [True], "active": [False], "all": [True, False]}[given.get("source", "archive")]
    return [
        {"upid": task.upid, "type": task.kind}
        for task in reversed(pve.tasks.values())
        if task.node == given["node"] and given.get("typefilter", task.kind) == task.kind
        if (task.ending is not None) in ended
    ][: given.get("limit", 50)]


@route("GET", "/nodes/{node}/tasks/{upid}/status", None, {"upid": TEXT})
async def task_status(pve, given):
    task = pve.tasks.get(given["upid"])
    if task is None or task.node != given["node"]:
        raise bad_parameters(upid="no such task")
    return {"status": "stopped", "exitstatus": task.ending} if task.ending else {"status": "running"}


@route("GET", f"{VM}/config", AUDIT)
async def config(pve, given):
    return pve.vm(given).config | {"digest": "0" * 40}


@route("GET", f"{VM}/status/current", AUDIT)
async def status(pve, given):
    async with pve.api_worker(given["node"]):
        vm = pve.vm(given)
    summary = vm.summary()
    return summary | {"qmpstatus": "paused" if vm.paused and vm.running else summary["status"]}


@route("GET", f"{VM}/firewall/options", AUDIT)
async def vm_firewall(pve, given):
    return pve.vm(given).firewall | {"digest": "0" * 40}


@route("GET", f"{VM}/firewall/rules", AUDIT)
async def vm_rules(pve, given):
    return [rule | {"pos": position} for position, rule in enumerate(pve.vm(given).rules)]


@route("GET", "/cluster/firewall/options", perm("/", "Sys.Audit"))
async def datacenter_firewall(pve, given):
    return pve.firewall | {"digest": "0" * 40}


@route(
    "GET",
    "/cluster/firewall/groups/{group}",
    perm("/", "Sys.Audit"),
    {"group": TEXT | {"maxLength": 18, "pattern": r"[A-Za-z][A-Za-z0-9\-\_]+"}},
)
async def group_rules(pve, given):
    if given["group"] not in pve.groups:
        raise Refusal(f"no such security group '{given['group']}'")
    return [rule | {"pos": position} for position, rule in enumerate(pve.groups[given["group"]])]
