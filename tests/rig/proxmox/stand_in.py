import asyncio
import secrets
import shutil
import tempfile
import threading
from pathlib import Path

from tests.rig.basics import free_port
from tests.rig.proxmox.bubble import Bubble
from tests.rig.proxmox.certificates import Certificates
from tests.rig.proxmox.cluster import TEMPLATE, TOKEN_ID, Cluster
from tests.rig.proxmox.network import SUBNET, GuestNetwork
from tests.rig.proxmox.server import Server


class StandIn(Cluster):
    """Runs on a thread of its own. `machines` makes each VM's machine, given a folder."""

    def __init__(self, version=9, *, nodes=("pve1",), machines=Bubble, delays=False):
        machines.check()
        super().__init__(version, nodes)
        self.delays = delays
        self.network = machines if isinstance(machines, GuestNetwork) else None
        # Short, for the sockets in it.
        self.folder = Path(tempfile.mkdtemp(prefix="pve-"))
        self.certificates = Certificates(self.folder)
        self.secret = secrets.token_hex(16)
        self.port = free_port()
        self.url = f"https://127.0.0.1:{self.port}"
        self.calls = []
        self.requests_seen = 0
        self.planned = {}
        self.fault_rate = 0
        self.template = self.add_template(TEMPLATE)
        self._machines = machines
        self._server = Server(self)
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        self.come_up()

    def instance(self, max_guests=4, images=None, **settings):
        """The table for `[instances.NAME]`. A setting given as None is left out."""
        table = {
            "provider": "proxmox",
            "url": self.url,
            "token_id": TOKEN_ID,
            "token_secret": self.secret,
            "ca_file": str(self.certificates.ca_file),
            "max_guests": max_guests,
            "firewall_seconds": 0,
            "guest_subnets": [SUBNET] if self.network else None,
            "images": {
                name: {"template": TEMPLATE} | image for name, image in (images or {"ubuntu": {}}).items()
            },
        }
        return {name: value for name, value in (table | settings).items() if value is not None}

    def plan(self, name, *faults):
        """The next calls of this name each meet one: of `server.FAULTS`, or a function that runs first."""
        self.planned.setdefault(name, []).extend(faults)

    def called(self, name):
        return [call for call in list(self.calls) if call.name == name]

    def new_machine(self):
        return self._machines(self.folder / secrets.token_hex(4))

    def run(self, coroutine):
        """For a machine's methods, which belong to the stand-in's thread."""
        return asyncio.run_coroutine_threadsafe(coroutine, self._loop).result(120)

    def go_down(self):
        """Refuses connections. The guests run on."""
        self.run(self._server.close())

    def come_up(self):
        self.run(self._server.listen())

    def close(self):
        self.go_down()
        self.run(self._end())
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()
        shutil.rmtree(self.folder, ignore_errors=True)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    async def _end(self):
        # A start that is cut off would leave its process behind.
        for vm in list(self.vms.values()):
            await vm.lock.acquire()
        while others := asyncio.all_tasks() - {asyncio.current_task()}:
            for task in others:
                task.cancel()
            await asyncio.wait(others, timeout=1)
        for vm in self.vms.values():
            if vm.link:
                vm.link.close()
            if vm.machine:
                await vm.machine.discard()
        await asyncio.sleep(0)
