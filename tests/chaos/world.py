"""Everything that one seed runs on: real processes, on loopback."""

import asyncio
import os
import random
from contextlib import AsyncExitStack, closing

from tests.chaos.editions import Editions, common_settings
from tests.chaos.hypervisor import Hypervisor
from tests.chaos.layout import PROXMOX, SANDBOXES
from tests.chaos.link_cuts import LinkCutter
from tests.chaos.model import Model
from tests.chaos.redis_site import RedisSite
from tests.chaos.relay import Relay
from tests.chaos.roles import Role
from tests.chaos.sandboxes import Sandboxes
from tests.chaos.webhooks import FickleReceiver
from tests.rig.basics import free_port
from tests.rig.deployment import Deployment
from tests.rig.gitea import GiteaProxy, GiteaServer
from tests.rig.s3_server import S3Server
from tests.rig.small_disk import SmallDisk

WORKERS = 3
# Several times what the saves of a job take on a tmpfs.
DISK_BYTES_PER_JOB = 2**17


class World:
    """`source` is a folder with a copy of the packages to run in place of the installed ones."""

    def __init__(self, folder, layout, plans, history, source=None):
        self.folder, self.layout, self.plans, self.history = folder, layout, plans, history
        self._options = {"PYTHONPATH": str(source), "PYTHONSAFEPATH": "1"} if source else {}
        self._stack = AsyncExitStack()

    async def __aenter__(self):
        async with self._stack:
            self.model = self._closing(Model(self.plans, self.history))
            self.receiver = self._closing(FickleReceiver(self.history))
            self.link_cutter = LinkCutter(self.folder)
            self._start_hosts()
            await self._start_redis()
            await self._start_blob_store()
            await self._start_gitea()
            await self._start_roles()
            self._stack = self._stack.pop_all()
        return self

    async def __aexit__(self, *_):
        await self._stack.aclose()

    async def introduce_settings(self):
        """Starts the last worker with a new edition, which it keeps."""
        edition = self.editions.write()
        await self.workers[-1].start(edition)
        self.editions.adopt(edition)

    async def note_slots(self, admin):
        """Any slot that is not among these was given out under the newest caps."""
        self.history.add("slots", ids=[guest.id for guest in (await admin.pool()).guests])

    def _closing(self, part):
        return self._stack.enter_context(closing(part))

    def _start_hosts(self):
        self.sandboxes = self._closing(Sandboxes(self.history, self.folder / "data"))
        self._options["PATH"] = f"{self.sandboxes.folder}:{os.environ['PATH']}"
        versions = {PROXMOX: {"north": 9, "south": 8}, SANDBOXES: {}}.get(self.layout.guests, {"north": 9})
        self.hypervisors = [self._closing(Hypervisor(*each, self.history)) for each in versions.items()]
        self.hosts = dict.fromkeys(("north", "south"), self.sandboxes)
        self.hosts |= {pve.name: pve for pve in self.hypervisors}

    async def _start_redis(self):
        self.redis = RedisSite(self.folder / "redis", sentinel=self.layout.sentinel)
        self._stack.push_async_callback(self.redis.close)
        await self.redis.start()
        self.redis_links = {name: await self.redis.link() for name in ("api", "worker")}

    async def _start_blob_store(self):
        folder = self.folder / "blobs"
        if self.layout.s3:
            folder.mkdir()
            server = S3Server(folder)
            self._stack.callback(server.kill)
            await asyncio.to_thread(server.start)
            self.s3_link = await Relay(server.port).start()
            self._stack.push_async_callback(self.s3_link.close)
            self.blobs = server.settings(self.s3_link.port)
        else:
            self.disk = self._closing(SmallDisk(folder, DISK_BYTES_PER_JOB * (len(self.plans) + 50)))
            self._options["under"] = self.disk.entry
            self.blobs = {"folder": str(folder)}

    async def _start_gitea(self):
        self.gitea = None
        if any(plan.project for plan in self.plans):
            self.gitea = self._closing(GiteaServer())
            await asyncio.to_thread(self.gitea.start)
        # One for each worker, so that a request tells which of them is publishing.
        self.gitea_links = [await GiteaProxy(self.gitea).start() for _ in range(WORKERS if self.gitea else 0)]
        for link in self.gitea_links:
            self._stack.push_async_callback(link.aclose)

    async def _start_roles(self):
        self.yard = Deployment(self.folder, self.redis.url, **common_settings(self))
        self._stack.push_async_callback(self.yard.close)
        self.editions = Editions(self)
        ports = [free_port(), free_port()]
        self.urls = [f"http://127.0.0.1:{port}" for port in ports]
        self.apis = [
            self._role("api", number, len(ports), GUESTYARD_API__PORT=str(port))
            for number, port in enumerate(ports)
        ]
        self.workers = [self._role("worker", number, WORKERS) for number in range(WORKERS)]
        self.followers = self.apis[:-1] + self.workers[:-1]
        # A seed begins in the middle of a rolling change.
        self.editions.adopt(self.editions.write())
        await asyncio.gather(*(role.start(self.editions.newest) for role in self.followers))
        await self.introduce_settings()
        await self.apis[-1].start()

    def _role(self, command, number, count, **environment):
        """The last of each kind starts with the newest settings, and the others often with those before."""

        def choose():
            is_late = number < count - 1 and random.random() < 0.6
            return self.editions.previous if is_late else self.editions.newest

        if number == 0:
            environment["GUESTYARD_REDIS_URL"] = f"redis://127.0.0.1:{self.redis_links[command].port}/0"
        if command == "worker":
            environment["program"] = self.link_cutter.worker
        if command == "worker" and self.gitea:
            environment["GUESTYARD_GITEA__URL"] = self.gitea_links[number].url
        return Role(self.yard, self.history, command, choose, **environment, **self._options)
