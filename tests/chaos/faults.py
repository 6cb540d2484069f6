"""The faults, and when a seed lets each fall. Those with different targets overlap."""

import asyncio
import math
import random
import signal
import time
from collections import defaultdict
from contextlib import asynccontextmanager, suppress
from functools import partial
from itertools import chain, compress

from tests.chaos.layout import LEASE_SECONDS
from tests.chaos.link_cuts import LinkCutter
from tests.chaos.model import ERRORS, HANGS
from tests.chaos.redis_site import RedisSite
from tests.chaos.relay import Relay
from tests.chaos.roles import Role
from tests.chaos.webhooks import REFUSALS
from tests.rig.small_disk import SmallDisk


class _MissedError(Exception):
    """The jobs ended before the fault had found anything to hurt."""


@asynccontextmanager
async def _ended(number, role):
    await role.end(number)
    yield
    await role.start()


@asynccontextmanager
async def _set(name, value, target):
    usual = getattr(target, name)
    setattr(target, name, value)
    yield
    setattr(target, name, usual)


@asynccontextmanager
async def _outage(pve):
    await asyncio.to_thread(pve.go_down)
    yield
    await asyncio.to_thread(pve.come_up)


_killed = partial(_ended, signal.SIGKILL)
_terminated = partial(_ended, signal.SIGTERM)


class Faults:
    """Paced by the jobs and not by the clock, so that a slow machine meets as many as a fast one."""

    def __init__(self, world, clients):
        self._world, self._clients = world, clients
        self._turns = defaultdict(asyncio.Lock)

    async def run(self, seed, count, only=None):
        """Ends once the last fault is mended."""
        self._chance = chance = random.Random(f"faults {seed}")
        kinds = [kind for kind in self._kinds() if not only or kind[0] in only]
        # Every kind once, before any comes again.
        rounds = chain.from_iterable(chance.sample(kinds, len(kinds)) for _ in range(count))
        moments = sorted(chance.randrange(len(self._world.plans) * 9 // 10 + 1) for _ in range(count))
        schedule = [
            (moment, name, chance.choice(targets), fault, chance.uniform(0.1, 2.5) * LEASE_SECONDS)
            for moment, (name, targets, fault) in zip(moments, rounds, strict=False)
        ]
        async with asyncio.TaskGroup() as group:
            for moment, *strike in schedule:
                await self._clients.progress(moment)
                group.create_task(self._strike(*strike))

    async def take_snapshot(self, moment):
        """Once this many jobs have ended, and while Redis meets no fault."""
        await self._clients.progress(moment)
        async with self._turns[self._world.redis]:
            self._world.history.add("snapshot")
            await self._world.redis.back_up()

    def _kinds(self):
        """Each has a name, its possible targets, and what it does to one for as long as it lasts."""
        world = self._world
        worker_link, api_link = [world.redis_links["worker"]], [world.redis_links["api"]]
        for name, roles in (("worker", world.workers), ("API", world.apis)):
            yield f"{name} SIGKILL", roles, _killed
            yield f"{name} SIGSTOP", roles, Role.frozen
            yield f"{name} SIGTERM", roles, _terminated
        yield "Redis SIGKILL", [world.redis], RedisSite.killed
        yield "worker cut off from Redis", worker_link, Relay.down
        yield "worker's writes to Redis delayed", worker_link, partial(Relay.silent, way="requests")
        yield "API cut off from Redis", api_link, Relay.down
        if world.layout.sentinel:
            yield "Redis fail-over", [world.redis], RedisSite.failed_over
        if world.layout.s3:
            yield "S3 outage", [world.s3_link], Relay.down
            yield "requests to S3 delayed", [world.s3_link], partial(Relay.silent, way="requests")
        else:
            yield "blob store full", [world.disk], SmallDisk.full
        yield "webhook receiver fails", [world.receiver], partial(_set, "statuses", REFUSALS)
        yield "settings change", [world.editions], self._rolled
        if world.hypervisors:
            yield "hypervisor errors and lost replies", world.hypervisors, partial(_set, "fault_rate", 0.3)
            yield "clones stall", world.hypervisors, partial(_set, "clone_seconds", 600)
            yield "instance outage", world.hypervisors, _outage
            yield "guest reboots", world.hypervisors, partial(self._harmed, "reboot")
        yield "model errors", [world.model], partial(_set, "troubles", ERRORS)
        yield "model hangs", [world.model], partial(_set, "troubles", HANGS)
        yield "link cut", [world.link_cutter], LinkCutter.cutting
        yield "guest dies", list(world.hosts.values()), partial(self._harmed, "stop")
        yield "runner SIGKILL", list(world.hosts.values()), partial(self._harmed, "kill_runner")
        if world.gitea:
            yield "Gitea refuses a worker", world.gitea_links, partial(_set, "is_down", True)
            yield "worker SIGKILL in mid-release", [world.gitea], partial(self._in_mid_release, _killed)
            yield "worker SIGSTOP in mid-release", [world.gitea], partial(self._in_mid_release, Role.frozen)

    async def _strike(self, name, target, fault, seconds):
        async with self._turns[target]:
            with suppress(_MissedError):
                self._need_jobs()
                since = time.time()
                async with fault(target):
                    record = self._world.history.add("fault", name=name, since=since, until=math.inf)
                    await asyncio.sleep(seconds)
                record.until = time.time()

    @asynccontextmanager
    async def _rolled(self, editions):
        """A worker and an API get new settings. Then another starts with the old ones, as if it were late."""
        world = self._world
        worker, api, late = world.workers[-1], world.apis[-1], self._chance.choice(world.followers)
        async with self._turns[worker]:
            await worker.end(signal.SIGTERM)
            await world.introduce_settings()
        await world.note_slots(self._clients.admin)
        for role, edition in ((api, editions.newest), (late, editions.previous)):
            async with self._turns[role]:
                await role.end(signal.SIGTERM)
                await role.start(edition)
        yield

    @asynccontextmanager
    async def _harmed(self, how, host):
        while not await host.harm(how):
            self._need_jobs()
            await asyncio.sleep(0.1)
        yield

    @asynccontextmanager
    async def _in_mid_release(self, fault, _gitea):
        """Holds back a request for a release, or its reply, until another worker may have taken over."""
        after = self._chance.random() < 0.5
        snags = [link.snag("POST", "/releases ", after) for link in self._world.gitea_links]
        try:
            while not any(caught := [snag.reached.is_set() for snag in snags]):
                self._need_jobs()
                await asyncio.sleep(0.1)
            worker = self._world.workers[caught.index(True)]
            for snag in compress(snags, (not each for each in caught)):
                snag.released.set()
            async with self._turns[worker], fault(worker):
                yield
                await asyncio.sleep(LEASE_SECONDS)
        finally:
            for snag in snags:
                snag.released.set()

    def _need_jobs(self):
        """A fault counts only if jobs are there to meet it."""
        if self._clients.are_done():
            raise _MissedError
