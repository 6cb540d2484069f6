import json

import pytest

from guestyard.store.views import job_from_view
from guestyard.types.errors import LeaseLostError

ANN = {"secret": "x" * 16, "webhook_url": "http://127.0.0.1/", "webhook_secret": "A" * 32}


async def take(driver, held=(), per_lane=9):
    return (await driver.store.follow_ups.take(held, per_lane))[0]


async def left_over(driver):
    return {key for key in await driver.keys() if key.startswith("follow-up")}


async def test_an_end_that_a_sweep_brings_about_leaves_a_webhook_that_outlives_the_job(driver):
    await driver.configure(
        keys={"ann": ANN}, confirm={"answer_seconds": 0.01}, retention={"job_seconds": 0.01}
    )
    job = await driver.submit(confirm="required")

    async def has_expired():
        return f"job:{job.id}" not in await driver.keys()

    await driver.sweep_until(has_expired)
    taken = await take(driver)
    seen = [job_from_view(json.loads(each.data)["view"]) for each in taken]
    assert {(each.state, each.reason) for each in seen} == {
        ("confirming", None),
        ("cancelled", "unconfirmed"),
    }

    for each in taken:
        await driver.store.follow_ups.end(each, "done")
    assert await left_over(driver) == set()


async def test_a_silent_holder_loses_its_follow_up_and_one_that_renews_does_not(driver):
    await driver.configure(keys={"ann": ANN}, worker={"lease_seconds": 1})
    for _ in range(2):
        await driver.submit(confirm="required")
    renewed, silent = await take(driver)

    (again,) = await driver.sweep_until(lambda: take(driver, [renewed]))
    assert (again.id, again.tries) == (silent.id, 2)
    assert await driver.store.follow_ups.take([renewed, silent], 0) == ([], [silent.token])
    with pytest.raises(LeaseLostError):
        await driver.store.follow_ups.end(silent, "done")


async def test_a_retry_waits_and_is_given_up_if_it_would_come_too_late(driver):
    await driver.configure(keys={"ann": ANN}, limits={"follow_up_seconds": 1000})
    await driver.submit(confirm="required")
    end = driver.store.follow_ups.end

    assert await end(*await take(driver), "retried", seconds=0) == "retried"
    assert await end(*await take(driver), "retried", seconds=1001) == "failed"
    assert await left_over(driver) == set()

    await driver.submit(confirm="required")
    assert await end(*await take(driver), "retried", seconds=500) == "retried"
    assert await take(driver) == []
