"""What an attempt knows of the people who are using its guest."""

import asyncio
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NoReturn

from guestyard.store.attempt import Visits
from guestyard.types.transcript import Call, Visit, Way
from guestyard_worker.steps.journal import Journal

REPORT_SECONDS = 0.5


class Presence:
    def __init__(self, journal: Journal) -> None:
        self._journal, self._attempt = journal, journal.attempt
        # Whether the visitors have been sent away for good, and not just to the job's next attempt.
        self.is_ending = False
        self._open_visits = self.open_calls = 0
        # A visit that waited for this attempt gets its full time from here.
        self._used_at = time.monotonic()
        self._has_use_to_report = asyncio.Event()
        self._recorded: set[tuple[Way, str, int]] = set()

    @contextmanager
    def visit(self) -> Iterator[None]:
        """The guest is in use for as long as the block lasts, so it is not paused and does not time out."""
        self._open_visits += 1
        self._has_use_to_report.set()
        try:
            yield
        finally:
            self._open_visits -= 1
            self._used_at = time.monotonic()
            self._has_use_to_report.set()

    @contextmanager
    def call(self) -> Iterator[None]:
        """The attempt stays for a call, so the guest is not paused. Only a caller who waits for it is a use.

        So one who has vanished keeps neither a manual job nor a kept one alive.
        """
        self.open_calls += 1
        try:
            yield
        finally:
            self.open_calls -= 1

    async def stepped_in(self, way: Way, by: str | None = None) -> None:
        """Records that the owner, or else `by`, is using the guest. The agent is told at its next step.

        Call it for every visit: it writes no second entry until the agent has been told of the first.
        """
        # A page in a browser opens connections all the time, and that is no news to the agent.
        step = 0 if way == "port" else len(self._journal.said("visit"))
        if way == "screen":
            # What any call has seen of the screen is out of date from here: see `is_outdated`.
            step = len(self._journal.whole.every(Call))
        by = by or self._attempt.job.owner
        if (way, by, step) not in self._recorded:
            self._recorded.add((way, by, step))
            # If the visitor left in the middle of the write, Redis would have an entry that we lack.
            await asyncio.shield(self._journal.add(Visit(way=way, by=by)))

    async def look(self) -> Visits:
        """Asks the store, which also knows of visits that have not reached this worker yet."""
        stored = await self._attempt.visits()
        own_quiet = 0 if self._open_visits else time.monotonic() - self._used_at
        return Visits(stored.count, min(stored.quiet_seconds, own_quiet))

    async def until_unused(self, seconds: float) -> None:
        """Returns once nobody has used the guest for so long."""
        while (left := seconds - (await self.look()).quiet_seconds) > 0:
            await asyncio.sleep(min(left, 60))

    async def report_use(self) -> NoReturn:
        while True:
            await self._has_use_to_report.wait()
            if not self._open_visits:
                self._has_use_to_report.clear()
            await self._attempt.note_use()
            await asyncio.sleep(REPORT_SECONDS)
