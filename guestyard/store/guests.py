"""The guest ledger, as the pool and the API use it."""

import json
from collections import Counter
from collections.abc import Awaitable, Iterable, Sequence
from dataclasses import dataclass
from typing import Literal, cast

from guestyard.store.attempt import Attempt
from guestyard.store.backend import Backend, Reply
from guestyard.store.rules import InstanceRule, Rules
from guestyard.types.guests import GuestRecord, PoolGuest, PoolImage, PoolInstance, PoolStatus, PoolWorker

_UNSURVEYED = {"problem": "No worker has counted this instance's guests yet."}

# See begin_survey.lua.
SurveyClaim = Literal["if_free", "always", "none"]


@dataclass(frozen=True)
class Ledger:
    """The ids of all guests, and of those that should be running at one instance."""

    deployment: str
    recorded: set[str]
    made: set[str]


class GuestStore:
    def __init__(self, backend: Backend) -> None:
        self._backend = backend

    async def take_upkeep(
        self, token: str, count: int, holds: Iterable[tuple[str, str]]
    ) -> list[GuestRecord]:
        """Take guests that need work under `token`, and renew the (guest, token) pairs in hand."""
        renewed = [{"id": guest_id, "token": held} for guest_id, held in holds]
        reply = await self._backend.run(
            "take_upkeep", token=token, count=count, holds=renewed, abilities=self._backend.abilities
        )
        return [GuestRecord(**view) for view in reply["guests"]]

    async def intend(self, guest_id: str, token: str, handle: str) -> None:
        await self._backend.insist("report_guest", id=guest_id, token=token, change="intent", handle=handle)

    async def report(
        self, guest_id: str, token: str, change: Literal["made", "paused", "resumed", "failed", "gone"]
    ) -> None:
        await self._backend.insist("report_guest", id=guest_id, token=token, change=change)

    async def begin_last_save(self, guest: GuestRecord, token: str) -> Attempt | None:
        """A hold on the guest's job under its keeper's token, unless its work is no longer to be saved."""
        reply = await self._backend.insist("last_save", id=guest.job, token=token, begin=True)
        return Attempt(self._backend, token, reply["job"]) if reply else None

    async def records(self) -> tuple[str, list[GuestRecord]]:
        """The deployment's id, and all its guests."""
        reply = await self._backend.run("guests")
        return reply["deployment"], [GuestRecord(**view) for view in reply["guests"]]

    async def ids(self) -> set[str]:
        async with self._backend.connection() as redis:
            return await cast(Awaitable[set[str]], redis.smembers(self._backend.key("guests")))

    async def begin_survey(self, instance: str, surveyor: str, claim: SurveyClaim) -> Ledger | None:
        """None if the instance is another worker's to survey."""
        reply = await self._backend.run("begin_survey", instance=instance, surveyor=surveyor, claim=claim)
        return Ledger(reply["deployment"], set(reply["recorded"]), set(reply["made"])) if reply else None

    async def surveyed(
        self,
        deployment: str,
        instance: str,
        *,
        strangers: int | None = None,
        dead: Sequence[str] = (),
        problem: str | None = None,
        foreign: Sequence[str] | None = None,
    ) -> list[str]:
        """`foreign` are other deployments' ids. Returns those whose guests an admin wants destroyed."""
        reply = await self._backend.run(
            "survey",
            deployment=deployment,
            instance=instance,
            strangers=strangers,
            dead=dead,
            problem=problem,
            foreign=foreign,
        )
        return list(reply.get("purge", ()))

    async def status(self, owner: str | None = None) -> PoolStatus:
        """With an owner, only that owner's jobs are named."""
        reply = await self._backend.run("pool")
        rules = Rules.model_validate_json(reply["rules"])
        records = sorted((GuestRecord(**view) for view in reply["guests"]), key=lambda guest: guest.id)
        surveys, workers = dict(reply["surveys"]), dict(reply["workers"])
        return PoolStatus(
            deployment=reply["deployment"],
            max_guests=rules.limits.guests,
            max_guests_per_owner=rules.limits.guests_per_owner,
            jobs=reply["jobs"],
            paused="paused" in reply,
            processes_with_other_settings=reply.get("dissenters", 0),
            instances=[
                _instance(rule, surveys.get(rule.name, _UNSURVEYED), records, rule.name in reply["drained"])
                for rule in rules.instances
            ],
            guests=[_guest(guest, owner) for guest in records],
            workers=[PoolWorker(name=name, **json.loads(load)) for name, load in sorted(workers.items())],
        )


def _guest(guest: GuestRecord, viewer: str | None) -> PoolGuest:
    holder = {"job_id": guest.job, "owner": guest.owner} if viewer in (None, guest.owner) else {}
    return PoolGuest(**guest.model_dump(exclude={"owner"}) | holder, has_job=guest.job is not None)


def _instance(rule: InstanceRule, survey: Reply, records: list[GuestRecord], drained: bool) -> PoolInstance:
    taken = Counter(guest.image for guest in records if guest.instance == rule.name)
    return PoolInstance(
        name=rule.name,
        provider=rule.provider,
        healthy="problem" not in survey,
        problem=survey.get("problem"),
        link=survey.get("link"),
        link_advice=survey.get("link_advice"),
        max_guests=rule.max_guests,
        guests=taken.total(),
        drained=drained,
        foreign_deployments=survey.get("foreign", "").split(),
        foreign_guests=survey.get("strangers", 0),
        images=[PoolImage(**image.model_dump(), guests=taken[image.name]) for image in rule.images],
    )
