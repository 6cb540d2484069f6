"""Retry loops, on tenacity. Each is written like this:

async for attempt in attempts(...):
    with attempt:
        result = await call()
"""

import time
from collections.abc import Awaitable, Callable, Sequence

from tenacity import AsyncRetrying, RetryCallState, stop_after_attempt, stop_never, wait_chain, wait_fixed


def attempts(
    retry: Callable[[RetryCallState], bool],
    wait: Callable[[RetryCallState], float],
    stop: Callable[[RetryCallState], bool] = stop_never,
    before_sleep: Callable[[RetryCallState], Awaitable[None]] | None = None,
) -> AsyncRetrying:
    """When it stops, the last attempt's error is raised as it is. Nothing is logged."""
    return AsyncRetrying(retry=retry, wait=wait, stop=stop, before_sleep=before_sleep, reraise=True)


def attempts_with_pauses(retry: Callable[[RetryCallState], bool], pauses: Sequence[float]) -> AsyncRetrying:
    """A first attempt, and one more after each pause."""
    return attempts(retry, wait_chain(*map(wait_fixed, pauses or [0])), stop_after_attempt(len(pauses) + 1))


class Outage:
    """A clock that starts when it is first read, which is at the first failure.

    Tenacity's own clock starts with the first attempt, and that may work for minutes before it fails.
    """

    def __init__(self) -> None:
        self._since: float | None = None

    def seconds(self) -> float:
        self._since = self._since or time.monotonic()
        return time.monotonic() - self._since

    def end(self) -> None:
        self._since = None
