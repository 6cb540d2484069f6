"""Whose caps are in force while processes have different settings."""

import asyncio
import json

from guestyard.settings import Settings
from guestyard.store import Store
from guestyard.store.agreement import Agreement

OLD, NEW = 9, 2


async def start(driver, cap, lease=1000):
    values = {"namespace": driver.namespace, "limits": {"guests": cap}, "worker": {"lease_seconds": lease}}
    driver.store = Store(driver.redis, Settings.model_validate(values))
    await driver.store.configure()
    await (process := Agreement(driver.store.backend)).beat()
    return process


async def in_force(driver):
    pool = await driver.store.guests.status()
    return pool.max_guests, pool.processes_with_other_settings


async def let_time_pass(driver, *processes):
    await driver.redis.hset(
        driver.store.backend.key("meta"), mapping={"rules_held_at": 1, "configured_at": 1}
    )
    for process in processes:
        await process.beat()


async def test_an_old_process_that_restarts_late_leaves_the_new_caps_in_force(driver):
    old, new = await start(driver, OLD), await start(driver, NEW)
    await old.leave()
    late = await start(driver, OLD)
    await let_time_pass(driver, late)
    assert await in_force(driver) == (NEW, 1)

    await new.leave()
    await late.beat()
    assert await in_force(driver) == (NEW, 1), "the new process may only be restarting"
    await let_time_pass(driver, late)
    assert await in_force(driver) == (OLD, 0)
    await start(driver, NEW)
    assert await in_force(driver) == (NEW, 1)


async def test_a_roll_back_takes_effect_when_it_is_finished_and_is_then_the_newest(driver):
    old, _killed = await start(driver, OLD), await start(driver, NEW)
    await old.leave()
    key = driver.store.backend.key("processes")
    ((name, record),) = (await driver.redis.hgetall(key)).items()
    await driver.redis.hset(key, name, json.dumps(json.loads(record) | {"seen_at": 1}))
    # So that the next process starts in a later millisecond.
    await asyncio.sleep(0.005)

    back = await start(driver, OLD)
    assert await in_force(driver) == (OLD, 0)
    await let_time_pass(driver, back)
    await start(driver, NEW)
    assert await in_force(driver) == (OLD, 1)


async def test_the_order_of_settings_outlasts_a_redis_that_loses_its_data(driver):
    old, new = await start(driver, OLD), await start(driver, NEW)
    for order in ((old, new), (new, old)):
        await driver.redis.delete(*await driver.redis.keys(f"{driver.namespace}:*"))
        for process in order:
            await process.beat()
        assert await in_force(driver) == (NEW, 1)


async def test_a_shorter_lease_waits_for_the_workers_that_renew_by_the_longer_one(driver):
    old = await start(driver, OLD, lease=1000)
    await driver.store.intake("old").renew([], 1)
    await start(driver, NEW, lease=100)
    seconds, _ = await driver.redis.time()
    await driver.redis.zadd(driver.store.backend.key("workers"), {"old": (seconds - 200) * 1000})

    assert [worker.name for worker in (await driver.store.guests.status()).workers] == ["old"]
    await old.leave()
    assert (await driver.store.guests.status()).workers == []
