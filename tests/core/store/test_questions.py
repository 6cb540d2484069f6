"""A question's deadline, what silence does, and what typing changes."""

import pytest

from guestyard.types.errors import StaleQuestionError
from guestyard.types.jobs import Question

WAITS = {"confirm": {"pickup_seconds": 100, "answer_seconds": 200}}


async def terms(driver, job):
    """The open question's wait and its outcome. Its event must say the same."""
    question = (await driver.jobs.get(job.id)).question
    event = (await driver.jobs.events(job.id, 0)).events[-1]["question"]
    assert (event["deadline"], event["on_silence"]) == (question.deadline, question.on_silence)
    return round(question.deadline - question.asked_at), question.on_silence


async def test_every_kind_of_question_has_its_deadline_and_what_silence_does(driver):
    await driver.configure(**WAITS, limits={"question_seconds": 300, "hold_seconds": 400})
    assert await terms(driver, await driver.submit(confirm="if_watched")) == (100, "run")
    assert await terms(driver, await driver.submit(confirm="required")) == (200, "cancel")

    job = await driver.submit()
    await (await driver.begin()).ask(Question(id="q", kind="ask", text="Which?"))
    assert await terms(driver, job) == (300, "fail")
    await driver.store.steering.typing(job.id, "q")
    assert await terms(driver, job) == (300, "fail")
    await driver.store.steering.hold(job.id, "Held.")
    assert await terms(driver, job) == (400, "fail")


async def test_typing_saves_a_confirmation_from_its_deadline_and_silence_is_recorded(driver):
    await driver.configure(**WAITS)
    typed, silent = [await driver.submit(confirm="if_watched") for _ in range(2)]
    for job in (typed, silent):
        await driver.jobs.pick_up(job.id)
        await driver.redis.zadd(driver.store.backend.key("timers"), {f"state:{job.id}": 1})

    question = (await driver.store.steering.typing(typed.id, typed.question.id)).question
    assert question.deadline - question.asked_at > 199.99
    assert (await driver.sweep_to(silent, "starting")).ran_unconfirmed
    assert await driver.state(typed) == "confirming"

    assert not (await driver.jobs.answer(typed.id, question.id, "run", None)).ran_unconfirmed
    with pytest.raises(StaleQuestionError):
        await driver.store.steering.typing(typed.id, question.id)


async def test_typing_never_brings_a_deadline_forward(driver):
    await driver.configure(confirm={"pickup_seconds": 200, "answer_seconds": 100})
    job = await driver.submit(confirm="if_watched")
    typed = await driver.store.steering.typing(job.id, job.question.id)
    assert typed.question.deadline == job.question.deadline
