import pytest

from guestyard_worker.agent import messages
from guestyard_worker.model.stream import MAX_REPLY_CHARACTERS, ReplyBuilder
from tests.rig.basics import until
from tests.rig.model_server import Unfinished, call, delta, say, shell, sse
from tests.worker.agent.rig import last_said, models

WORDS = [delta(content="word")] * 2000


def broken_off(prompt_tokens):
    return sse(
        delta("abort", content="First"), {"usage": {"prompt_tokens": prompt_tokens, "completion_tokens": 5}}
    )


def in_turn(*replies):
    remaining = iter(replies)
    return lambda request: next(remaining)


async def test_the_token_limit_stops_a_reply_that_never_ends_and_no_fallback_is_tried(deploy, model):
    spare = {"spare": {"base_url": model.url, "name": "spare"}}
    yard = await deploy(models=models(model, fallback="spare") | spare).serve()
    job = await yard.run(model.script(Unfinished(*WORDS)), limits={"tokens": 1000})

    assert (job.state, job.reason, job.usage.completion_tokens) == ("failed", "token_limit", 1001)
    assert (len(model.requests), "word" in job.report) == (1, False)


@pytest.mark.slow
async def test_a_reply_that_runs_out_of_time_is_counted(yard, model, leaving):
    task = model.script(leaving(52, shell("true")), Unfinished(*WORDS), say("Out of time."))
    job = await yard.run(task, limits={"seconds": 1000})

    assert (job.state, job.reason, job.usage.completion_tokens) == ("done", "time_limit", 2020)


@pytest.mark.slow
async def test_replies_that_broke_off_are_counted_whether_or_not_one_follows(deploy, model, monkeypatch):
    monkeypatch.setattr("guestyard_worker.model.retries.FIRST_PAUSE_SECONDS", 0.01)
    yard = await deploy(models=models(model, prompt_price=1000)).serve()
    mended = await yard.run(model.script(in_turn(broken_off(200), say("Done."))))
    failed = await yard.run(model.script(broken_off(200)))
    stopped = await yard.run(model.script(broken_off(200)), limits={"tokens": 300})

    assert [(job.reason, job.usage.total_tokens) for job in (mended, failed, stopped)] == [
        ("completed", 315),
        ("model_error", 615),
        ("token_limit", 410),
    ]
    assert (mended.steps, round(mended.usage.cost, 6)) == (1, 0.3)


@pytest.mark.slow
async def test_a_review_that_never_ends_is_stopped_and_counted(deploy, model):
    yard = await deploy(agent={"review": "required"}).serve()
    model.verdicts = [Unfinished(*WORDS)]
    job = await yard.run(model.script(say("Done.")), limits={"tokens": 1000})

    assert (job.acceptance, job.acceptance_reason, job.usage.completion_tokens) == (
        "unaccepted",
        "cut_short",
        901,
    )


@pytest.mark.slow
@pytest.mark.parametrize(
    "last", [sse(delta("length", content="Let me")), say('Let me\n[TOOL_CALLS]shell[ARGS]{"command": "ls"}')]
)
async def test_a_last_reply_that_is_cut_off_or_leads_to_a_call_is_no_report(yard, model, last):
    job = await yard.run(model.script(shell("true"), last), limits={"steps": 1})

    assert (job.state, job.reason) == ("failed", "step_limit")
    assert job.report.endswith("Its last words, which it did not finish:\n\nLet me")


@pytest.mark.slow
async def test_a_call_over_the_size_limit_is_neither_run_nor_stored(yard, model):
    huge = call("write_file", path="a", content="x" * MAX_REPLY_CHARACTERS)
    job = await yard.run(model.script(huge, say("Gave up.")))

    assert (job.report, "cut off" in last_said(model.requests[-1])) == ("Gave up.", True)
    assert job.usage.completion_tokens > MAX_REPLY_CHARACTERS // 4
    assert len((await yard.client().transcript(job.id)).model_dump_json()) < 10_000


@pytest.mark.slow
async def test_a_large_call_is_counted_once_however_many_compactions_are_tried(yard, model, monkeypatch):
    counted, size = [], 500_000

    def count_tokens(text, real=messages.count_tokens):
        counted.append(len(text))
        return real(text)

    monkeypatch.setattr(messages, "count_tokens", count_tokens)
    job = await yard.run(
        model.script(in_turn(call("write_file", path="a", content="x" * size), say("Done.")))
    )

    assert job.report == "Done."
    assert size < sum(counted) < 2 * size


@pytest.mark.parametrize("stop", ["cancel", "finish"])
async def test_a_reply_that_its_owner_interrupts_is_counted(yard, model, monkeypatch, stop):
    read, add = [], ReplyBuilder.add
    monkeypatch.setattr(ReplyBuilder, "add", lambda *arguments: read.append(add(*arguments)))
    begun = Unfinished(delta(content="First"), {"usage": {"prompt_tokens": 5000, "completion_tokens": 5}})
    job = await yard.client().submit(model.script(in_turn(begun, say("So far."))))
    await until(lambda: len(read) == 2)
    await getattr(yard.client(), stop)(job.id)
    await yard.final(job)

    async def is_counted():
        return (await yard.client().get(job.id)).usage.total_tokens == 5005 + 110 * (stop == "finish")

    await until(is_counted)
