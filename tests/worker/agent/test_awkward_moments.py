"""Where two policies of the loop meet."""

import base64
import json
import random

import pytest

from guestyard_worker.model.tokens import count_tokens
from guestyard_worker.tools.commands import Shell
from tests.rig.basics import processes_with, until
from tests.rig.gate import Gate
from tests.rig.model_server import Raw, call, delta, repeat_result, say, shell, sse
from tests.worker.agent.rig import Held, last_said, models, or_report, said, statuses


def with_spare(model, **spare):
    return models(model, fallback="spare") | {"spare": {"base_url": model.url, "name": "spare", **spare}}


@pytest.mark.slow
async def test_a_check_that_failed_still_counts_when_finish_cuts_off_the_next(yard, model):
    gate = Gate()
    job = await yard.client().submit(model.script(say("All tests pass.")), checks=["false", gate.command])
    await until(lambda: processes_with(gate.marker))
    await yard.client().finish(job.id)

    job = await yard.final(job)
    assert (job.acceptance, job.acceptance_reason) == ("unaccepted", "checks_failed")
    assert job.report.endswith("0 of 1 passed. Failed: `false`.")


@pytest.mark.slow
async def test_a_required_review_that_unfinished_checks_kept_from_running_accepts_nothing(deploy, model):
    yard, gate = await deploy(agent={"review": "required"}).serve(), Gate()
    job = await yard.client().submit(model.script(say("Done.")), checks=[gate.command])
    await until(lambda: processes_with(gate.marker))
    await yard.client().finish(job.id)

    job = await yard.final(job)
    assert (job.acceptance, job.acceptance_reason) == ("unaccepted", "cut_short")


@pytest.mark.slow
async def test_a_reviewers_verdict_is_not_the_first_word_of_its_prose(deploy, model):
    yard = await deploy(agent={"review": "required", "revisions": 0}).serve()
    verdicts = {
        "Passed tests are claimed, but none ran. FAIL": "review_failed",
        "PASS or FAIL? FAIL, as nothing ran.": "review_failed",
        "The record shows the file.\n\n**Verdict:** PASS": "review_passed",
        "This does not PASS.": "review_unavailable",
    }
    model.verdicts = [say(text) for text in verdicts]
    jobs = [await yard.run(model.script(say("Done."))) for _ in verdicts]

    assert [job.acceptance_reason for job in jobs] == list(verdicts.values())
    assert jobs[0].report.endswith("rejected it. Passed tests are claimed, but none ran.")


def test_a_program_that_runs_inside_quotes_may_have_changed_something():
    commands = ['cat "$(./build)"', 'ls "`./build`"', 'grep "a$" notes']
    assert [Shell.may_change({"command": command}) for command in commands] == [True, True, False]


@pytest.mark.slow
async def test_a_tool_call_written_as_text_is_no_last_report(yard, model):
    written = '<tool_call>{"name": "shell", "arguments": {"command": "ls"}}</tool_call>'
    job = await yard.run(model.script(or_report(shell("echo made"), written)), limits={"steps": 1})

    assert (job.state, job.reason) == ("failed", "step_limit")
    assert job.report.endswith("$ echo made\nmade")


@pytest.mark.slow
async def test_a_fallback_takes_over_from_a_model_that_sends_only_empty_replies(deploy, model):
    yard, empty = await deploy(models=with_spare(model)).serve(), sse(delta("stop", content=""))
    helped = await yard.run(model.script(*[empty] * 5, say("Done.")))
    hopeless = await yard.run(model.script(empty))

    assert (helped.report, hopeless.reason) == ("Done.", "model_error")
    assert [request["model"] for request in model.requests] == (["scripted"] * 3 + ["spare"] * 3) * 2


async def test_earlier_turns_of_a_conversation_give_way_on_a_fallback_with_a_small_context(deploy, model):
    yard = await deploy(models=with_spare(model, context_tokens=4000)).serve()
    await yard.http("author").put("/v1/agents/a", json={"instructions": "Hi."})

    def step(request):
        return Raw(b"no", 400) if request["model"] == "scripted" else say("Fine.")

    asked = [model.script(step, task=text) for text in ("One. " + "word " * 3900, "Two.")]
    history = [
        {"role": role, "text": text}
        for each in asked
        for role, text in [("user", each), ("assistant", "Ok.")]
    ]
    run = await yard.http("admin").post("/v1/agents/a/runs", json={"message": "Three.", "history": history})
    job = await yard.client("admin").wait(run.json()["id"])

    assert (job.report, model.requests[-1]["model"]) == ("Fine.", "spare")
    assert said(model.requests[-1]) == ["Two.", "Three."]


@pytest.mark.slow
async def test_a_request_leaves_room_for_max_tokens(deploy, model):
    yard = await deploy(models=models(model, context_tokens=8000, max_tokens=4000)).serve()
    await yard.run(model.script(or_report(shell("seq 3000"))), limits={"steps": 6})

    assert max(count_tokens(json.dumps(request["messages"])) for request in model.requests) <= 4000


def test_base64_is_not_counted_as_if_it_were_words():
    text = base64.b64encode(random.Random(0).randbytes(3000)).decode()
    assert count_tokens(text) >= len(text) // 2


@pytest.mark.slow
async def test_an_answer_that_comes_just_before_finish_reaches_the_last_report(deploy, model):
    yard = await deploy(worker={"max_jobs": 1}).serve()
    job = await yard.client().submit(model.script(call("ask_user", question="Hm?"), repeat_result))
    job, busy = await yard.reaches(job, "waiting"), Held(say("Done."))
    await yard.client().submit(model.script(busy))
    await until(lambda: busy.asked)
    await yard.client().answer(job.id, job.question.id, "Blue.")
    await yard.client().finish(job.id)
    busy.release()

    assert (await yard.final(job)).report.startswith("Saw: Blue.")


async def test_nobody_is_asked_a_question_whose_answer_a_spent_budget_could_not_read(yard, model):
    job = await yard.client().submit(model.script(call("ask_user", question="Hm?")), limits={"tokens": 100})

    assert (await yard.client().wait(job.id)).reason == "token_limit"


async def test_a_message_that_comes_while_the_plan_is_written_is_read_before_the_owner_is_asked(yard, model):
    first = Held(say("Plan A."))
    task = model.script(first, lambda request: say(f"Plan for: {last_said(request)}"))
    job = await yard.client().submit(task, plan=True)
    await until(lambda: first.asked)
    await yard.client().tell(job.id, "Use Rust.")
    first.release()

    assert (await yard.reaches(job, "waiting")).question.text == "Plan for: Use Rust."


@pytest.mark.slow
async def test_finish_stops_the_command_of_a_helper(yard, model):
    helper = call("delegate", task=model.script(shell("tail -n 1 -f /etc/passwd")))
    job = await yard.client().submit(model.script(or_report(helper)))
    await yard.prints(job, ":")
    await yard.client().finish(job.id)

    assert await statuses(yard, await yard.final(job)) == ["cancelled", "cancelled"]


@pytest.mark.slow
async def test_a_helper_that_finishes_does_not_hide_an_earlier_one_that_did_not(deploy, model):
    yard = await deploy(agent={"helper_steps": 1}).serve()
    busy, quick = model.script(or_report(shell("ls"))), model.script(say("Found."))
    job = await yard.run(
        model.script(call("delegate", task=busy), call("delegate", task=quick), say("Done."))
    )

    assert job.report == "Done.\n\nA helper had not finished its task."
