import itertools
import json

import pytest

from guestyard.types.transcript import Call, Compaction, Prompt, Reply, Result, ToolCall, Transcript
from guestyard_worker.agent.compaction import size, without_steps_through
from guestyard_worker.agent.messages import Messages
from guestyard_worker.model.tokens import count_tokens
from tests.rig.model_server import Raw, call, calls, say, shell, surroundings_in, task_of
from tests.worker.agent.rig import extends, last_said, models, said

ANSWER = "Use   «tabs», never spaces.\nEver. " + "Really. " * 60
MESSAGE = "Also keep the licence 🙂."


def tokens(request):
    """Stricter than real tokenizers: four characters of JSON a token, and a token for each digit."""
    text = json.dumps([request["messages"], request.get("tools")], ensure_ascii=False)
    digits = sum(map(str.isdigit, text))
    return digits + (len(text) - digits) // 4


def counting(steps, step):
    """After a compaction the history no longer tells the step."""
    count = itertools.count(1)
    return lambda request: step(n) if (n := next(count)) < steps else say("Done.")


async def test_the_system_prompt_and_the_tools_stay_under_900_tokens(yard, model):
    await yard.run(model.script(say("Done.")), project="site")

    (request,) = model.requests
    assert (
        count_tokens(
            said(request, "system")[0].removesuffix(surroundings_in(request)) + json.dumps(request["tools"])
        )
        < 900
    )


@pytest.mark.slow
@pytest.mark.parametrize("command", ["seq {n} 3000", "echo step {n}; ls -l /usr"])
async def test_200_steps_fit_8000_tokens_and_nine_requests_in_ten_extend_the_last(deploy, model, command):
    yard = await deploy(models=models(model, context_tokens=8000)).serve()

    def step(n):
        return call("ask_user", question="Style?") if n == 3 else shell(command.format(n=n))

    task = model.script(counting(200, step), task="Tidy  the\tproject, «word for word».")
    job = await yard.reaches(await yard.client().submit(task), "waiting")
    await yard.client().tell(job.id, MESSAGE)
    await yard.client().answer(job.id, job.question.id, ANSWER)

    job = await yard.final(job, 110)
    assert (job.state, job.reason, job.steps) == ("done", "completed", 200)
    assert max(map(tokens, model.requests)) < 7000
    extended = sum(extends(request, before) for before, request in itertools.pairwise(model.requests))
    assert 180 <= extended < 199
    assert task_of(model.requests[0]) == task
    for request in model.requests[3:]:
        texts = [message["content"] for message in request["messages"]]
        assert (texts[:2], request["tools"]) == (
            [*said(model.requests[0], "system"), *said(model.requests[0])],
            model.requests[0]["tools"],
        )
        assert any(MESSAGE in text for text in said(request))
        assert any(ANSWER in text for text in texts)
    assert any("steps are left out" in text and "-> ok" in text for text in said(model.requests[-1]))


async def test_a_server_with_less_room_than_the_settings_say_gets_a_shorter_request(yard, model):
    overflow = {
        "error": {"code": 400, "message": "too long", "type": "exceed_context_size_error", "n_ctx": 4096}
    }
    work, refused = counting(12, lambda n: shell(f"seq {n} 400")), []

    def step(request):
        if tokens(request) <= 4096:
            return work(request)
        refused.append(request)
        return Raw(json.dumps(overflow).encode(), 400)

    job = await yard.run(model.script(step))
    assert (job.state, job.steps, len(refused)) == ("done", 12, 1)


@pytest.mark.slow
async def test_one_step_that_is_larger_than_the_context_is_cut_down(deploy, model):
    yard = await deploy(models=models(model, context_tokens=4000)).serve()
    steps = [
        calls(*[("shell", {"command": "seq 2000"})] * 12),
        call("write_file", path="a", content="word " * 9000),
    ]
    job = await yard.run(model.script(counting(3, lambda n: steps[n - 1])))

    assert job.report == "Done."
    assert max(map(tokens, model.requests)) < 3500
    assert len(said(model.requests[1], "tool")) == 12
    assert "write_file a -> ok" in last_said(model.requests[2])


async def test_a_task_that_cannot_fit_fails_by_name_and_is_never_sent(deploy, model):
    yard = await deploy(models=models(model, context_tokens=2048)).serve()
    job = await yard.run("Sum these: " + "12345 " * 2000)

    assert (job.reason, model.requests) == ("model_error", [])
    assert "a context of 2048" in job.report


@pytest.mark.slow
@pytest.mark.parametrize(
    ("served", "settings", "result_tokens"),
    [(4096, {}, 512), (40_000, {}, 5000), (40_000, {"context_tokens": 8000}, 1000)],
    ids=["smaller", "larger", "limited"],
)
async def test_the_context_is_the_servers_unless_the_settings_ask_for_less(
    deploy, model, served, settings, result_tokens
):
    model.pages["/props"] = {"default_generation_settings": {"n_ctx": served}}
    yard = await deploy(models=models(model, **settings)).serve()
    await yard.run(model.script(shell("seq 2500"), say("Done.")))

    (result,) = said(model.requests[1], "tool")
    assert count_tokens(result) == pytest.approx(result_tokens, rel=0.15)


def test_a_signature_takes_no_room():
    def room_taken(**extra):
        reply = Reply(
            model="m", calls=[ToolCall(id="1", name="shell", arguments={}, extra=extra)], extra=extra
        )
        return size(Messages(Compaction(model="m", result_tokens=100), False, {}).parts([reply]))

    assert room_taken(signature="Ab3/" * 1000) == room_taken() < room_taken(reasoning="Let me see.")


def test_a_fallback_of_the_last_release_keeps_the_steps_that_it_made_itself():
    entries = [Prompt(role="system", text="Work."), Prompt(role="user", text="Task.")]
    for name in ("first", "spare"):
        made = {"name": "shell", "arguments": {"command": name}}
        entries += [
            Reply(model=name, calls=[ToolCall(id=name, **made)]),
            Call(call_id=name, generation="g", **made),
            Result(call_id=name, status="ok", output=f"By {name}."),
        ]
    view = Compaction(model="spare", result_tokens=100)
    (stored := Messages(view, False, {})).parts(entries)
    view = without_steps_through(Transcript(entries=entries), view, stored.foreign_step, 4000)

    *_, digest, own, result = (part.message for part in Messages(view, False, {}).parts(entries))
    assert digest["content"].endswith("By first.")
    assert (own["tool_calls"][0]["id"], result["content"]) == ("spare", "By spare.")
