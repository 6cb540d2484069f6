"""Whose turn it is at a screen. A person comes first, as soon as the action in progress has ended."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from guestyard.common.tasks import wait_for
from guestyard_vmpool.screen.reader import ScreenError


class ScreenTakenError(ScreenError):
    """A person has the screen."""


class Turns:
    def __init__(self) -> None:
        self._people = self._actions = 0
        self._has_no_people, self._has_no_actions = asyncio.Event(), asyncio.Event()
        self._count()

    @asynccontextmanager
    async def person(self) -> AsyncIterator[None]:
        self._count(people=1)
        try:
            await self._has_no_actions.wait()
            yield
        finally:
            self._count(people=-1)

    @asynccontextmanager
    async def action(self, wait_seconds: float) -> AsyncIterator[None]:
        """Raises ScreenTakenError if a person still has the screen after so long."""
        if self._people:
            await wait_for(self._has_no_people, wait_seconds)
        if self._people:
            raise ScreenTakenError
        self._count(actions=1)
        try:
            yield
        finally:
            self._count(actions=-1)

    def _count(self, people: int = 0, actions: int = 0) -> None:
        self._people += people
        self._actions += actions
        for count, event in ((self._people, self._has_no_people), (self._actions, self._has_no_actions)):
            (event.clear if count else event.set)()
