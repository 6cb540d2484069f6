"""`AsyncGuest` for code with no event loop."""

import functools
from collections.abc import Awaitable, Callable
from typing import Any, Concatenate, ParamSpec, TypeVar

from guestyard.client.guest import AsyncGuest
from guestyard.types.jobs import Job

P = ParamSpec("P")
T = TypeVar("T")


def _blocking(
    method: Callable[Concatenate[AsyncGuest, P], Awaitable[T]],
) -> Callable[Concatenate["Guest", P], T]:
    @functools.wraps(method)
    def call(self: "Guest", /, *args: P.args, **kwargs: P.kwargs) -> T:
        result: T = self._run(lambda: method(self._guest, *args, **kwargs))
        return result

    return call


class Guest:
    """Has the methods of `AsyncGuest`. Several threads may call them at once.

    Callbacks for live output run on the client's own thread, so they must not use the client.
    """

    def __init__(self, guest: AsyncGuest, run: Callable[[Callable[[], Awaitable[Any]]], Any]) -> None:
        self._guest, self._run = guest, run
        self.job_id = guest.job_id

    @property
    def job(self) -> Job | None:
        """The job as it ended, once the block that made it has been left."""
        return self._guest.job

    run = _blocking(AsyncGuest.run)
    read = _blocking(AsyncGuest.read)
    write = _blocking(AsyncGuest.write)
    call = _blocking(AsyncGuest.call)
    picture = _blocking(AsyncGuest.picture)
    screenshot = _blocking(AsyncGuest.screenshot)
    keep_alive = _blocking(AsyncGuest.keep_alive)
