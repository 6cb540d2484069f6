"""Clone, power and delete, each failing at once or inside its task as Proxmox does."""

import asyncio
import copy
import re
import time
import uuid

from tests.rig.proxmox.cluster import POOL
from tests.rig.proxmox.routing import (
    FLAG,
    NODE,
    TEXT,
    VM,
    VMID,
    Refusal,
    authorize,
    bad_parameters,
    on_vm,
    optional,
    perm,
    route,
)

POWER = on_vm("VM.PowerMgmt")
SKIPLOCK = {"skiplock": FLAG}
MAPPINGS = {
    r"usb\d+: mapping=(\w+)": r"/mapping/usb/\1",
    r"hostpci\d+: mapping=(\w+)": r"/mapping/pci/\1",
    r"virtiofs\d: (?:dirid=)?(\w+)": r"/mapping/dir/\1",
    r"rng\d: source=/dev/hwrng": "/mapping/hwrng",
    r"cpu: (?:cputype=)?custom-(\w+)": r"/mapping/cpu/\1",
}
MAY_ALLOCATE = [
    "or",
    perm("/vms/{newid}", "VM.Allocate"),
    [*perm("/pool/{pool}", "VM.Allocate"), "require_param", "pool"],
]


def _no_skiplock(given):
    if given.get("skiplock"):
        raise bad_parameters(skiplock="Only root may use this option.")


def _unlocked(vm):
    if "lock" in vm.config:
        raise Refusal(f"VM is locked ({vm.config['lock']})")


@route(
    "POST",
    f"{VM}/clone",
    ["and", on_vm("VM.Clone"), MAY_ALLOCATE],
    {
        "newid": VMID,
        "name": optional(TEXT, format="dns-name"),
        "description": optional(TEXT),
        "pool": optional(TEXT, format="pve-poolid"),
        "full": FLAG,
        "storage": optional(TEXT, format="pve-storage-id"),
        "target": optional(NODE),
    },
)
async def clone(pve, given):
    source, newid = pve.vm(given, other_wording=True), given["newid"]
    if given.get("pool", POOL) != POOL:
        raise Refusal(f"pool '{given['pool']}' does not exist", 403)
    own_storage = source.config["scsi0"].split(":")[0]
    storage = given.get("storage", own_storage)
    authorize(perm(f"/storage/{storage}", "Datastore.AllocateSpace"), given, pve.privileges)
    _authorize_devices(pve, source, given)
    _unlocked(source)
    if "storage" in given and not given.get("full", not source.config.get("template")):
        raise Refusal("parameter 'storage' not allowed for linked clones")
    used = {storage, own_storage, *re.findall(r"([\w-]+):iso/", str(source.config))}
    if given.get("target", source.node) != source.node and not used <= pve.shared_storages:
        raise Refusal(f"can't clone VM to node '{given['target']}' (VM uses local storage)")
    if newid in pve.vms and pve.vms[newid].node == source.node:
        raise Refusal(f"unable to create VM {newid}: config file already exists")
    return pve.begin("qmclone", given, lambda: _clone(pve, source, given, storage))


def _authorize_devices(pve, source, given):
    for key, value in source.config.items():
        if bridge := re.search(r"\bbridge=(\w+)", str(value)):
            zone = "localnetwork" if bridge[1] in pve.bridges else "gyard"
            authorize(perm(f"/sdn/zones/{zone}/{bridge[1]}", "SDN.Use"), given, pve.privileges)
        if re.fullmatch(r"(usb|hostpci)\d+", key) and not re.search("mapping=|spice", value):
            raise Refusal(f"only root can set '{key}' config for real devices")
        for pattern, path in MAPPINGS.items():
            if found := re.match(pattern, f"{key}: {value}"):
                authorize(perm(found.expand(path), "Mapping.Use"), given, pve.privileges)


