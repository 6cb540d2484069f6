"""Everything that one seed runs on: real processes, on loopback."""

import asyncio
import signal
from contextlib import AsyncExitStack, asynccontextmanager

from tests.chaos.hypervisor import TEMPLATES, Hypervisor
from tests.chaos.model import Model
from tests.chaos.relay import Relay
from tests.chaos.workload import OWNERS
from tests.rig.basics import free_port, until
from tests.rig.deployment import Deployment, secret
from tests.rig.gitea import GiteaProxy, GiteaServer
from tests.rig.redis_server import RedisServer

WORKERS = 3
LEASE_SECONDS = 3
# Each is low enough to be reached.
CAPS = {"deployment": 24, "instance": 14, "image": {"common": 14, "rare": 2}, "owner": 7, "project": 1}
WARM = {"common": 1, "rare": 0}
# The one time limit: with no headway for this long, a run takes what is unfinished for stuck.
PATIENCE_SECONDS = 600


class Role:
    """An API or a worker, which is started again whenever it ends, as a supervisor would."""

    def __init__(self, yard, command, **environment):
        self.name = command
        self._yard, self._environment = yard, environment
        self._process = None

    async def start(self):
        def is_up():
            # One that starts while Redis is away gives up.
            if self._process is None or self._process.popen.poll() is not None:
                self._process = self._yard.spawn(self.name, **self._environment)
            return self._process.records(f"{self.name}_started")

        await until(is_up, PATIENCE_SECONDS, f"the {self.name} to start")

    async def end(self, number):
        assert self._process.popen.poll() is None, f"It ended by itself. See {self._process.log}."
        self._process.signal(number)
        await until(lambda: self._process.popen.poll() is not None, PATIENCE_SECONDS, f"{self._process.log}")

    @asynccontextmanager
    async def frozen(self):
        self._process.signal(signal.SIGSTOP)
        try:
            yield
        finally:
            self._process.signal(signal.SIGCONT)


class World:
    """`source` is a folder with a copy of the packages to run in place of the installed ones."""

    def __init__(self, folder, plans, history, source=None):
        self.folder, self.plans, self.history = folder, plans, history
        self._environment = {"PYTHONPATH": str(source), "PYTHONSAFEPATH": "1"} if source else {}
        self._stack = AsyncExitStack()

    async def __aenter__(self):
        async with self._stack:
            await self._start_servers()
            await self._start_roles()
            self._stack = self._stack.pop_all()
        self.history.add("caps", **CAPS)
        return self

    async def __aexit__(self, *_):
        await self._stack.aclose()

    async def _start_servers(self):
        stack = self._stack
        # With `no`, Redis hands each write to the kernel before it replies, which is enough for SIGKILL.
        # With `everysec` it puts writes off while an fsync is under way.
        self.redis = RedisServer(self.folder / "redis", "appendfsync no", "logfile redis.log")
        stack.callback(self.redis.kill)
        self.redis.start()
        self.model = Model(self.plans, self.history)
        stack.callback(self.model.close)
        self.hypervisors = [
            stack.enter_context(Hypervisor(name, version, self.history))
            for name, version in (("north", 9), ("south", 8))
        ]
        self.gitea = None
        if any(plan.project for plan in self.plans):
            self.gitea = GiteaServer()
            stack.callback(self.gitea.close)
            await asyncio.to_thread(self.gitea.start)
        # One for each worker, so that a request tells which of them is publishing.
        self.gitea_links = [await GiteaProxy(self.gitea).start() for _ in range(WORKERS if self.gitea else 0)]
        for link in self.gitea_links:
            stack.push_async_callback(link.aclose)

    async def _start_roles(self):
        self.yard = Deployment(self.folder, self.redis.url, **self._settings())
        self._stack.push_async_callback(self.yard.close)
        self.redis_links = {name: await self._relay(self.redis.port) for name in ("api", "worker")}
        ports = [free_port(), free_port()]
        self.urls = [f"http://127.0.0.1:{port}" for port in ports]
        self.apis = [self._role("api", n, GUESTYARD_API__PORT=str(port)) for n, port in enumerate(ports)]
        self.workers = [self._role("worker", number) for number in range(WORKERS)]
        await asyncio.gather(*(role.start() for role in self.apis + self.workers))

    def _role(self, command, number, **environment):
        if number == 0:
            environment["GUESTYARD_REDIS_URL"] = f"redis://127.0.0.1:{self.redis_links[command].port}/0"
        if command == "worker" and self.gitea:
            environment["GUESTYARD_GITEA__URL"] = self.gitea_links[number].url
        return Role(self.yard, command, **environment, **self._environment)

    async def _relay(self, port):
        relay = await Relay(port).start()
        self._stack.push_async_callback(relay.close)
        return relay

    def _settings(self):
        images = {
            name: {"template": template, "max_guests": CAPS["image"][name], "warm": WARM[name]}
            for name, template in TEMPLATES.items()
        }
        # Its check takes a quarter of a job's calls, so the rare image alone has it.
        images["common"]["require_firewall"] = False
        # Few ids, so that each is used again and again.
        proxmox = {
            "vmids": [500, 599],
            "request_seconds": 3,
            "agent_calls_per_node": 16,
            "clones_per_storage": 6,
        }
        model = {"base_url": self.model.url, "name": "scripted", "silence_seconds": 4}
        settings = {
            "worker": {"lease_seconds": LEASE_SECONDS, "max_jobs": 12},
            "limits": {
                "guests": CAPS["deployment"],
                "guests_per_owner": CAPS["owner"],
                "stop_seconds": 5,
                "question_seconds": 10,
                "hold_seconds": 30,
            },
            "confirm": {"pickup_seconds": 2, "answer_seconds": 8},
            "keys": {owner: {"secret": secret(owner)} for owner in OWNERS},
            "models": {"default": model},
            "instances": {
                pve.name: pve.instance(CAPS["instance"], images, **proxmox) for pve in self.hypervisors
            },
        }
        if self.gitea:
            settings["gitea"] = self.gitea.settings(wait_seconds=5)
        return settings
