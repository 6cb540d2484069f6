"""Counters, limits, secrets and hints that hold across all workers."""

import asyncio
import secrets
from collections.abc import AsyncIterator, Callable
from contextlib import AbstractAsyncContextManager, asynccontextmanager, nullcontext, suppress

from guestyard.common.tasks import background, repeat
from guestyard.store.backend import Backend
from guestyard.types.errors import StoreUnavailableError

LOOK_SECONDS = 0.04


class Coordination:
    def __init__(self, backend: Backend) -> None:
        self._backend = backend

    async def count(self, name: str) -> int:
        """1, 2, 3 and so on, each to one caller."""
        return int((await self._backend.insist("count", name=name))["count"])

    async def secret(self, name: str) -> str:
        """A random secret, the same for every caller for as long as Redis keeps its data."""
        return str((await self._backend.run("secret", name=name, fresh=secrets.token_hex(32)))["secret"])

    async def note_link(self, guest_id: str, address: str | None, advice: str | None) -> None:
        """With `advice`, the guest is reached through its guest agent, and this says how to do better."""
        await self._backend.run("note_link", id=guest_id, address=address, advice=advice)

    @asynccontextmanager
    async def turn(
        self, name: str, limit: int, waiting: Callable[[], AbstractAsyncContextManager[object]] = nullcontext
    ) -> AsyncIterator[None]:
        """Wait in line for one of `limit` places. A dead holder's is free after one lease.

        `waiting` is entered around the wait, if there is one, and may raise to refuse it.
        """
        place = {"name": name, "limit": limit, "holder": secrets.token_hex(8)}
        try:
            line = await self._backend.insist("take_turn", **place)
            async with waiting() if line["ahead"] > 0 else nullcontext():
                while line["ahead"] > 0:
                    # The far end of a long line looks seldom.
                    await asyncio.sleep(min(LOOK_SECONDS * line["ahead"], line["renew_seconds"]))
                    line = await self._backend.insist("take_turn", **place)
            async with background(self._renew(place, line["renew_seconds"])):
                yield
        finally:
            with suppress(StoreUnavailableError):
                await self._backend.run("take_turn", **place, leave=True)

    async def _renew(self, place: dict[str, object], seconds: float) -> None:
        # Most turns are over before a renewal is due.
        await asyncio.sleep(seconds)
        await repeat("turn", lambda: self._backend.run("take_turn", **place), seconds)
