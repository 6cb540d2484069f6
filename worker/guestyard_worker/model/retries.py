"""Decides when a failed request to a model is sent again."""

import random
from collections.abc import Awaitable, Callable

from tenacity import AsyncRetrying, RetryCallState, retry_if_exception_type, wait_exponential

from guestyard.common.retries import Outage, attempts
from guestyard_worker.model.errors import FaultError, OutageError

MAX_FAULTS = 3
FIRST_PAUSE_SECONDS = 0.5
MAX_PAUSE_SECONDS = 30


def model_attempts(seconds: float, on_retry: Callable[[BaseException], Awaitable[None]]) -> AsyncRetrying:
    """They go on for `seconds` after the first failure, or until the third faulty reply."""
    outage, faults = Outage(), 0
    backoff = wait_exponential(FIRST_PAUSE_SECONDS, MAX_PAUSE_SECONDS)

    def wait(state: RetryCallState) -> float:
        return min(_retry_after(state) + backoff(state) * random.uniform(0.5, 1), seconds - outage.seconds())

    def stop(state: RetryCallState) -> bool:
        nonlocal faults
        faults += isinstance(_error(state), FaultError)
        return faults == MAX_FAULTS or seconds - outage.seconds() <= _retry_after(state)

    async def before_sleep(state: RetryCallState) -> None:
        if error := _error(state):
            await on_retry(error)

    return attempts(retry_if_exception_type((FaultError, OutageError)), wait, stop, before_sleep)


def _error(state: RetryCallState) -> BaseException | None:
    return state.outcome.exception() if state.outcome else None


def _retry_after(state: RetryCallState) -> float:
    error = _error(state)
    return max(error.retry_after, 0) if isinstance(error, OutageError) else 0
