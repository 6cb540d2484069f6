"""The Proxmox stand-in as a witness: of each VM's life, and of the marks that commands leave in it."""

import asyncio
import os

from tests.chaos.guests import Marks, kill_runner
from tests.rig.proxmox import StandIn
from tests.rig.proxmox.bubble import Bubble


class Hypervisor(StandIn):
    def __init__(self, name, version, history):
        self.name, self.history = name, history
        super().__init__(version)
        self.vms = _Vms(self)
        self.images = {}

    def table(self, max_guests, images):
        """Its table in the settings. It gets a template for each image that is new."""
        for name in images:
            if name not in self.images:
                self.images[name] = template = 9001 + len(self.images)
                self.add_template(template)
        # The firewall's check takes a quarter of a job's calls, so the common image goes without.
        tables = {
            name: image | {"template": self.images[name], "require_firewall": name != "common"}
            for name, image in images.items()
        }
        # Few ids, so that each is used again and again.
        more = {"vmids": [500, 599], "request_seconds": 3, "agent_calls_per_node": 16}
        return self.instance(max_guests, tables, clones_per_storage=6, **more)

    def new_machine(self):
        return Machine(self, self.folder / os.urandom(4).hex())

    async def harm(self, how):
        """False if no guest is in mid-command."""
        return await asyncio.to_thread(self.run, self._harm(how))

    async def _harm(self, how):
        for vm in self.guests():
            if vm.running and not (vm.paused or vm.lock.locked()) and vm.machine.marks.is_in_a_command():
                async with vm.lock:
                    self.history.add("harmed", vm=vm.machine.vm, how=how)
                    await getattr(vm.machine, how)()
                return True
        return False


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
            images = {template: name for name, template in list(self._pve.images.items())}
            image = images[int(asked["vmid"])]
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
        self.marks = Marks(folder / "agent")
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
        self.marks.note(self._pve.history, self.vm)
        await super().discard()

    async def kill_runner(self):
        kill_runner(self._process.pid)
