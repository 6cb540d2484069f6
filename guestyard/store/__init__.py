"""All that Guestyard keeps in Redis. The scripts in lua/ make every change, and describe their keys."""

from typing import NoReturn

from redis.asyncio import Redis

from guestyard.common.tasks import background, repeat
from guestyard.settings import Settings
from guestyard.store.agents import AgentStore
from guestyard.store.agreement import Agreement
from guestyard.store.backend import Backend
from guestyard.store.calls import CallStore
from guestyard.store.coordination import Coordination
from guestyard.store.follow_ups import FollowUpStore
from guestyard.store.guests import GuestStore
from guestyard.store.intake import Intake
from guestyard.store.jobs import JobStore
from guestyard.store.levers import Levers
from guestyard.store.needs import abilities_of
from guestyard.store.owners import OwnerStore
from guestyard.store.rules import Rules
from guestyard.store.secrets import SecretStore
from guestyard.store.steering import Steering
from guestyard.store.uploads import UploadStore

SWEEP_SECONDS = 0.2


class Store:
    def __init__(self, redis: Redis, settings: Settings) -> None:
        self.backend = Backend(redis, settings.namespace, Rules.of(settings), abilities_of(settings))
        self.jobs = JobStore(self.backend)
        self.agents = AgentStore(self.backend)
        self.secrets = SecretStore(self.backend)
        self.guests = GuestStore(self.backend)
        self.follow_ups = FollowUpStore(self.backend)
        self.uploads = UploadStore(self.backend, settings.files)
        self.owners = OwnerStore(self.backend)
        self.steering = Steering(self.backend)
        self.calls = CallStore(self.backend)
        self.levers = Levers(self.backend)
        self.coordination = Coordination(self.backend)

    def intake(self, worker: str) -> Intake:
        return Intake(self.backend, worker)

    async def configure(self, host: str | None = None, forget_host: bool = False) -> None:
        """Make this process's rules the deployment's, unless they have been replaced."""
        await self.backend.configure(host, forget_host)

    async def rules(self) -> Rules:
        return Rules.model_validate_json((await self.backend.run("rules"))["rules"])

    async def expired(self, removed: list[str]) -> list[str]:
        """Some of what has expired and may have blobs, as job:ID or upload:ID. Forgets the `removed`."""
        return list((await self.backend.run("expired", removed=removed))["expired"])

    async def sweep(self) -> None:
        await self.backend.run("sweep")

    async def keep_sweeping(self) -> NoReturn:
        """Every process does, for as long as it counts as live."""
        async with background(Agreement(self.backend).run()):
            await repeat("sweep", self.sweep, SWEEP_SECONDS)
