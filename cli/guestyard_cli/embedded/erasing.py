"""Takes deleted secrets out of our own Redis's files, which keep every write until they are rewritten."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

from guestyard.common.tasks import background, repeat
from guestyard.store import Store
from guestyard.types.errors import StoreUnavailableError

LOOK_SECONDS = 2
LAST_SECONDS = 10


class _Eraser:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._erased = 0

    async def erase(self) -> None:
        if (deletions := await self._store.secrets.deletions()) == self._erased:
            return
        # A rewrite that is under way may have begun before the deletion.
        await self._wait_for_rewrite()
        async with self._store.backend.connection() as redis:
            await redis.bgrewriteaof()
        if await self._wait_for_rewrite():
            self._erased = deletions

    async def _wait_for_rewrite(self) -> bool:
        """Whether the last one succeeded."""
        while True:
            async with self._store.backend.connection() as redis:
                info = await redis.info("persistence")
            if not (info["aof_rewrite_in_progress"] or info["aof_rewrite_scheduled"]):
                return bool(info["aof_last_bgrewrite_status"] == "ok")
            await asyncio.sleep(0.05)


@asynccontextmanager
async def erasing_deleted_secrets(store: Store) -> AsyncIterator[None]:
    """Within seconds of each deletion, and once more as the block ends."""
    eraser = _Eraser(store)
    async with background(repeat("erasing_secrets", eraser.erase, LOOK_SECONDS)):
        yield
    # Otherwise the next start does it.
    with suppress(TimeoutError, StoreUnavailableError):
        async with asyncio.timeout(LAST_SECONDS):
            await eraser.erase()
