import pytest

from guestyard.store.attempt import Attempt
from tests.rig.basics import processes_with, unique_sleep, until
from tests.rig.model_server import HANG, Raw, calls, delta, say, shell, sse
from tests.worker.agent.rig import extends, last_said, models, notes, or_report, said, statuses


async def test_at_the_step_limit_one_last_request_that_allows_no_call_gives_the_report(yard, model):
    job = await yard.run(model.script(or_report(shell("date +%N"))), limits={"steps": 2})

    assert (job.state, job.reason, job.steps) == ("done", "step_limit", 2)
    assert job.report == "Best effort.\n\nThe job reached its limit of 2 steps."
    assert [request.get("tool_choice") for request in model.requests] == [None, None, "none"]
    assert extends(model.requests[2], model.requests[1])


@pytest.mark.parametrize("reply", [shell("true"), Raw(b"tool_choice must be auto", 400)])
async def test_a_server_that_ignores_or_refuses_tool_choice_is_asked_again_without_tools(yard, model, reply):
    task = model.script(shell("true"), lambda request: reply if "tools" in request else say("Best effort."))
    job = await yard.run(task, limits={"steps": 1})

    assert (job.state, job.report.splitlines()[0], len(model.requests)) == ("done", "Best effort.", 3)


@pytest.mark.slow
async def test_near_the_deadline_a_command_is_killed_and_the_model_reports(yard, model, leaving):
    sleep, marker = unique_sleep()

    def report(request):
        return say(f"Left running: {len(processes_with(marker))}. {said(request, 'tool')}")

    step = calls(("shell", {"command": f"echo so far; {sleep}"}), ("shell", {"command": "echo never"}))
    job = await yard.run(model.script(leaving(52, step), report), limits={"seconds": 1000})

    assert (job.state, job.reason) == ("done", "time_limit")
    assert job.report.startswith("Left running: 0. ['so far")
    assert await statuses(yard, job) == ["timeout", "cancelled"]


@pytest.mark.slow
async def test_the_agent_is_told_once_as_half_a_quarter_and_a_tenth_of_its_time_remain(
    yard, model, monkeypatch
):
    clock = [900, 490, 480, 240, 230, 90, 80, 70]
    monkeypatch.setattr(Attempt, "seconds_left", lambda attempt: clock[attempt.steps])
    await yard.run(
        model.script(*(shell(f"echo {n}") for n in range(6)), say("Done.")), limits={"seconds": 1000}
    )

    told = [text.partition(" of your time")[0] for text in notes(model.requests[-1])]
    assert told == ["Less than half", "Less than a quarter", "Less than a tenth"]
    assert "8 minutes" in last_said(model.requests[1])


@pytest.mark.slow
async def test_the_agent_is_asked_to_take_stock_and_told_when_it_repeats_itself(deploy, model):
    yard = await deploy(agent={"stock_steps": 4}).serve()
    changing, same = shell("date +%N"), shell("echo same")
    await yard.run(model.script(*[changing] * 3, same, changing, same, same, same, changing, say("Done.")))

    told = {step: notes(r)[-1][:10] for step, r in enumerate(model.requests) if "[Note" in last_said(r)}
    assert told == {4: "Take stock", 7: "You have m", 8: "Take stock"}


@pytest.mark.slow
async def test_taking_stock_without_a_call_does_not_end_the_job(deploy, model):
    yard = await deploy(agent={"stock_steps": 3}).serve()
    job = await yard.run(model.script(*[shell("date +%N")] * 3, say("Half is left."), say("All done.")))

    assert (job.report, last_said(model.requests[-1])[:5]) == ("All done.", "Go on")


async def test_a_spent_cost_budget_ends_the_job_with_no_further_call_and_no_fallback(deploy, model):
    priced = models(model, prompt_price=1000, completion_price=5000, fallback="free")
    yard = await deploy(models=priced | {"free": {"base_url": model.url, "name": "free"}}).serve()
    job = await yard.run(model.script(shell("echo work")), limits={"cost": 0.25})

    assert (job.state, job.reason, round(job.usage.cost, 6)) == ("failed", "cost_limit", 0.3)
    assert [request["model"] for request in model.requests] == ["scripted"] * 2
    assert "$ echo work\nwork" in job.report


@pytest.mark.slow
async def test_when_the_last_call_fails_the_report_is_the_last_answer_given(yard, model):
    task = model.script(say("It works."), shell("true"), Raw(b"no", 400))
    job = await yard.run(task, checks=["false"], limits={"steps": 2})

    assert (job.state, job.reason, job.acceptance) == ("failed", "step_limit", "unaccepted")
    assert "Its last answer:\n\nIt works.\n\nNOT ACCEPTED." in job.report


async def test_an_answer_cut_off_by_the_token_limit_is_asked_for_again(yard, model):
    job = await yard.run(model.script(sse(delta("length", content="I did the fol")), say("All done.")))

    assert job.report == "All done."
    assert "cut off" in last_said(model.requests[-1])


async def test_finish_drops_a_model_call_that_hangs(yard, model):
    job = await yard.client().submit(model.script(or_report(HANG)))
    await until(lambda: model.hanging)
    await yard.client().finish(job.id)

    job = await yard.final(job)
    assert (job.state, job.reason, job.report.split("\n")[0]) == ("done", "asked_to_finish", "Best effort.")
    assert (await yard.client().finish(job.id)).report == job.report
    await until(lambda: not model.hanging)


@pytest.mark.slow
async def test_finish_cancels_the_running_call_and_not_the_guest(yard, model):
    sleep, marker = unique_sleep()

    def report(request):
        return say(f"Left running: {len(processes_with(marker))}.")

    job = await yard.client().submit(model.script(shell(f"echo begun; setsid {sleep} & wait"), report))
    await yard.prints(job, "begun")
    await until(lambda: processes_with(marker))
    await yard.client().finish(job.id)

    assert (await yard.final(job)).report.startswith("Left running: 0.")
    assert await statuses(yard, job) == ["cancelled"]


@pytest.mark.slow
async def test_finish_ends_a_script_a_waiting_job_and_one_that_has_not_started(deploy, model):
    yard = await deploy(limits={"guests": 2}).serve()
    client = yard.client()
    script = await client.submit(script="echo begun; sleep 1000")
    asking = await client.submit(model.script(or_report(calls(("ask_user", {"question": "Hm?"})))))
    queued = await client.submit(script="true")
    await yard.prints(script, "begun")
    await yard.reaches(asking, "waiting")
    ended = [await yard.final(await client.finish(job.id)) for job in (queued, script, asking)]

    assert [(job.state, job.reason) for job in ended] == [
        (state, "asked_to_finish") for state in ("failed", "failed", "done")
    ]
    assert ended[0].started_at is None


@pytest.mark.slow
async def test_a_cost_limit_that_cannot_be_measured_is_reported(deploy, model):
    priced = {"priced": {"base_url": model.url, "name": "priced", "completion_price": 1}}
    yard = await deploy(models=models(model) | priced).serve()
    task = model.script(say("Done."))
    jobs = [await yard.run(task, model=name, limits={"cost": 5}) for name in ("default", "priced")]

    assert [job.report for job in jobs] == [
        "Done.\n\nNote: the limit on cost did not apply to the model default, which has no prices.",
        "Done.",
    ]
