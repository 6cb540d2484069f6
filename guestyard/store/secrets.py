"""The secrets of jobs and saved agents. They are kept apart, so that no view of either can hold one."""

import json
from collections.abc import Awaitable
from typing import cast

from guestyard.store.backend import Backend
from guestyard.types.jobs import Job
from guestyard.types.masks import Masks


class SecretStore:
    def __init__(self, backend: Backend) -> None:
        self._backend = backend

    async def of_job(self, job: Job) -> dict[str, str]:
        """None are left once it has ended."""
        if not job.secret_names:
            return {}
        async with self._backend.connection() as redis:
            return dict(json.loads(await redis.get(self._backend.key("secrets", job.id)) or "{}"))

    async def masks_of(self, job: Job) -> Masks:
        return Masks((await self.of_job(job)).items())

    async def deletions(self) -> int:
        """How often secrets have been deleted. Redis's files have them until they are next rewritten."""
        async with self._backend.connection() as redis:
            count = redis.hget(self._backend.key("meta"), "secrets_deleted")
            return int(await cast(Awaitable[str | None], count) or 0)
