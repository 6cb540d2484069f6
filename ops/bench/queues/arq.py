"""Stock arq. Tuned, it polls every 10 ms, and each job renews its own lock, which arq itself never does."""

from typing import Any

from arq import Worker, create_pool
from arq.connections import RedisSettings
from arq.constants import in_progress_key_prefix

from ops.bench.queues.program import ADDRESS, IS_TUNED, LEASE_SECONDS, QUEUE, job, main, ready, send_each

REDIS = RedisSettings.from_dsn(ADDRESS)


async def run(ctx: dict[str, Any], seconds: int) -> None:
    await job(seconds, lambda: ctx["redis"].expire(in_progress_key_prefix + ctx["job_id"], LEASE_SECONDS))


async def work() -> None:
    worker = Worker([run], queue_name=QUEUE, redis_settings=REDIS)
    if IS_TUNED:
        worker.poll_delay_s, worker.in_progress_timeout_s = 0.01, LEASE_SECONDS
    ready()
    await worker.async_run()


async def send() -> None:
    pool = await create_pool(REDIS, default_queue_name=QUEUE)
    await send_each(lambda seconds: pool.enqueue_job("run", seconds))


main(work, send)
