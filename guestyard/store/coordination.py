"""Counters, limits and secrets that hold across all workers."""

import asyncio
import random
import secrets
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

from guestyard.errors import StoreUnavailableError
from guestyard.store.backend import Backend
from guestyard.tasks import background, repeat


class Coordination:
    def __init__(self, backend: Backend) -> None:
        self._backend = backend

    async def count(self, name: str) -> int:
        """1, 2, 3 and so on, each to one caller."""
        return int((await self._backend.insist("count", name=name))["count"])

    async def secret(self, name: str) -> str:
        """A random secret, the same for every caller for as long as Redis keeps its data."""
        meta, field = self._backend.key("meta"), f"secret:{name}"
        async with self._backend.connection() as redis, redis.pipeline() as pipe:
            pipe.hsetnx(meta, field, secrets.token_hex(32))
            pipe.hget(meta, field)
            return str((await pipe.execute())[1])

    @asynccontextmanager
    async def turn(self, name: str, limit: int) -> AsyncIterator[None]:
        """Wait for one of `limit` places. A dead holder's is free after one lease."""
        place = {"name": name, "limit": limit, "holder": secrets.token_hex(8)}
        try:
            while not (granted := await self._backend.insist("take_turn", **place)):
                await asyncio.sleep(random.uniform(0.05, 0.2))
            renewal = repeat(
                "turn", lambda: self._backend.run("take_turn", **place), granted["renew_seconds"]
            )
            async with background(renewal):
                yield
        finally:
            with suppress(StoreUnavailableError):
                await self._backend.run("take_turn", **place, leave=True)
