"""taskiq-redis on streams. Tuned, its idle time-out is our lease, which it never renews."""

from taskiq.api import run_receiver_task
from taskiq_redis import RedisStreamBroker

from ops.bench.queues.program import ADDRESS, IS_TUNED, LEASE_SECONDS, QUEUE, job, main, ready, send_each

broker = RedisStreamBroker(ADDRESS, QUEUE, **({"idle_timeout": LEASE_SECONDS * 1000} if IS_TUNED else {}))


@broker.task("run")
async def run(seconds: int) -> None:
    await job(seconds)


async def work() -> None:
    await broker.startup()
    ready()
    await run_receiver_task(broker)


async def send() -> None:
    await send_each(run.kiq)


main(work, send)
