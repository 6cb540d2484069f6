import asyncio
import threading

import pytest

from guestyard.types.errors import SetupError
from tests.rig.basics import free_port, until
from tests.rig.model_server import Raw, call, delta, say, shell, sse, task_of
from tests.worker.agent.rig import Held, extends, last_said, models, said


async def test_a_fallback_takes_over_and_keeps_the_job_across_a_hand_over(deploy, model):
    away = {
        "base_url": f"http://127.0.0.1:{free_port()}/v1",
        "name": "big",
        "fallback": "small",
        "retry_seconds": 0,
    }
    yard = await deploy(models={"default": away, "small": {"base_url": model.url, "name": "small"}}).serve()
    job = await yard.client().submit(model.script(call("ask_user", question="Hm?"), say("Done.")))
    job = await yard.reaches(job, "waiting")
    await yard.client().answer(job.id, job.question.id, "Yes.")

    job = await yard.final(job)
    assert (job.state, job.model, job.attempts) == ("done", "default", 2)
    changes = [event["text"] for event in await yard.events(job, "status") if "Changing" in event["text"]]
    assert len(changes) == 1
    assert changes[0].startswith("Changing to the model small. Cannot reach")


async def test_fallbacks_that_form_a_ring_are_each_tried_once(deploy, model):
    ring = models(model, fallback="other") | {
        "other": {"base_url": model.url, "name": "b", "fallback": "default"}
    }
    yard = await deploy(models=ring).serve()
    job = await yard.run(model.script(sse({"error": {"code": 400, "message": "no"}})))

    assert (job.reason, [request["model"] for request in model.requests]) == (
        "model_error",
        ["scripted", "b"],
    )


async def test_a_fallback_that_does_not_exist_stops_start_up(deploy, model):
    with pytest.raises(SetupError, match=r"default.fallback names gone, and there is no \[models.gone\]"):
        deploy(models=models(model, fallback="gone"))


async def test_reasoning_goes_back_to_the_model_and_never_into_the_report(yard, model):
    thought = {"id": "a", "function": {"name": "shell", "arguments": '{"command": "true"}'}}
    first = sse(delta(reasoning_content="Let me see."), delta("tool_calls", tool_calls=[thought]))
    job = await yard.run(
        model.script(first, sse(delta(reasoning_content="Hm."), delta("stop", content="Done.")))
    )

    assert job.report == "Done."
    assert model.requests[1]["messages"][2]["reasoning_content"] == "Let me see."


@pytest.mark.slow
async def test_max_concurrent_holds_across_workers_in_order_and_the_wait_costs_no_time(deploy, model):
    yard = await deploy(models=models(model, max_concurrent=1), worker={"max_jobs": 2}).serve()
    await yard.serve_worker()
    first = Held(say("First."))
    jobs = [await yard.client().submit(model.script(first))]
    await until(lambda: first.asked)

    async def waits():
        return (await yard.client().get(jobs[-1].id)).status == "Waiting for a turn at the model"

    for _ in range(2):
        jobs.append(await yard.client().submit(model.script(shell("true"), say("Next."))))
        await until(waits)
    before = (await yard.client().get(jobs[1].id)).seconds
    await asyncio.sleep(0.3)
    assert ((await yard.client().get(jobs[1].id)).seconds, len(model.requests)) == (before, 1)

    first.release()
    done = [await yard.final(job) for job in jobs]
    assert [job.report for job in done] == ["First.", "Next.", "Next."]
    assert [task_of(request) for request in model.requests[:3]] == [job.task for job in jobs]
    assert done[1].seconds > before


async def test_a_fallback_gets_the_first_models_steps_as_text_with_the_last_results(deploy, model):
    spare = {"spare": {"base_url": model.url, "name": "spare"}}
    yard = await deploy(models=models(model, fallback="spare") | spare).serve()
    steps = iter([shell("echo one"), shell("seq 40"), Raw(b"no", 400), shell("echo own"), say("Done.")])
    job = await yard.run(model.script(lambda request: next(steps)))

    *_, taking_over, last = model.requests
    assert (job.report, said(taking_over, "tool"), said(last, "tool")) == ("Done.", [], ["own"])
    assert "echo one -> ok" in last_said(taking_over)
    assert "\n".join(map(str, range(1, 41))) in last_said(taking_over)
    assert extends(last, taking_over)


@pytest.mark.slow
async def test_requests_that_together_fill_the_servers_context_go_one_at_a_time(yard, model):
    crowded = Raw(b'{"error": {"code": 500, "message": "Context size has been exceeded."}}', 500)
    all_three, retried = threading.Barrier(3, timeout=60), Held(say("Done."))

    def step(request):
        if len(model.requests) > 3:
            return retried(request)
        all_three.wait()
        return crowded

    jobs = [await yard.client().submit(model.script(step)) for _ in range(3)]

    async def two_wait():
        statuses = [(await yard.client().get(job.id)).status for job in jobs]
        return retried.asked and statuses.count("Waiting for a turn at the model") == 2

    await until(two_wait)
    assert len(model.requests) == 4
    retried.release()
    assert [(await yard.final(job)).report for job in jobs] == ["Done."] * 3

    hopeless = await yard.run(model.script(crowded))
    assert (hopeless.reason, "max_concurrent = 1" in hopeless.report) == ("model_error", True)
