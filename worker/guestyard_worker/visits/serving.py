"""Runs the services for visitors beside an attempt's own work."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from guestyard.common.tasks import cancel_all
from guestyard_worker.kinds.kind import Work
from guestyard_worker.visits.registry import SERVICES


class Visitors:
    def __init__(self, work: Work, interrupt: asyncio.Timeout) -> None:
        self._work, self._interrupt = work, interrupt
        self._tasks: list[asyncio.Task[object]] = []
        self.error: BaseException | None = None

    @property
    def are_welcome(self) -> bool:
        return bool(self._tasks)

    def welcome(self) -> None:
        if self._tasks:
            return
        work, presence = self._work, self._work.presence
        services = [presence.report_use(), *(serve(work, presence) for serve in SERVICES)]
        self._tasks = [asyncio.create_task(service) for service in services]
        for task in self._tasks:
            task.add_done_callback(self._note_error)

    async def send_away(self) -> None:
        """For good, because the job is ending."""
        self._work.presence.is_ending = True
        await self.stop()

    async def stop(self) -> None:
        tasks, self._tasks = self._tasks, []
        await cancel_all(tasks)

    def _note_error(self, task: asyncio.Task[object]) -> None:
        error = None if task.cancelled() else task.exception()
        if error and task in self._tasks and not self.error:
            self.error = error
            self._interrupt.reschedule(0)


@asynccontextmanager
async def serving(work: Work) -> AsyncIterator[Visitors]:
    """An error in a service interrupts the block, and is raised from it."""
    try:
        async with asyncio.timeout(None) as interrupt:
            visitors = Visitors(work, interrupt)
            try:
                yield visitors
            finally:
                await visitors.stop()
    except TimeoutError:
        if visitors.error:
            raise visitors.error from None
        raise
