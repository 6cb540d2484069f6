"""The Proxmox stand-in as a witness: of each VM's life, and of the marks that commands leave in it."""

import os
import signal
from contextlib import suppress
from pathlib import Path

from tests.chaos.workload import MARKS
from tests.rig.proxmox import StandIn
from tests.rig.proxmox.bubble import Bubble, descendants

TEMPLATES = {"common": 9000, "rare": 9001}


class Hypervisor(StandIn):
    def __init__(self, name, version, history):
        self.name, self.history = name, history
        super().__init__(version)
        self.vms = _Vms(self)
        self.add_template(TEMPLATES["rare"])

    def new_machine(self):
        return Machine(self, self.folder / os.urandom(4).hex())


class _Vms(dict):
    """A clone counts from the moment when its id is taken, whole or not."""

    def __init__(self, pve):
        super().__init__(pve.vms)
        self._pve = pve

    def __setitem__(self, vmid, vm):
        super().__setitem__(vmid, vm)
        if "vmgenid" in vm.config:
            clones = (call.given for call in reversed(self._pve.calls) if call.name == "POST clone")
            asked = next(given for given in clones if int(given["newid"]) == vmid)
            image = next(name for name, template in TEMPLATES.items() if template == int(asked["vmid"]))
            where = {"instance": self._pve.name, "image": image}
            self._pve.history.add("made", vm=vm.config["vmgenid"], name=asked["name"], **where)

    def __delitem__(self, vmid):
        self.pop(vmid)

    def pop(self, vmid):
        vm = super().pop(vmid)
        self._pve.history.add("gone", vm=vm.config.get("vmgenid"))
        return vm


class Machine(Bubble):
    def __init__(self, pve, folder):
        super().__init__(folder)
        self.vm = None
        self._pve = pve
        self._is_on = False

    async def start(self):
        self.vm = next(vm.config["vmgenid"] for vm in self._pve.guests() if vm.machine is self)
        if not self._is_on:
            self._is_on = True
            self._pve.history.add("on", vm=self.vm)
        await super().start()

    async def stop(self):
        await super().stop()
        if self._is_on:
            self._is_on = False
            self._pve.history.add("off", vm=self.vm)

    async def discard(self):
        await self.stop()
        for kind, job, stamp, at in self._marks():
            self._pve.history.add(kind, at=float(at), job=int(job), stamp=stamp, vm=self.vm)
        await super().discard()

    async def kill_runner(self):
        for pid in descendants(self._process.pid):
            with suppress(OSError):
                if b"runner.pyz" in Path(f"/proc/{pid}/cmdline").read_bytes():
                    os.kill(pid, signal.SIGKILL)

    def is_in_a_command(self):
        return any(kind == "began" for kind, *_ in self._marks()[-1:])

    def _marks(self):
        try:
            return [line.split() for line in (self.folder / MARKS.lstrip("/")).read_text().splitlines()]
        except FileNotFoundError:
            return []
