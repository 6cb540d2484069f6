"""Searching the list of jobs."""

import pytest

from guestyard.store import search
from guestyard.store.search import JobFilter, words_of
from guestyard.types.jobs import JudgedResult, Outcome
from guestyard.types.spec import JobSpec, Limits


async def submit(driver, task, **fields):
    limits = Limits(seconds=100, steps=9)
    spec = JobSpec(kind="task", task=task, image="ubuntu", limits=limits, **{"confirm": "required", **fields})
    return (await driver.jobs.submit("ann", spec)).id


async def pages(driver, limit=50, **filters):
    found, before = [], None
    while True:
        page = await driver.jobs.page(matching=JobFilter(**filters), limit=limit, before=before)
        found.append([job.id for job in page.jobs])
        if not page.next:
            return found
        before = int(page.next)


async def test_words_match_the_text_in_any_case_and_never_the_json_around_it(driver):
    await driver.configure()
    job = await submit(driver, 'Die GRÖSSE von "C:\\temp"\nist 100%', labels={"team": "hidden"})

    for words in ("größe", "gro\u0308sse DIE", '"c:\\temp"', "100%", "ist von"):
        assert await pages(driver, words=words_of(words)) == [[job]], words
    for words in ("ubuntu", "task", "hidden", "nist", "die absent", ".*", "none"):
        assert await pages(driver, words=words_of(words)) == [[]], words


async def test_accents_are_ignored_and_the_letters_of_other_scripts_are_told_apart(driver):
    await driver.configure()
    job = await submit(driver, "Café resume İstanbul IŞIK Οδός ёлка كَتَبَ 한글 がっこう 修复解析器")

    for words in ("cafe", "CAFÉ résumé", "istanbul", "ışık", "ΟΔΟΣ", "ЕЛКА", "كتب", "한", "が 解析"):  # noqa: RUF001
        assert await pages(driver, words=words_of(words)) == [[job]], words
    for words in ("하", "か"):
        assert await pages(driver, words=words_of(words)) == [[]], words


async def test_a_report_and_a_verdict_count_once_the_job_shows_them(driver):
    await driver.configure()
    job = await submit(driver, "Mend it.", confirm="never")
    verdict = JudgedResult(acceptance="unaccepted")
    attempt = await driver.begin()
    await attempt.finish(Outcome(state="done", reason="completed", report="A comma.", judgement=verdict))
    filters = ({"words": ("mend", "comma")}, {"acceptance": "unaccepted"}, {"acceptance": "unchecked"})

    assert [await pages(driver, **each) for each in filters] == [[[]], [[]], [[job]]]
    await driver.upkeep()
    assert [await pages(driver, **each) for each in filters] == [[[job]], [[job]], [[]]]


@pytest.mark.slow
async def test_pages_give_each_match_once_across_batches_and_when_time_runs_out(driver, monkeypatch):
    await driver.configure()
    # These are so long that a batch holds only two.
    ids = [await submit(driver, f"{'needle' if n % 9 == 0 else 'hay'} {'x' * 19_000}") for n in range(30)]
    wanted = ids[::9][::-1]

    assert await pages(driver, words=("needle",)) == [wanted]
    assert await pages(driver, limit=2, words=("needle",)) == [wanted[:2], wanted[2:]]
    assert await pages(driver, words=("x",)) == [ids[::-1]]
    monkeypatch.setattr(search, "SEARCH_SECONDS", 0)
    cut_short = await pages(driver, words=("needle",))
    assert (len(cut_short), [job for page in cut_short for job in page]) == (15, wanted)


async def test_since_looks_past_a_job_from_when_the_clock_was_set_back(driver):
    await driver.configure()
    first, second = await submit(driver, "One."), await submit(driver, "Two.")
    since = round((await driver.jobs.get(first)).created_at * 1000)
    await driver.redis.hset(driver.store.backend.key("job", second), "created_at", since - 60_000)

    assert await pages(driver, since_ms=since) == [[first]]
