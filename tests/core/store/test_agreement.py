"""Whose caps are in force while processes have different settings."""

import asyncio
import json

from guestyard.settings import Settings
from guestyard.store import Store
from guestyard.store.agreement import Agreement

OLD, NEW = 9, 2


async def start(bench, cap, lease=1000):
    values = {"namespace": bench.namespace, "limits": {"guests": cap}, "worker": {"lease_seconds": lease}}
    bench.store = Store(bench.redis, Settings.model_validate(values))
    await bench.store.configure()
    await (process := Agreement(bench.store.backend)).beat()
    return process


async def in_force(bench):
    pool = await bench.store.guests.status()
    return pool.max_guests, pool.processes_with_other_settings


async def let_time_pass(bench, *processes):
    await bench.redis.hset(bench.store.backend.key("meta"), mapping={"rules_held_at": 1, "configured_at": 1})
    for process in processes:
        await process.beat()


async def test_an_old_process_that_restarts_late_leaves_the_new_caps_in_force(bench):
    old, new = await start(bench, OLD), await start(bench, NEW)
    await old.leave()
    late = await start(bench, OLD)
    await let_time_pass(bench, late)
    assert await in_force(bench) == (NEW, 1)

    await new.leave()
    await late.beat()
    assert await in_force(bench) == (NEW, 1), "the new process may only be restarting"
    await let_time_pass(bench, late)
    assert await in_force(bench) == (OLD, 0)
    await start(bench, NEW)
    assert await in_force(bench) == (NEW, 1)


async def test_a_roll_back_takes_effect_when_it_is_finished_and_is_then_the_newest(bench):
    old, _killed = await start(bench, OLD), await start(bench, NEW)
    await old.leave()
    key = bench.store.backend.key("processes")
    ((name, record),) = (await bench.redis.hgetall(key)).items()
    await bench.redis.hset(key, name, json.dumps(json.loads(record) | {"seen_at": 1}))
    # So that the next process starts in a later millisecond.
    await asyncio.sleep(0.005)

    back = await start(bench, OLD)
    assert await in_force(bench) == (OLD, 0)
    await let_time_pass(bench, back)
    await start(bench, NEW)
    assert await in_force(bench) == (OLD, 1)


async def test_the_order_of_settings_outlasts_a_redis_that_loses_its_data(bench):
    old, new = await start(bench, OLD), await start(bench, NEW)
    for order in ((old, new), (new, old)):
        await bench.redis.delete(*await bench.redis.keys(f"{bench.namespace}:*"))
        for process in order:
            await process.beat()
        assert await in_force(bench) == (NEW, 1)


async def test_a_shorter_lease_waits_for_the_workers_that_renew_by_the_longer_one(bench):
    old = await start(bench, OLD, lease=1000)
    await bench.store.intake("old").renew([], 1)
    await start(bench, NEW, lease=100)
    seconds, _ = await bench.redis.time()
    await bench.redis.zadd(bench.store.backend.key("workers"), {"old": (seconds - 200) * 1000})

    assert [worker.name for worker in (await bench.store.guests.status()).workers] == ["old"]
    await old.leave()
    assert (await bench.store.guests.status()).workers == []
