"""arq's Worker with a Redis Streams intake. All use of arq's internals is in this file.

Stock arq polls a sorted set and locks a job for its whole time-out. Here the ready stream delivers and
the store's lease is the lock. arq still runs each attempt, with its hooks and a backstop time-out.
"""

import asyncio
import dataclasses
import json
import time
from collections.abc import Awaitable, Callable
from typing import Any

import structlog
from arq.connections import ArqRedis
from arq.constants import job_key_prefix, retry_key_prefix
from arq.jobs import serialize_job
from arq.utils import timestamp_ms
from arq.worker import Worker, func

from guestyard.errors import StoreUnavailableError
from guestyard.store.backend import Backend, translated
from guestyard.store.intake import Delivery, Intake
from guestyard.tasks import cancel_all, repeat, wait_for

log = structlog.get_logger()

FUNCTION = "attempt"
BLOCK_SECONDS = 0.5
PAYLOAD_SECONDS = 60


def _to_json(data: dict[str, Any]) -> bytes:
    return json.dumps(data, default=repr).encode()


class StreamWorker(Worker):
    """An attempt that ends without telling the store is no longer renewed, so another worker claims it."""

    def __init__(
        self,
        backend: Backend,
        intake: Intake,
        run_attempt: Callable[[Delivery], Awaitable[None]],
        *,
        max_jobs: int,
        backstop_seconds: float,
    ) -> None:
        async def attempt(ctx: dict[Any, Any], *args: Any, **delivery: Any) -> None:
            await run_attempt(Delivery(**delivery))

        super().__init__(
            functions=[func(attempt, name=FUNCTION)],
            queue_name=backend.key("arq"),
            redis_pool=ArqRedis(backend.redis.connection_pool),
            on_job_start=self._forget_payload,
            handle_signals=False,
            max_jobs=max_jobs,
            job_timeout=backstop_seconds,
            keep_result=0,
            job_serializer=_to_json,
            job_deserializer=json.loads,
        )
        self._intake = intake
        self._slot_freed = asyncio.Event()
        self._next_claim = 0.0

    async def main(self) -> None:
        """Take jobs until cancelled, then cancel the attempts."""
        try:
            await repeat("intake", self._take_jobs, 0)
        finally:
            await cancel_all(self.tasks.values())

    def abort(self, token: str) -> None:
        if task := self.job_tasks.get(token):
            task.cancel()

    async def _take_jobs(self) -> None:
        free = self.max_jobs - len(self.tasks)
        if free <= 0:
            self._slot_freed.clear()
            await wait_for(self._slot_freed, BLOCK_SECONDS)
        elif time.monotonic() >= self._next_claim:
            self._next_claim = time.monotonic() + BLOCK_SECONDS
            self._start(await self._intake.claim(free))
        else:
            self._start(await self._intake.read(free, BLOCK_SECONDS))

    def _start(self, deliveries: list[Delivery]) -> None:
        for delivery in deliveries:
            self.tasks[delivery.token] = asyncio.create_task(self._run(delivery))

    async def _run(self, delivery: Delivery) -> None:
        # arq's job is the attempt, under its token, so arq's count of tries never reaches a limit.
        now = timestamp_ms()
        payload = serialize_job(FUNCTION, (), dataclasses.asdict(delivery), None, now, serializer=_to_json)
        try:
            async with translated(None):
                await self.pool.set(job_key_prefix + delivery.token, payload, ex=PAYLOAD_SECONDS)
                await self.run_job(delivery.token, now)
        except StoreUnavailableError as error:
            log.warning("attempt_not_started", job=delivery.job_id, error=str(error))
        finally:
            del self.tasks[delivery.token]
            self._slot_freed.set()

    async def _forget_payload(self, ctx: dict[Any, Any]) -> None:
        # arq has read its keys by now. Deleted here, they are not left behind by a killed worker.
        await self.finish_failed_job(ctx["job_id"], None)

    async def finish_failed_job(self, job_id: str, result_data: bytes | None) -> None:
        await self.pool.delete(job_key_prefix + job_id, retry_key_prefix + job_id)

    async def finish_job(self, job_id: str, *_how: object, **_named: object) -> None:
        """Only the store ends a job, and the attempt has told it."""
