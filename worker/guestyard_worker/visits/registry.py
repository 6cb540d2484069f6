"""Every service for visitors. Add a new one here."""

from typing import NoReturn, Protocol

from guestyard_worker.kinds.kind import Work
from guestyard_worker.steps.presence import Presence
from guestyard_worker.visits.calls.service import serve_calls
from guestyard_worker.visits.connections import serve_connections


class Service(Protocol):
    async def __call__(self, work: Work, presence: Presence, /) -> NoReturn:
        """Runs from the attempt's first write until it is cancelled. An error from it ends the attempt."""


SERVICES: list[Service] = [
    serve_calls,
    serve_connections,
]
