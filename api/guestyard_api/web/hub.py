"""Wakes waiting requests, from one pub/sub connection however many wait."""

import asyncio
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import NoReturn

from guestyard.common.tasks import repeat
from guestyard.store.jobs import EventBatch, JobStore
from guestyard.types.errors import StoreUnavailableError
from guestyard.types.jobs import Job

# Pub/sub keeps nothing, so every waiter also looks this often.
LOOK_SECONDS = 3


@dataclass(eq=False)
class Watch:
    every_event: bool
    woken: asyncio.Event = field(default_factory=asyncio.Event)
    # The last that was published, unless that was empty.
    message: str = ""

    async def next_change(self, seconds: float = LOOK_SECONDS) -> None:
        # A bare timer, because asyncio.timeout would cost a thousand watchers more than their wake-up.
        timer = asyncio.get_running_loop().call_later(min(seconds, LOOK_SECONDS), self.woken.set)
        try:
            await self.woken.wait()
        finally:
            timer.cancel()
        self.woken.clear()


class Hub:
    def __init__(self, jobs: JobStore) -> None:
        self.closing = False
        self._jobs = jobs
        self._watches: defaultdict[str, set[Watch]] = defaultdict(set)
        self._reads: dict[str, tuple[int, asyncio.Task[EventBatch]]] = {}

    async def run(self) -> NoReturn:
        await repeat("events", lambda: self._jobs.listen(self._on_event, self._wake_all), 0)

    def close(self) -> None:
        """Let every waiting request reply now, so that its client can move to another replica."""
        self.closing = True
        self._wake_all()

    @contextmanager
    def watch(self, job_id: str, *, every_event: bool) -> Iterator[Watch]:
        watch = Watch(every_event)
        self._watches[job_id].add(watch)
        try:
            yield watch
        finally:
            self._watches[job_id].discard(watch)
            if not self._watches[job_id]:
                del self._watches[job_id]

    async def wait(self, job: Job, until: Callable[[Job], bool], seconds: float) -> Job:
        """The job once `until` holds, or as last seen when the time is up or this process is closing."""
        deadline = time.monotonic() + seconds
        with self.watch(job.id, every_event=False) as watch:
            # The job may have changed since the caller read it.
            watch.woken.set()
            while not (until(job) or self.closing) and time.monotonic() < deadline:
                await watch.next_change(deadline - time.monotonic())
                try:
                    job = await self._jobs.get(job.id)
                except StoreUnavailableError:
                    continue
        return job

    async def events(self, job_id: str, after: int) -> EventBatch:
        """Watchers that ask for the same events at the same time share one read."""
        cursor, read = self._reads.get(job_id, (None, None))
        if read is None or cursor != after:
            read = asyncio.create_task(self._read(job_id, after))
            # Its watchers may all have left by the time that it fails.
            read.add_done_callback(lambda done: done.cancelled() or done.exception())
            self._reads[job_id] = (after, read)
        return await asyncio.shield(read)

    async def _read(self, job_id: str, after: int) -> EventBatch:
        try:
            return await self._jobs.events(job_id, after)
        finally:
            self._reads.pop(job_id, None)

    def _on_event(self, job_id: str, message: str) -> None:
        # A read under way may have missed this event, so those whom it wakes must not share that.
        self._reads.pop(job_id, None)
        for watch in self._watches.get(job_id, ()):
            if watch.every_event or not message or message.startswith('{"type":"state"'):
                watch.message = message or watch.message
                watch.woken.set()

    def _wake_all(self) -> None:
        for job_id in self._watches:
            self._on_event(job_id, "")
