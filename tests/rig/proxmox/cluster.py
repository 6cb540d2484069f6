"""The stand-in's state, which tests read and change freely."""

import asyncio
import itertools
import time
from collections import Counter, defaultdict
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field

from tests.rig.proxmox.routing import Refusal

TOKEN_ID = "guestyard@pve!worker"
TEMPLATE = 9000
POOL = "guestyard"
VNET = "/sdn/zones/gyard/gyard"
API_WORKERS = 3
PRIVATE = "10.0.0.0/8,172.16.0.0/12,192.168.0.0/16,100.64.0.0/10,169.254.0.0/16"


def rule(action, dest=None, **more):
    return {"type": "out", "action": action, "enable": 1, **({"dest": dest} if dest else {}), **more}


@dataclass
class Vm:
    vmid: int
    node: str
    config: dict
    pool: str | None = None
    kind: str = "qemu"
    firewall: dict = field(default_factory=dict)
    rules: list = field(default_factory=list)
    machine: object = None
    paused: bool = False
    started: float = 0
    # Until when the guest agent gives no answer.
    deaf_until: float = 0
    # The connection to its guest agent.
    link: object = None
    lock: asyncio.Lock = field(default_factory=asyncio.Lock)

    @property
    def running(self):
        return self.machine is not None and self.machine.is_alive()

    def summary(self):
        shown = {key: self.config[key] for key in ("name", "template", "lock") if key in self.config}
        uptime = int(time.monotonic() - self.started) if self.running else 0
        return shown | {
            "vmid": self.vmid,
            "status": "running" if self.running else "stopped",
            "uptime": uptime,
        }


@dataclass
class Task:
    upid: str
    node: str
    kind: str
    ending: str | None = None


