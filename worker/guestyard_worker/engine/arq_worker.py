"""arq's Worker, with the store as its intake. All use of arq's internals is in this file.

Stock arq polls a sorted set and locks a job for its whole time-out. Here the store delivers, and its lease is
the lock. arq still runs each attempt and each follow-up, with its hooks. A backstop ends one that hangs.
"""

import asyncio
import dataclasses
import json
import math
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from typing import Any, cast

from arq.connections import ArqRedis
from arq.constants import job_key_prefix
from arq.jobs import serialize_job
from arq.utils import timestamp_ms
from arq.worker import Worker, func

from guestyard.common.tasks import background, cancel_all, repeat, wait_for
from guestyard.store.attempt import Attempt
from guestyard.store.backend import Backend
from guestyard.store.follow_ups import FollowUp, FollowUpStore
from guestyard.store.intake import Delivery, Intake
from guestyard.types.errors import LeaseLostError

BLOCK_SECONDS = 0.5
DRAIN_SECONDS = 0.5


def _to_json(data: dict[str, Any]) -> bytes:
    return json.dumps(data, default=repr).encode()


class _Payloads:
    """Takes the place of arq's Redis, which `run_job` uses only to load a payload and to count its tries.

    A payload is made and run in one process, so a trip through Redis would only delay each start.
    """

    def __init__(self) -> None:
        self.waiting: dict[str, bytes] = {}

    @asynccontextmanager
    async def pipeline(self, transaction: bool) -> AsyncIterator["_Loading"]:
        yield _Loading(self.waiting)


@dataclasses.dataclass
class _Loading:
    payloads: dict[str, bytes]
    key: str = ""

    def get(self, key: str) -> None:
        self.key = key

    def incr(self, key: str) -> None:
        """Every hold is a first try."""

    def expire(self, key: str, seconds: int) -> None:
        pass

    async def execute(self) -> tuple[bytes, int, None]:
        return self.payloads.pop(self.key.removeprefix(job_key_prefix)), 1, None


class _LeasedWorker(Worker):
    """Work that ends without telling the store is no longer renewed, so another worker claims it."""

    def __init__(
        self,
        backend: Backend,
        name: str,
        run: Callable[[dict[str, Any]], Awaitable[None]],
        max_jobs: int,
        backstop_seconds: float,
    ) -> None:
        async def function(ctx: dict[Any, Any], *args: Any, **fields: Any) -> None:
            await run(fields)

        self._payloads = _Payloads()
        super().__init__(
            functions=[func(function, name=name)],
            queue_name=backend.key("arq"),
            redis_pool=cast(ArqRedis, self._payloads),
            handle_signals=False,
            max_jobs=max_jobs,
            job_timeout=backstop_seconds,
            keep_result=0,
            job_serializer=_to_json,
            job_deserializer=json.loads,
        )
        self._function = name
        self.wake = asyncio.Event()

    def abort(self, token: str) -> None:
        if task := self.job_tasks.get(token):
            task.cancel()

    def _start(self, token: str, fields: dict[str, Any]) -> None:
        self.tasks[token] = asyncio.create_task(self._run(token, fields))

    async def _run(self, token: str, fields: dict[str, Any]) -> None:
        # arq's job is one hold, under its token.
        now = timestamp_ms()
        payload = serialize_job(self._function, (), fields, None, now, serializer=_to_json)
        self._payloads.waiting[token] = payload
        try:
            await self.run_job(token, now)
        finally:
            del self.tasks[token]
            self.wake.set()

    async def finish_job(self, job_id: str, *_how: object, **_named: object) -> None:
        """Only the store ends a job or a follow-up, and its holder has told it."""


class StreamWorker(_LeasedWorker):
    """Runs attempts, which the ready stream delivers."""

    def __init__(
        self,
        backend: Backend,
        intake: Intake,
        run_attempt: Callable[[Attempt], Awaitable[None]],
        *,
        max_jobs: int,
        backstop_seconds: float,
    ) -> None:
        # arq's own time-out would also count the time that a job waits for its turn, or for Redis.
        super().__init__(backend, "attempt", self._run_once_begun, max_jobs, math.inf)
        self._backstop_seconds = backstop_seconds
        self._intake = intake
        self._run_attempt = run_attempt
        self._beginning: dict[str, asyncio.Task[Attempt | None]] = {}
        self._next_claim = 0.0

    async def main(self) -> None:
        """Take jobs until cancelled, then cancel the attempts."""
        try:
            await repeat("intake", self._take_jobs, 0)
        finally:
            await cancel_all([*self.tasks.values(), *self._beginning.values()])

    async def _take_jobs(self) -> None:
        free = self.max_jobs - len(self.tasks)
        if free <= 0:
            self.wake.clear()
            await wait_for(self.wake, BLOCK_SECONDS)
            return
        if time.monotonic() >= self._next_claim:
            try:
                deliveries = await self._intake.claim(free)
            finally:
                # Counted from the claim's end, so that a read follows it however slow Redis is.
                self._next_claim = time.monotonic() + BLOCK_SECONDS
        else:
            deliveries = await self._intake.read(free, BLOCK_SECONDS)
        for delivery in deliveries:
            # First, so that arq does its own part while Redis answers.
            self._beginning[delivery.token] = asyncio.create_task(self._begin(delivery))
            self._start(delivery.token, {"token": delivery.token})

    async def _begin(self, delivery: Delivery) -> Attempt | None:
        with suppress(LeaseLostError):
            return await self._intake.begin(delivery)
        return None

    async def _run_once_begun(self, fields: dict[str, Any]) -> None:
        if attempt := await self._beginning.pop(fields["token"]):
            async with asyncio.timeout(None) as backstop, background(self._end_if_stuck(attempt, backstop)):
                await self._run_attempt(attempt)

    async def _end_if_stuck(self, attempt: Attempt, backstop: asyncio.Timeout) -> None:
        while (left := self._backstop_seconds - attempt.silent_seconds()) > 0:
            await asyncio.sleep(left)
        backstop.reschedule(0)


class FollowUpWorker(_LeasedWorker):
    """Runs follow-ups. It has places of its own in each lane, so attempts cannot crowd them out."""

    def __init__(
        self,
        backend: Backend,
        run_try: Callable[[FollowUp], Awaitable[None]],
        *,
        per_lane: int,
        poll_seconds: float,
        backstop_seconds: float,
    ) -> None:
        super().__init__(
            backend, "follow_up", lambda fields: run_try(FollowUp(**fields)), per_lane, backstop_seconds
        )
        self._store = FollowUpStore(backend)
        self._poll_seconds = poll_seconds
        self._held: list[FollowUp] = []

    async def main(self) -> None:
        """Take follow-ups until cancelled. A dropped one waits a lease, so each gets a moment to end."""
        try:
            await repeat("follow_ups", self._take, self._poll_seconds, self.wake)
        finally:
            try:
                if self.tasks:
                    await asyncio.wait(self.tasks.values(), timeout=DRAIN_SECONDS)
            finally:
                await cancel_all(self.tasks.values())

    async def _take(self) -> None:
        self._held = [each for each in self._held if each.token in self.tasks]
        taken, lost = await self._store.take(self._held, self.max_jobs)
        self._held += taken
        for token in lost:
            self.abort(token)
        for follow_up in taken:
            self._start(follow_up.token, follow_up.model_dump())
