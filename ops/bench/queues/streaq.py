"""streaq. Tuned, its idle time-out is our lease."""

from streaq import Worker

from ops.bench.queues.program import ADDRESS, IS_TUNED, LEASE_SECONDS, QUEUE, job, main, ready, send_each

worker = Worker(ADDRESS, queue_name=QUEUE, **({"idle_timeout": LEASE_SECONDS} if IS_TUNED else {}))


@worker.task
async def run(seconds: int) -> None:
    await job(seconds)


async def work() -> None:
    ready()
    await worker.run_async()


async def send() -> None:
    async with worker:
        await send_each(run.enqueue)


main(work, send)
