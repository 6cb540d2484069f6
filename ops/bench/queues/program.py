"""What every queue's program shares: python -m ops.bench.queues.NAME ADDRESS QUEUE VARIANT work|send

Each first prints `ready`. A worker then prints each job's length and the time as it starts. A sender reads
lengths, and for each enqueues a job and prints when it began to. Peers import this, so it needs only the
standard library.
"""

import asyncio
import sys
import time
from collections.abc import Awaitable, Callable

ADDRESS, QUEUE, VARIANT, ROLE = sys.argv[1:]
IS_TUNED = VARIANT == "tuned"
# Guestyard's defaults.
LEASE_SECONDS, RENEW_SECONDS = 10, 2.5


def ready() -> None:
    print("ready", flush=True)


def started(seconds: int) -> None:
    print(seconds, time.monotonic(), flush=True)


async def job(seconds: int, renew: Callable[[], Awaitable[object]] | None = None) -> None:
    started(seconds)
    for _ in range(int(seconds / RENEW_SECONDS)):
        await asyncio.sleep(RENEW_SECONDS)
        if renew and IS_TUNED:
            await renew()


async def send_each(enqueue: Callable[[int], Awaitable[object]]) -> None:
    ready()
    for line in sys.stdin:
        began = time.monotonic()
        await enqueue(int(line))
        # Telling at once would wake the benchmark's own process while the job is on its way.
        await asyncio.sleep(0.01)
        print(began, flush=True)


def main(work: Callable[[], Awaitable[None]], send: Callable[[], Awaitable[None]]) -> None:
    asyncio.run(work() if ROLE == "work" else send())
