"""An owner's usage, and deleting a job from Redis."""

import pytest

from guestyard.store.jobs import Once
from guestyard.types.errors import ConflictError
from guestyard.types.jobs import Usage
from tests.rig.receiver import WEBHOOK_SECRET

SPENT = Usage(prompt_tokens=7, completion_tokens=3, total_tokens=10, cost=0.25)


async def used(driver):
    (usage,) = await driver.store.owners.usage(["ann"])
    return usage.jobs, usage.total_tokens, usage.cost


async def test_usage_counts_each_job_once_while_it_lives_and_after_it_is_deleted(driver):
    await driver.configure()
    job = await driver.submit()
    await driver.submit(confirm="required"), await driver.submit("bob", confirm="required")
    attempt = await driver.begin()
    await attempt.add_usage(SPENT)
    assert await used(driver) == (2, 10, 0.25)

    ended = await driver.finish(attempt)
    assert await used(driver) == (2, 10, 0.25)
    # A reply that was cut off can be paid for after the end.
    await attempt.add_usage(SPENT)
    await driver.jobs.delete(job.id)

    assert await used(driver) == (2, 20, 0.5)
    (usage,) = await driver.store.owners.usage(["ann"])
    assert usage.guest_seconds == pytest.approx(ended.finished_at - ended.started_at, abs=1e-4)
    assert await driver.store.owners.names() == ["ann", "bob"]


async def test_the_jobs_of_a_version_that_kept_no_usage_are_counted_once(driver):
    await driver.configure()
    key, jobs = driver.store.backend.key, []
    for _ in range(3):
        jobs.append(await driver.jobs.cancel((await driver.submit(confirm="required")).id))
        await driver.redis.hdel(key("job", jobs[-1].id), "counted")
        await driver.redis.hset(key("job", jobs[-1].id), "total_tokens", 5)
    await driver.redis.delete(key("owners"), key("usage", "ann"))

    await driver.jobs.delete(jobs[0].id)

    assert [await used(driver), await used(driver)] == [(3, 15, 0)] * 2


async def test_a_deleted_job_leaves_no_key_and_no_webhook_and_frees_its_idempotency_key(driver):
    key = {"secret": "s" * 16, "webhook_url": "http://hooks.invalid/", "webhook_secret": WEBHOOK_SECRET}
    await driver.configure(keys={"ann": key})
    before, once = await driver.keys(), Once("k", "body")
    job = await driver.submit(project="shop", chat="c", once=once, confirm="required")
    with pytest.raises(ConflictError, match="is confirming"):
        await driver.jobs.delete(job.id)
    await driver.jobs.cancel(job.id)
    assert len([key for key in await driver.keys() if key.startswith("follow-up:")]) == 2

    await driver.jobs.delete(job.id)

    assert await driver.keys() == before | {"metrics", "owners", "usage:ann", "expired"}
    assert await driver.store.expired([]) == [f"job:{job.id}"]
    assert (await driver.submit(once=Once("k", "another body"))).id != job.id


async def test_deleting_a_job_leaves_an_idempotency_key_that_a_later_job_has_taken(driver):
    await driver.configure()
    once = Once("k", "body", while_live=True)
    first = await driver.jobs.cancel((await driver.submit(once=once, confirm="required")).id)
    second = await driver.submit(once=once)

    await driver.jobs.delete(first.id)

    assert (await driver.submit(once=once)).id == second.id != first.id
