"""saq. Tuned, each job has our lease as its heartbeat, and the sweeper runs every second."""

from typing import Any

from saq import Queue, Worker

from ops.bench.queues.program import ADDRESS, IS_TUNED, LEASE_SECONDS, QUEUE, job, main, ready, send_each

# arq's default. Under saq's own, no job may take more than 10 s.
TIMEOUT_SECONDS = 300

queue = Queue.from_url(ADDRESS, name=QUEUE)


async def run(ctx: dict[str, Any], *, seconds: int) -> None:
    await job(seconds, ctx["job"].update)


async def work() -> None:
    ready()
    await Worker(queue, [run], timers={"sweep": 1} if IS_TUNED else None).start()


async def send() -> None:
    options = {"timeout": TIMEOUT_SECONDS, "retries": 2, "heartbeat": LEASE_SECONDS if IS_TUNED else 0}
    await send_each(lambda seconds: queue.enqueue("run", seconds=seconds, **options))


main(work, send)
