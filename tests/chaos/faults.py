"""The faults, and when a seed lets each fall. Those with different targets overlap."""

import asyncio
import random
import signal
from collections import defaultdict
from contextlib import asynccontextmanager, suppress
from functools import partial

from tests.chaos.hypervisor import Machine
from tests.chaos.model import ERRORS, HANGS
from tests.chaos.world import LEASE_SECONDS

LOOKS_FOR_A_VICTIM = 200


class _MissedError(Exception):
    """The fault found nothing to hurt."""


@asynccontextmanager
async def _ended(number, role):
    await role.end(number)
    yield
    await role.start()


@asynccontextmanager
async def _redis_killed(redis):
    redis.kill()
    yield
    await asyncio.to_thread(redis.start)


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


async def _harm_a_guest(harm, pve):
    """Runs on the stand-in's thread. False if no guest is in mid-command."""
    victims = [vm for vm in pve.guests() if vm.running and not (vm.paused or vm.lock.locked())]
    for vm in victims:
        if vm.machine.is_in_a_command():
            async with vm.lock:
                pve.history.add("harmed", vm=vm.machine.vm, how=harm.__name__)
                await harm(vm.machine)
            return True
    return False


@asynccontextmanager
async def _harmed(harm, pve):
    for _ in range(LOOKS_FOR_A_VICTIM):
        if await asyncio.to_thread(pve.run, _harm_a_guest(harm, pve)):
            break
        await asyncio.sleep(0.05)
    else:
        raise _MissedError
    yield


def _kinds(world):
    """For each kind, its possible targets and what it does to one for as long as it lasts."""
    worker_link, api_link = [world.redis_links["worker"]], [world.redis_links["api"]]
    kinds = {
        "worker SIGKILL": (world.workers, partial(_ended, signal.SIGKILL)),
        "worker SIGSTOP": (world.workers, lambda role: role.frozen()),
        "worker SIGTERM": (world.workers, partial(_ended, signal.SIGTERM)),
        "API SIGKILL": (world.apis, partial(_ended, signal.SIGKILL)),
        "API SIGSTOP": (world.apis, lambda role: role.frozen()),
        "API SIGTERM": (world.apis, partial(_ended, signal.SIGTERM)),
        "Redis SIGKILL": ([world.redis], _redis_killed),
        "worker cut off from Redis": (worker_link, lambda link: link.down()),
        "worker's writes to Redis delayed": (worker_link, lambda link: link.silent("requests")),
        "API cut off from Redis": (api_link, lambda link: link.down()),
        "hypervisor errors and lost replies": (world.hypervisors, partial(_set, "fault_rate", 0.3)),
        "clones stall": (world.hypervisors, partial(_set, "clone_seconds", 600)),
        "instance outage": (world.hypervisors, _outage),
        "model errors": ([world.model], partial(_set, "troubles", ERRORS)),
        "model hangs": ([world.model], partial(_set, "troubles", HANGS)),
        "guest dies": (world.hypervisors, partial(_harmed, Machine.stop)),
        "guest reboots": (world.hypervisors, partial(_harmed, Machine.reboot)),
        "runner SIGKILL": (world.hypervisors, partial(_harmed, Machine.kill_runner)),
    }
    if world.gitea:
        kinds["Gitea cut off"] = ([world.gitea_link], lambda link: link.down())
        kinds["Gitea's replies delayed"] = ([world.gitea_link], lambda link: link.silent("replies"))
    return kinds


class Faults:
    """Paced by the jobs and not by the clock, so that a slow machine meets as many as a fast one."""

    def __init__(self, world, seed, count, only=None):
        self._world = world
        self._kinds = {name: kind for name, kind in _kinds(world).items() if not only or name in only}
        self._chance = random.Random(f"faults {seed}")
        self._count = count
        self._turns = defaultdict(asyncio.Lock)

    async def run(self, clients):
        """Ends once the last fault is mended."""
        total = len(self._world.plans)
        moments = sorted(self._chance.randrange(total) for _ in range(self._count))
        async with asyncio.TaskGroup() as group:
            for moment, name in zip(moments, self._names(), strict=False):
                target = self._chance.choice(self._kinds[name][0])
                seconds = self._chance.uniform(0.1, 2.5) * LEASE_SECONDS
                await clients.progress(moment)
                group.create_task(self._strike(name, target, seconds, clients))

    def _names(self):
        """Every kind once, before any comes again."""
        while True:
            yield from self._chance.sample(list(self._kinds), len(self._kinds))

    async def _strike(self, name, target, seconds, clients):
        targets, fault = self._kinds[name]
        async with self._turns[target]:
            # A fault counts only if jobs were there to meet it.
            if clients.are_done():
                return
            with suppress(_MissedError):
                async with fault(target):
                    self._world.history.add("fault", name=name, target=targets.index(target), seconds=seconds)
                    await asyncio.sleep(seconds)
