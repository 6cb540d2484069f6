"""Background loops that outlive errors, and end with the block that started them."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine, Iterable
from contextlib import asynccontextmanager, suppress
from typing import Any, NoReturn, TypeVar

import structlog

from guestyard.types.errors import GuestyardError, StoreUnavailableError

log = structlog.get_logger()

RETRY_SECONDS = 0.25

T = TypeVar("T")


async def until_redis_answers(call: Callable[[], Awaitable[T]]) -> T:
    """Make a call that is safe to repeat, waiting for as long as Redis is away."""
    # Not on tenacity, which would add 0.1 ms to each write, also on the way from the queue to a worker.
    while True:
        try:
            return await call()
        except StoreUnavailableError:
            await asyncio.sleep(RETRY_SECONDS)


async def wait_for(event: asyncio.Event, seconds: float) -> None:
    """Wait until the event is set or the time is up."""
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            await event.wait()


async def repeat(
    name: str, step: Callable[[], Awaitable[object]], seconds: float, wake: asyncio.Event | None = None
) -> NoReturn:
    """Run `step` for ever, pausing between rounds unless woken. A run of failures is logged once."""
    wake = wake or asyncio.Event()
    failing = False
    while True:
        wake.clear()
        try:
            await step()
        except Exception as error:
            if not failing:
                unexpected = not isinstance(error, GuestyardError)
                log.error("loop_failing", loop=name, error=str(error), exc_info=unexpected)
            failing = True
            await asyncio.sleep(RETRY_SECONDS)
            continue
        if failing:
            log.info("loop_recovered", loop=name)
        failing = False
        await wait_for(wake, seconds)


async def cancel_all(tasks: Iterable[asyncio.Task[Any]]) -> None:
    pending = set(tasks)
    while pending:
        # Again and again, because a library may swallow a cancellation that races with its reply.
        for task in pending:
            task.cancel()
        _, pending = await asyncio.wait(pending, timeout=1)


@asynccontextmanager
async def background(*work: Coroutine[Any, Any, object]) -> AsyncIterator[list[asyncio.Task[Any]]]:
    tasks = [asyncio.create_task(coroutine) for coroutine in work]
    try:
        yield tasks
    finally:
        await cancel_all(tasks)
