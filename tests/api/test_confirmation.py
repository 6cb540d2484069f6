import asyncio

import pytest

from tests.rig.basics import until
from tests.rig.chat import Chat, session_id
from tests.rig.model_server import HANG, say

CHAT = "temporary:ab/c é"


@pytest.fixture
def task(model):
    return model.script(say("Ran."))


async def only_job(yard):
    (job,) = (await yard.client("admin").jobs()).jobs
    return job


@pytest.mark.slow
async def test_run_starts_the_job_and_no_guest_is_leased_before(yard, task):
    chat = Chat(yard, CHAT)
    calling = chat.start(task, project="shop")
    question = await chat.pick_up()

    shown = {
        "task": task,
        "os": "ubuntu",
        "machine": "Ubuntu",
        "interface": "cli",
        "project": "shop",
        "seen": False,
        "on_silence": "run",
        "deadline": (await only_job(yard)).question.deadline,
    }
    assert question == {"id": question["id"], "asked_at": question["asked_at"], **shown}
    assert (await chat.get("confirm"))["seen"]
    assert ((await only_job(yard)).guest, (await yard.client().pool()).guests) == (None, [])
    assert await chat.decide({"id": "another"}, "run") == {"ok": False}
    assert await chat.decide(question, "run") == {"ok": True}
    assert await chat.decide(question, "cancel") == {"ok": False}
    assert "Ran." in await calling
    assert await chat.get("confirm") == {}


@pytest.mark.parametrize(
    ("decision", "opening", "reason"),
    [("change", "NOT YET", "change_requested"), ("cancel", "STOPPED BY THE USER", "declined")],
)
async def test_change_and_cancel_run_nothing(yard, model, task, decision, opening, reason):
    chat = Chat(yard, CHAT)
    calling = chat.start(task)
    await chat.decide(await chat.pick_up(), decision, "Use Rust.")

    said, job = await calling, await only_job(yard)
    assert (said.startswith(opening), "Use Rust." in said) == (True, decision == "change")
    assert (job.state, job.reason, job.guest, model.requests) == ("cancelled", reason, None, [])


@pytest.mark.slow
async def test_a_question_that_nobody_picks_up_lets_the_job_run(deploy, task):
    yard = await deploy(confirm={"pickup_seconds": 0.3}).serve()
    assert "Ran." in await Chat(yard, CHAT).start(task)

    job = await yard.client().submit(task, confirm="if_watched")
    assert (await yard.client().wait(job.id)).state != "cancelled", "reading a job is no pick-up"
    assert (await yard.final(job)).state == "done"


@pytest.mark.slow
async def test_a_question_that_is_picked_up_waits_longer_and_then_lets_the_job_run(deploy, task):
    yard = await deploy(confirm={"pickup_seconds": 1.5, "answer_seconds": 2.5}).serve()
    chat = Chat(yard, CHAT)
    calling = chat.start(task)
    await chat.pick_up()
    watched = await yard.client().submit(task, confirm="if_watched")
    assert [event async for event in yard.client().events(watched.id)][-1].state == "done"

    assert "Ran." in await calling
    for job in (await yard.client("admin").jobs()).jobs:
        confirming, queued, *_ = await yard.events(job, "state")
        assert queued["at"] - confirming["at"] >= 2.49


async def test_silence_cancels_a_required_confirmation(deploy, model, task):
    yard = await deploy(confirm={"pickup_seconds": 0.1, "answer_seconds": 0.6}).serve()
    job = await yard.run(task, confirm="required")

    assert (job.state, job.reason, job.guest, model.requests) == ("cancelled", "unconfirmed", None, [])
    assert job.finished_at - job.created_at >= 0.59


async def test_without_a_chat_id_nobody_is_asked(yard, task):
    assert "Ran." in await Chat(yard).start(task)
    assert await yard.events(await only_job(yard), "question") == []


async def test_the_model_cannot_confirm_its_own_job(deploy, task):
    yard = await deploy(tool={"wait_seconds": 0.2}).serve()
    chat = Chat(yard, CHAT, key="strict")
    said = await chat.start(task)

    assert (await chat.call(session_id=session_id(said), answer="run")).startswith("CANNOT DO THAT:")
    assert await chat.decide({"id": session_id(said)}, "run") == {"ok": False}
    assert (await only_job(yard)).state == "confirming"
    assert (await only_job(yard)).question.id not in said


async def test_a_caller_that_leaves_during_confirmation_cancels_at_once(deploy, task):
    yard = await deploy(tool={"abandon_seconds": 999}).serve()
    chat = Chat(yard, CHAT)
    calling = chat.start(task)
    question = await chat.pick_up()
    calling.cancel()

    job = await yard.final(await only_job(yard))
    assert (job.reason, job.guest) == ("abandoned", None)
    assert await chat.decide(question, "run") == {"ok": False}


@pytest.mark.slow
async def test_two_jobs_in_one_chat_are_confirmed_apart_and_progress_is_the_newest_ones(yard, model, task):
    chat, slow = Chat(yard, CHAT), model.script(HANG)
    assert await chat.get("progress") == {}
    first = chat.start(task)
    first_question = await chat.pick_up()
    second = chat.start(slow)
    await chat.jobs(2)

    await chat.decide(first_question, "run")
    assert "Ran." in await first
    progress = await chat.get("progress")
    assert (progress["status"], progress["done"]) == ("Waiting for confirmation", False)
    second_question = await chat.pick_up()
    assert second_question["task"] == slow
    await chat.decide(second_question, "run")
    await until(lambda: model.hanging)
    assert (await chat.get("progress"))["status"] == "Waiting for the model"

    await yard.client("admin").cancel(progress["session_id"])
    assert (await second).startswith("STOPPED BY THE USER")
    assert (await chat.get("progress"))["done"]


async def test_the_chat_routes_reach_only_the_same_keys_and_named_users_jobs(yard, task):
    chat = Chat(yard, CHAT)
    calling = chat.start(task)
    await chat.jobs()
    question = {"id": (await only_job(yard)).question.id}
    other_user = Chat(yard, CHAT, user="eve")
    other_user.filter = other_user.http

    for stranger in (
        Chat(yard, CHAT, key="other-chat"),
        Chat(yard, CHAT, key="alice"),
        Chat(yard, "other"),
        other_user,
    ):
        assert [await stranger.get("progress"), await stranger.get("confirm")] == [{}, {}]
        assert await stranger.decide(question, "run") == {"ok": False}
    assert not (await only_job(yard)).question.seen
    calling.cancel()
    await asyncio.wait([calling])


async def test_a_job_behind_an_open_dialog_does_not_run_unasked(deploy, task):
    yard = await deploy(confirm={"pickup_seconds": 3}).serve(worker=False)
    chat = Chat(yard, CHAT)
    calls = [chat.start(task), chat.start(task)]
    await chat.jobs(2)
    first = await chat.pick_up()

    await yard.reaches(await yard.client().submit(task, confirm="if_watched"), "queued")
    await chat.decide(first, "cancel")
    second = await chat.get("confirm")
    assert (second["id"] != first["id"], second["seen"]) == (True, False)
    await chat.decide(second, "cancel")
    await asyncio.gather(*calls)
