"""Text that events share with the transcript is kept once, and clients cannot tell."""

import json
import secrets

import pytest

from guestyard.types.text import clip, gap
from guestyard.types.transcript import Call, Reply, Result

AWKWARD = 'é 🌍 "output":" \\ / %1 \x01' + "1:2:3\x01 \x02 \x1b\x7f\n"


def output(text):
    return "output", {"call_id": "c", "text": text, "skipped": 0}


async def end_call(attempt, text):
    result = Result(call_id="c", status="ok", output=text)
    await attempt.record([result], [("tool_result", {"output": clip(text, 2000)})])


async def texts(driver, job, kind, field):
    events = (await driver.jobs.events(job.id, 0)).events
    return [event[field] for event in events if event["type"] == kind]


async def stored(driver, job):
    key, redis = driver.store.backend.key, driver.redis
    events = [fields["json"] for _, fields in await redis.xrange(key("events", job.id))]
    live = await redis.hvals(key("live", job.id))
    return "".join([*events, *live, *await redis.lrange(key("transcript", job.id), 0, -1)])


async def test_output_is_kept_once_and_reads_the_same_before_and_after_its_result(driver):
    await driver.configure()
    job, marks = await driver.submit(), [secrets.token_hex(150) for _ in range(6)]
    attempt, calls = await driver.begin(), []
    async with driver.redis.pubsub() as subscriber:
        await subscriber.subscribe(driver.store.backend.key("events", job.id))
        await subscriber.get_message(timeout=5)
        for first, second, third in (marks[:3], marks[3:]):
            calls.append([AWKWARD + first, "short é", second + "." * 900 + AWKWARD, third])
            for part in calls[-1]:
                await attempt.record(events=[output(part)])
                # The next worker has only what the store knows.
                await driver.store.intake("w1").leave()
                attempt = await driver.begin()
            before = await texts(driver, job, "output", "text")
            await end_call(attempt, "".join(calls[-1]))
            assert await texts(driver, job, "output", "text") == before

        events = (await driver.jobs.events(job.id, 3)).events
        published = [json.loads((await subscriber.get_message(timeout=5))["data"]) for _ in events]

    assert before == calls[0] + calls[1]
    assert await texts(driver, job, "tool_result", "output") == [clip("".join(each), 2000) for each in calls]
    assert published == events
    assert list(map((await stored(driver, job)).count, marks)) == [1] * 6


async def test_live_output_that_the_result_lacks_stays_as_it_was(driver):
    await driver.configure()
    job, parts = await driver.submit(), [letter * 40_000 for letter in "abcd"]
    attempt = await driver.begin()
    for part in parts:
        await attempt.record(events=[output(part)])
    await end_call(attempt, parts[0] + gap(80_000, "bytes") + parts[3])
    await driver.finish(attempt)

    assert await texts(driver, job, "output", "text") == parts
    assert await driver.redis.pttl(driver.store.backend.key("live", job.id)) > 0


async def test_output_that_is_not_retained_leaves_nothing_behind(driver):
    await driver.configure(retention={"output_bytes": 10_000})
    job, parts = await driver.submit(), [letter * 4000 for letter in "abcd"]
    attempt = await driver.begin()
    for part in parts:
        await attempt.record(events=[output(part)])
    await end_call(attempt, "".join(parts))

    assert await texts(driver, job, "output", "text") == parts[2:]
    assert await driver.redis.hlen(driver.store.backend.key("live", job.id)) == 2


@pytest.mark.parametrize(("size", "copies"), [(100, 1), (200_000, 2)])
async def test_any_event_quotes_the_entries_of_its_write_unless_they_are_very_large(driver, size, copies):
    await driver.configure()
    job, mark = await driver.submit(), secrets.token_hex(8)
    attempt, content = await driver.begin(), mark + AWKWARD + "x" * size
    call = Call(call_id="c", name="write_file", arguments={"content": content}, generation="g")
    shown = {"content": clip(content, 2000), "other": "y" * 100, "number": 1}
    await attempt.record([Reply(text="First.")])
    await attempt.record([Reply(text="Second."), call], [("tool_call", {"arguments": shown})])

    assert await texts(driver, job, "tool_call", "arguments") == [shown]
    assert (await stored(driver, job)).count(mark) == copies
