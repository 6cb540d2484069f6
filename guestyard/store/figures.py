"""The deployment's own counters and ages, which one process at a time may report."""

import secrets

from pydantic import BaseModel

from guestyard.store.backend import Backend


class Memory(BaseModel):
    """Bytes, as Redis's INFO names them. A `maxmemory` of 0 is no limit."""

    used_memory: int
    maxmemory: int = 0


class Figures(BaseModel):
    counts: dict[str, int]
    buckets: list[float]
    ages: dict[str, float]
    ready: int
    off_the_clock: int
    kept: int
    memory: Memory

    def count(self, *name: object) -> int:
        return self.counts.get("|".join(map(str, name)), 0)

    def series(self, name: str) -> list[tuple[str, ...]]:
        """The label values under which a counter has counted."""
        return [tuple(key.split("|")[1:]) for key in self.counts if key.startswith(f"{name}|")]


class Reporter:
    def __init__(self, backend: Backend) -> None:
        self._backend = backend
        self._name = secrets.token_hex(8)

    async def read(self) -> Figures | None:
        """None if another process is the reporter."""
        reply = await self._backend.run("metrics", process=self._name, read=True)
        if not reply:
            return None
        async with self._backend.connection() as redis:
            memory = await redis.info("memory")
        return Figures(**reply | {"counts": dict(reply["counts"]), "memory": memory})

    async def stay(self) -> None:
        await self._backend.run("metrics", process=self._name)

    async def leave(self) -> None:
        await self._backend.run("metrics", process=self._name, leave=True)
