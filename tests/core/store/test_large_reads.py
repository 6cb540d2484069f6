"""No reply from Redis grows with a job or with a page, and a slow or failed call is logged."""

import asyncio
import json
from unittest.mock import Mock

import pytest

from guestyard.store import backend
from guestyard.types.errors import ConflictError
from guestyard.types.jobs import Message
from guestyard.types.spec import JobSpec, Limits
from guestyard.types.transcript import Reply
from tests.core.store.conftest import StoreDriver
from tests.rig.receiver import WEBHOOK_SECRET

LARGE = "x" * 100_000
# A batch, and the item that filled it.
MOST_BYTES = 256 * 1024 + 110_000


@pytest.fixture
def sizes(monkeypatch):
    """Of every script's reply."""
    found, evaluate = [], backend.Backend._evaluate

    async def measured(*arguments):
        reply = await evaluate(*arguments)
        found.append(len(json.dumps(reply)))
        return reply

    monkeypatch.setattr(backend.Backend, "_evaluate", measured)
    return found


async def submit_large(driver):
    spec = JobSpec(kind="script", script=LARGE, image="ubuntu", limits=Limits(seconds=9, steps=9))
    return await driver.jobs.submit("ann", spec)


async def test_a_page_of_large_jobs_is_whole_and_is_read_in_batches(driver, sizes):
    await driver.configure(surveyed=False)
    ids = [(await submit_large(driver)).id for _ in range(12)][::-1]
    # As when it has expired, and no sweep has followed.
    await driver.redis.delete(driver.store.backend.key("job", ids.pop(2)))

    first = await driver.jobs.page(limit=7)
    rest = await driver.jobs.page(limit=4, before=int(first.next))

    assert ([job.id for job in first.jobs], [job.id for job in rest.jobs]) == (ids[:7], ids[7:])
    assert ({job.script for job in first.jobs}, rest.next) == ({LARGE}, None)
    assert max(sizes) < MOST_BYTES


async def test_a_long_transcript_and_its_events_are_read_in_batches(driver, sizes):
    await driver.configure()
    job, texts = await driver.submit(), [f"{number} é {LARGE}" for number in range(9)]
    attempt = await driver.begin()
    for text in texts:
        await attempt.record([Reply(text=text)], [("message", {"text": text})])
    await driver.finish(attempt)

    assert [entry.text for entry in (await driver.jobs.transcript(job.id)).entries] == texts
    batches = [await driver.jobs.events(job.id, 0)]
    while batches[-1].is_full:
        assert not batches[-1].complete
        batches.append(await driver.jobs.events(job.id, batches[-1].events[-1]["id"]))
    events = [event for batch in batches for event in batch.events]
    assert [event["text"] for event in events if event["type"] == "message"] == texts
    assert (len(batches), batches[-1].complete) == (4, True)
    assert len(LARGE) < max(sizes) < MOST_BYTES


async def test_an_inbox_is_read_in_batches_and_closes_only_as_asked(driver, sizes):
    await driver.configure()
    job, attempt = await driver.submit(), await driver.begin()
    messages = [Message(text=f"{number} {LARGE}") for number in range(7)]
    for message in messages[:6]:
        await driver.store.steering.tell(job.id, message)

    assert await attempt.messages(0, "if_empty") == messages[:6]
    await driver.store.steering.tell(job.id, messages[6])
    assert await attempt.messages(1, "now") == messages[1:]
    with pytest.raises(ConflictError):
        await driver.store.steering.tell(job.id, Message(text="Too late."))
    assert max(sizes) < MOST_BYTES


async def test_webhooks_of_large_jobs_are_taken_in_batches(driver, sizes):
    ann = {"secret": "x" * 16, "webhook_url": "http://127.0.0.1/", "webhook_secret": WEBHOOK_SECRET}
    await driver.configure(surveyed=False, keys={"ann": ann})
    ids = [(await driver.jobs.cancel((await submit_large(driver)).id)).id for _ in range(7)]

    held = []
    while taken := (await driver.store.follow_ups.take(held, 8))[0]:
        held += taken

    assert sorted(each.job for each in held) == sorted(ids)
    assert max(sizes) < MOST_BYTES


async def test_slow_calls_and_retried_calls_are_each_logged_once(own_redis, monkeypatch):
    async with backend.connect(own_redis.url) as redis:
        await (driver := StoreDriver(redis)).configure()
        await driver.submit()
        attempt = await driver.begin()
        monkeypatch.setattr(backend, "log", log := Mock())
        monkeypatch.setattr(backend, "SLOW_SECONDS", 0)
        # A busy machine may have made one of the calls above slow.
        driver.store.backend._warn_again_at.clear()

        await driver.jobs.page()
        await driver.jobs.page()
        own_redis.client.config_set("min-replicas-to-write", 1)
        asyncio.get_running_loop().call_later(0.6, own_redis.client.config_set, "min-replicas-to-write", 0)
        await attempt.record()

    logged = [(*call.args, call.kwargs["call"]) for call in log.warning.call_args_list]
    assert logged == [("redis_slow", "list"), ("redis_call_failed", "record")]
