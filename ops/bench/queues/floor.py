"""Bare XADD and XREADGROUP, through the same redis-py as ours."""

from redis.asyncio import Redis

from ops.bench.queues.program import ADDRESS, QUEUE, job, main, ready, send_each

redis = Redis.from_url(ADDRESS)


async def work() -> None:
    await redis.xgroup_create(QUEUE, "workers", id="0", mkstream=True)
    ready()
    while True:
        for _, rows in await redis.xreadgroup("workers", "worker", {QUEUE: ">"}, block=2000):
            for entry, fields in rows:
                await job(int(fields[b"seconds"]))
                await redis.xack(QUEUE, "workers", entry)


async def send() -> None:
    await send_each(lambda seconds: redis.xadd(QUEUE, {"seconds": seconds}))


main(work, send)
