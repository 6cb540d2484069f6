import secrets

import pytest
from fakeredis import FakeAsyncRedis

from guestyard.settings import Settings
from guestyard.store import Store
from guestyard.store.backend import connect
from guestyard.types.jobs import Outcome
from guestyard.types.spec import JobSpec, Limits
from tests.rig.basics import until


class StoreDriver:
    """A store with no service around it. The test plays the workers."""

    def __init__(self, redis):
        self.redis = redis
        self.namespace = f"test-{secrets.token_hex(4)}"

    async def configure(self, surveyed=True, **values):
        settings = Settings.model_validate({"namespace": self.namespace, **values})
        self.store = Store(self.redis, settings)
        self.jobs, self.guests = self.store.jobs, self.store.guests
        await self.store.configure()
        for name in settings.instances if surveyed else ():
            await self.survey(name, strangers=0)

    async def survey(self, instance, **found):
        deployment, _ = await self.guests.records()
        await self.guests.surveyed(deployment, instance, **found)

    async def heartbeat(self, worker="w1", max_jobs=100):
        await self.store.intake(worker).renew([], max_jobs)

    async def submit(self, owner="ann", image="ubuntu", once=None, chat=None, seconds=100, **fields):
        spec = JobSpec(
            kind="task", task="Do it.", image=image, limits=Limits(seconds=seconds, steps=9), **fields
        )
        return await self.jobs.submit(owner, spec, once=once, chat=chat)

    async def state(self, job):
        return (await self.jobs.get(job.id)).state

    async def begin(self, worker="w1"):
        """The next ready job, running."""
        intake = self.store.intake(worker)
        (delivery,) = await intake.read(1, 1)
        attempt = await intake.begin(delivery)
        await self.guests.report(attempt.guest.id, attempt.token, "made")
        await attempt.record()
        return attempt

    async def upkeep(self):
        """Do all upkeep at once. Returns the guests as they were handed over."""
        due = await self.guests.take_upkeep("keeper", 1000, [])
        for guest in due:
            change = {"starting": "made", "paused": "paused"}.get(guest.state, "gone")
            await self.guests.report(guest.id, "keeper", change)
        return due

    async def finish(self, attempt):
        await attempt.finish(Outcome(state="done", reason="completed", report="Did it."))
        await self.upkeep()
        return await self.jobs.get(attempt.job.id)

    async def sweep_until(self, condition):
        async def look():
            await self.store.sweep()
            return await condition()

        return await until(look, what="a sweep to bring it about")

    async def sweep_to(self, job, state):
        async def look():
            # From the index, because reading the job itself obeys its cancel key.
            return [found for found in (await self.jobs.page(state=state)).jobs if found.id == job.id]

        return (await self.sweep_until(look))[0]

    async def take_over(self, worker):
        intake = self.store.intake(worker)
        (delivery,) = await self.sweep_until(lambda: intake.claim(5))
        return intake, delivery

    async def keys(self):
        return {
            key.removeprefix(f"{self.namespace}:") for key in await self.redis.keys(f"{self.namespace}:*")
        }


@pytest.fixture(params=["redis", "fakeredis"])
async def driver(request):
    real = request.param == "redis"
    client = (
        connect(request.getfixturevalue("redis_server").url)
        if real
        else FakeAsyncRedis(decode_responses=True)
    )
    async with client:
        yield StoreDriver(client)