class Cluster:
    def __init__(self, version, nodes):
        self.version = version
        # Each is "online", "unreachable" (the cluster has not noticed yet) or "offline".
        self.nodes = dict.fromkeys(nodes, "online")
        self.vms = {}
        self.tasks = {}
        self.shared_storages = {"ceph"}
        self.firewall = {"enable": 1}
        dns = rule("ACCEPT", "192.168.1.1", proto="udp", dport="53")
        link = rule("ACCEPT", type="in", source="10.9.0.1", proto="tcp", dport="7439")
        self.groups = {"guestyard": [dns, rule("DROP", PRIVATE), rule("DROP", "::/0"), link]}
        agent = "VM.GuestAgent.Unrestricted" if version == 9 else "VM.Monitor"
        self.acl = {
            "/": {"Sys.Audit"},
            f"/pool/{POOL}": {"VM.Allocate", "VM.Audit", "VM.Clone", "VM.PowerMgmt", "VM.Console", agent},
            "/storage/local-lvm": {"Datastore.AllocateSpace"},
            "/storage/ceph": {"Datastore.AllocateSpace"},
            VNET: {"SDN.Use"},
        }
        # Each node's plain bridges, with their ports. Any other name is a VNet in the zone `gyard`.
        self.bridges = {"vmbr0": "eno1", "vmbr1": ""}
        # With `delays`, each step with a guest agent takes as long as through a real Proxmox.
        self.delays = False
        self.agent_steps = 0
        # Proxmox has marked this parameter of vncproxy for removal.
        self.takes_generate_password = True

        self.clone_seconds = 0.02
        self.storage_lock_seconds = 10
        self.statistics_seconds = 10
        self.vnc_window_seconds = 10
        self.boot_seconds = 0
        # For each kind of task, the endings that its next runs get in place of "OK".
        self.endings = defaultdict(list)

        # The most that there ever were at once: "guests", "clones STORAGE", "agent calls NODE".
        self.peaks = Counter()
        self.cloned = []
        self.deleted = []
        self.storage_locks = defaultdict(asyncio.Lock)
        self.consoles = {}
        self._api_workers = defaultdict(lambda: asyncio.Semaphore(API_WORKERS))
        self._busy = Counter()
        self._statistics = (-float("inf"), {})
        self._numbers = itertools.count(0x1000)
        self._work = set()

    def add_template(self, vmid, node=None, storage="local-lvm", **config):
        config = {
            "name": "template",
            "template": 1,
            "agent": "1",
            "scsi0": f"{storage}:base-{vmid}-disk-0,size=16G",
            "ide2": f"{storage}:vm-{vmid}-cloudinit,media=cdrom",
            "net0": "virtio=BC:24:11:00:00:01,bridge=gyard,firewall=1",
        } | config
        template = self.add_vm(vmid, node, POOL, **config)
        template.firewall = {"enable": 1, "dhcp": 1, "layer2_protocols": "ARP,IPv4", "policy_out": "DROP"}
        template.rules = [{"type": "group", "action": "guestyard", "enable": 1}, rule("ACCEPT", "0.0.0.0/0")]
        return template

    def use_bridge(self, bridge, more=""):
        """Moves the first template from the VNet to a plain bridge."""
        self.vms[TEMPLATE].config["net0"] = f"virtio=BC:24:11:00:00:01,bridge={bridge},firewall=1{more}"
        self.acl[f"/sdn/zones/localnetwork/{bridge}"] = {"SDN.Use"}

    def api_worker(self, node):
        """An agent call blocks one of a node's few workers, which serve its other calls too."""
        return self._api_workers[node] if self.delays else nullcontext()

    def add_vm(self, vmid, node=None, pool=None, **config):
        self.vms[vmid] = Vm(vmid, node or next(iter(self.nodes)), config, pool)
        return self.vms[vmid]

    def guests(self):
        """Every clone that exists, whole or not."""
        return [vm for vm in list(self.vms.values()) if "vmgenid" in vm.config]

    def privileges(self, path):
        """A grant reaches the paths below it, except the one on `/`, and a pool's reaches its members."""
        paths = [path]
        if path.startswith("/vms/") and path[5:].isdigit() and (vm := self.vms.get(int(path[5:]))):
            paths.append(f"/pool/{vm.pool}")
        return {
            privilege
            for granted, privileges in self.acl.items()
            if any(each == granted or each.startswith(f"{granted}/") for each in paths)
            for privilege in privileges
        }

    def visible(self):
        return [vm for vm in list(self.vms.values()) if "VM.Audit" in self.privileges(f"/vms/{vm.vmid}")]

    def statistics(self):
        if time.monotonic() - self._statistics[0] >= self.statistics_seconds:
            self._statistics = (time.monotonic(), {vm.vmid: vm.summary() for vm in list(self.vms.values())})
        return self._statistics[1]

    def vm(self, given, *, other_wording=False):
        node, vmid = given["node"], given["vmid"]
        if vmid in self.vms and self.vms[vmid].node == node:
            return self.vms[vmid]
        if other_wording:
            raise Refusal(f"unable to find configuration file for VM {vmid} on node '{node}'")
        raise Refusal(f"Configuration file 'nodes/{node}/qemu-server/{vmid}.conf' does not exist")

    @contextmanager
    def counted(self, what):
        self._busy[what] += 1
        self.peaks[what] = max(self.peaks[what], self._busy[what])
        try:
            yield
        finally:
            self._busy[what] -= 1

    def spawn(self, coroutine):
        self._work.add(task := asyncio.create_task(coroutine))
        task.add_done_callback(self._work.discard)

    def begin(self, kind, given, work):
        """Starts a task, and gives its UPID."""
        number, node = next(self._numbers), given["node"]
        upid = (
            f"UPID:{node}:{number:08X}:{number:08X}:{int(time.time()):08X}:{kind}:{given['vmid']}:{TOKEN_ID}:"
        )
        task = self.tasks[upid] = Task(upid, node, kind)
        ending = self.endings[kind].pop(0) if self.endings[kind] else "OK"

        async def run():
            try:
                if ending.startswith(("OK", "WARNINGS")):
                    await work()
                task.ending = ending
            except Refusal as refusal:
                task.ending = refusal.reason

        self.spawn(run())
        return upid
