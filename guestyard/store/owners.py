"""What Redis has on each owner apart from jobs: their usage, and the steps of forgetting them."""

import json
from collections.abc import AsyncIterator, Awaitable
from typing import cast

from guestyard.store.backend import Backend, Reply
from guestyard.store.follow_ups import TRY_SECONDS
from guestyard.store.jobs import digest
from guestyard.types.owners import OwnerUsage

# A try, and then what Gitea still does for its last request.
_RELEASE_SECONDS = TRY_SECONDS + 300


class OwnerStore:
    def __init__(self, backend: Backend) -> None:
        self._backend = backend

    async def names(self) -> list[str]:
        """Of all who have submitted a job or an upload."""
        found: list[str] = []
        while batch := await self._batch(skip=len(found)):
            found += batch
        return found

    async def usage(self, owners: list[str]) -> list[OwnerUsage]:
        """Without the storage, which only the blob store knows."""
        # For its counting of the jobs of earlier versions.
        await self._batch(skip=0)
        return [_usage(owner, await self._backend.run("usage", owner=owner)) for owner in owners]

    async def hold_back(self, owner: str) -> None:
        """Refuse the owner's new jobs for the next minute, or until `forget`."""
        await self._backend.run("forget", owner=owner, step="hold")

    async def jobs_run_as(self, owner: str) -> list[str]:
        """The ids of the live ones, whoever owns them. Those that hold a guest come last."""
        return list(reversed((await self._backend.run("forget", owner=owner, step="lent"))["ids"]))

    async def drop_follow_ups(self, owner: str) -> None:
        """Each has a copy of its job, and can outlast it."""
        for lane in (f"webhook:{owner.partition('/')[0]}", "release:gitea"):
            async for follow_up in self._follow_ups_in(lane):
                async with self._backend.connection() as redis:
                    key = self._backend.key("follow-up", follow_up)
                    data = json.loads(await cast(Awaitable[str | None], redis.hget(key, "data")) or "{}")
                if "view" in data and data["view"]["record"]["owner"] == owner:
                    await self._backend.run("forget", owner=owner, step="drop", follow_up=follow_up)

    async def forget(self, owner: str) -> bool:
        """The last step. True if workers will remove the owner's repositories from Gitea."""
        reply = await self._backend.run(
            "forget", owner=owner, step="finish", removal=f"{digest(owner)}-removal", seconds=_RELEASE_SECONDS
        )
        return "gitea" in reply

    async def _batch(self, skip: int) -> list[str]:
        while "counting" in (reply := await self._backend.run("owners", skip=skip)):
            pass
        return list(reply["owners"])

    async def _follow_ups_in(self, lane: str) -> AsyncIterator[str]:
        # Not by range, because each try gives a follow-up another place.
        cursor = None
        while cursor != 0:
            async with self._backend.connection() as redis:
                cursor, found = await redis.zscan(
                    self._backend.key("follow-ups", lane), cursor or 0, count=200
                )
            for follow_up, _ in found:
                yield follow_up


def _usage(owner: str, sums: Reply) -> OwnerUsage:
    return OwnerUsage(owner=owner, guest_seconds=sums.pop("guest_ms", 0) / 1000, **sums)
