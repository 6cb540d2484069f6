"""Tells the store which rules this process has, so that the newest stay in force. See agreement.lua."""

import asyncio
import secrets
from contextlib import suppress
from typing import NoReturn

import structlog

from guestyard.common.tasks import repeat
from guestyard.store.backend import Backend, Reply
from guestyard.store.rules import Rules
from guestyard.types.errors import GuestyardError

log = structlog.get_logger()

BEATS_PER_LEASE = 4
GOODBYE_SECONDS = 1


class Agreement:
    def __init__(self, backend: Backend) -> None:
        self._backend = backend
        self._name = secrets.token_hex(8)
        self._started_at: int | None = None
        self._other_rules: str | None = None

    async def run(self) -> NoReturn:
        try:
            await repeat("agreement", self.beat, self._backend.rules.lease_seconds / BEATS_PER_LEASE)
        finally:
            # Otherwise it counts as live for one more lease.
            with suppress(GuestyardError, TimeoutError):
                async with asyncio.timeout(GOODBYE_SECONDS):
                    await self.leave()

    async def beat(self) -> None:
        reply = await self._tell()
        self._backend.rank, self._started_at = reply["rank"], reply["started_at"]
        before, self._other_rules = self._other_rules, reply.get("in_force")
        if self._other_rules and self._other_rules != before:
            differing = self._backend.rules.differences(Rules.model_validate_json(self._other_rules))
            log.warning("settings_not_in_force", differing=differing)
        elif before and not self._other_rules:
            log.warning("settings_back_in_force")

    async def leave(self) -> None:
        await self._tell(leave=True)

    async def _tell(self, leave: bool = False) -> Reply:
        backend = self._backend
        return await backend.run(
            "agree",
            process=self._name,
            started_at=self._started_at,
            lease_seconds=backend.rules.lease_seconds,
            leave=leave,
            **backend.own_rules(),
        )


async def rules_in_force(backend: Backend) -> tuple[Rules, int] | None:
    """With the number of processes that have others. Unlike a script, this never sets up a deployment."""
    async with backend.connection() as redis:
        names = ("rules_id", "rules", "dissenters")
        rules_id, rules, dissenters = await redis.execute_command("HMGET", backend.key("meta"), *names)
    return (Rules.model_validate_json(rules), int(dissenters or 0)) if rules_id else None
