"""arq's Worker, with the store as its intake. All use of arq's internals is in this file.

Stock arq polls a sorted set and locks a job for its whole time-out. Here the store delivers, and its lease is
the lock. arq still runs each attempt and each follow-up, with its hooks. A backstop ends one that hangs.
"""

import asyncio
import dataclasses
import json
import math
import secrets
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, closing
from typing import Any, cast

from arq.connections import ArqRedis
from arq.constants import job_key_prefix
from arq.jobs import serialize_job
from arq.utils import timestamp_ms
from arq.worker import Worker, func

from guestyard.common.tasks import cancel_all, repeat, wait_for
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

    def _cancel(self, job_id: str) -> None:
        if task := self.job_tasks.get(job_id):
            task.cancel()

    def _start(self, job_id: str, fields: dict[str, Any]) -> None:
        self.tasks[job_id] = asyncio.create_task(self._run(job_id, fields))

    async def _run(self, job_id: str, fields: dict[str, Any]) -> None:
        # arq's job is one hold.
        now = timestamp_ms()
        payload = serialize_job(self._function, (), fields, None, now, serializer=_to_json)
        self._payloads.waiting[job_id] = payload
        try:
            await self.run_job(job_id, now)
        finally:
            del self.tasks[job_id]
            self.wake.set()

    async def finish_job(self, job_id: str, *_how: object, **_named: object) -> None:
        """Only the store ends a job or a follow-up, and its holder has told it."""


class StreamWorker(_LeasedWorker):
    """Runs attempts, which the ready stream delivers.

    Each is an arq job, here called a place. One is started ahead and waits for its delivery, so that arq's
    own part does not delay the attempt.
    """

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
        super().__init__(backend, "attempt", self._run_place, max_jobs, math.inf)
        self._backstop_seconds = backstop_seconds
        self._intake = intake
        self._run_attempt = run_attempt
        self._open_place: asyncio.Future[Delivery] | None = None
        self._deliveries: dict[str, asyncio.Future[Delivery]] = {}
        self._places_by_token: dict[str, str] = {}
        self._next_claim = 0.0

    async def main(self) -> None:
        """Take jobs until cancelled, then cancel the attempts."""
        try:
            await repeat("intake", self._take_jobs, 0)
        finally:
            await cancel_all(self.tasks.values())

    def abort(self, token: str) -> None:
        if place := self._places_by_token.get(token):
            self._cancel(place)

    async def _take_jobs(self) -> None:
        free = self.max_jobs - len(self.tasks) + (self._open_place is not None)
        if free <= 0:
            self.wake.clear()
            await wait_for(self.wake, BLOCK_SECONDS)
            return
        self._open_place = self._open_place or self._new_place()
        if time.monotonic() >= self._next_claim:
            try:
                deliveries = await self._intake.claim(free)
            finally:
                # Counted from the claim's end, so that a read follows it however slow Redis is.
                self._next_claim = time.monotonic() + BLOCK_SECONDS
        else:
            deliveries = await self._intake.read(free, BLOCK_SECONDS)
        for delivery in deliveries:
            (self._open_place or self._new_place()).set_result(delivery)
            self._open_place = None
        # The attempts start before anything else is done here.
        await asyncio.sleep(0)

    def _new_place(self) -> asyncio.Future[Delivery]:
        place = secrets.token_hex(8)
        self._deliveries[place] = asyncio.get_running_loop().create_future()
        self._start(place, {"place": place})
        return self._deliveries[place]

    async def _run_place(self, fields: dict[str, Any]) -> None:
        async with asyncio.timeout(None) as timeout:
            delivery = await self._deliveries.pop(fields["place"])
            self._places_by_token[delivery.token] = fields["place"]
            try:
                attempt = await self._intake.begin(delivery)
                with closing(_Backstop(attempt, self._backstop_seconds, timeout)):
                    await self._run_attempt(attempt)
            except LeaseLostError:
                return
            finally:
                del self._places_by_token[delivery.token]


class _Backstop:
    """Ends the time-out once the attempt has been silent for so many seconds."""

    def __init__(self, attempt: Attempt, seconds: float, timeout: asyncio.Timeout) -> None:
        self._attempt, self._seconds, self._timeout = attempt, seconds, timeout
        self._timer = asyncio.get_running_loop().call_later(seconds, self._look)

    def close(self) -> None:
        self._timer.cancel()

    def _look(self) -> None:
        if (left := self._seconds - self._attempt.silent_seconds()) > 0:
            self._timer = asyncio.get_running_loop().call_later(left, self._look)
        else:
            self._timeout.reschedule(0)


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
            self._cancel(token)
        for follow_up in taken:
            self._start(follow_up.token, follow_up.model_dump())