async def _clone(pve, source, given, storage):
    newid = given["newid"]
    _unlocked(source)
    if newid in pve.vms and "lock" in pve.vms[newid].config:
        raise Refusal(f"can't lock file '/var/lock/qemu-server/lock-{newid}.conf' - got timeout")
    if newid in pve.vms:
        raise Refusal(f"close (rename) atomic file '/etc/pve/qemu-server/{newid}.conf' failed: File exists")
    vm = pve.add_vm(
        newid, source.node, lock="clone", vmgenid=str(uuid.uuid4()), smbios1=f"uuid={uuid.uuid4()}"
    )
    pve.peaks["guests"] = max(pve.peaks["guests"], len(pve.guests()))
    vm.firewall, vm.rules = copy.deepcopy((source.firewall, source.rules))
    try:
        await _copy_disks(pve, storage if storage in pve.shared_storages else f"{source.node}/{storage}")
    except Refusal:
        del pve.vms[newid]
        raise
    config = source.config | vm.config | {"name": given.get("name", f"Copy-of-VM-{source.vmid}")}
    if "description" in given:
        config["description"] = given["description"] + "\n"
    vm.config = {key: value for key, value in config.items() if key not in ("template", "lock")}
    vm.node, vm.pool = given.get("target", source.node), given.get("pool")
    pve.cloned.append(newid)


async def _copy_disks(pve, storage):
    lock = pve.storage_locks[storage]
    with pve.counted(f"clones {storage}"):
        try:
            async with asyncio.timeout(pve.storage_lock_seconds):
                await lock.acquire()
        except TimeoutError:
            raise Refusal(
                f"clone failed: cfs-lock 'storage-{storage}' error: got lock request timeout"
            ) from None
        try:
            # Read again and again, so that a test can hold a clone up and then let it go.
            started = time.monotonic()
            while time.monotonic() - started < pve.clone_seconds:
                await asyncio.sleep(0.01)
        finally:
            lock.release()


def _vm_task(pve, kind, given, work):
    async def locked():
        async with pve.vm(given, other_wording=True).lock:
            await work(pve.vm(given, other_wording=True))

    _no_skiplock(given)
    return pve.begin(kind, given, locked)


@route("POST", f"{VM}/status/start", POWER, SKIPLOCK)
async def start(pve, given):
    async def work(vm):
        _unlocked(vm)
        if vm.config.get("template"):
            raise Refusal("you can't start a vm if it's a template")
        if vm.running:
            raise Refusal(f"VM {vm.vmid} already running")
        vm.machine = vm.machine or pve.new_machine()
        vm.paused, vm.started = False, time.monotonic()
        vm.deaf_until = vm.started + pve.boot_seconds
        await vm.machine.start()

    return _vm_task(pve, "qmstart", given, work)


@route("POST", f"{VM}/status/stop", POWER, SKIPLOCK | {"overrule-shutdown": FLAG})
async def stop(pve, given):
    async def work(vm):
        if vm.running:
            _unlocked(vm)
            await vm.machine.stop()

    return _vm_task(pve, "qmstop", given, work)


def _set_paused(pve, kind, given, paused):
    async def work(vm):
        if not vm.running:
            raise Refusal(f"VM {vm.vmid} not running")
        await (vm.machine.pause() if paused else vm.machine.resume())
        vm.paused = paused

    if not pve.vm(given, other_wording=True).running:
        raise Refusal(f"VM {given['vmid']} not running")
    return _vm_task(pve, kind, given, work)


@route("POST", f"{VM}/status/suspend", POWER, SKIPLOCK)
async def suspend(pve, given):
    return _set_paused(pve, "qmpause", given, True)


@route("POST", f"{VM}/status/resume", POWER, SKIPLOCK)
async def resume(pve, given):
    return _set_paused(pve, "qmresume", given, False)


@route("DELETE", VM, on_vm("VM.Allocate"), SKIPLOCK | {"purge": FLAG, "destroy-unreferenced-disks": FLAG})
async def delete(pve, given):
    def check(vm):
        if vm.config.get("protection"):
            raise Refusal(f"can't remove VM {vm.vmid} - protection mode enabled")
        if vm.running:
            raise Refusal(f"VM {vm.vmid} is running - destroy failed")

    async def work(vm):
        check(vm)
        _unlocked(vm)
        if vm.link:
            vm.link.close()
        if vm.machine:
            await vm.machine.discard()
        pve.deleted.append(pve.vms.pop(vm.vmid).vmid)

    check(pve.vm(given))
    return _vm_task(pve, "qmdestroy", given, work)
