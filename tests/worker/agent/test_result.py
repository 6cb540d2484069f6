"""A task's `result`, with and without a `result_schema`."""

import json

import pytest

from guestyard import ApiError
from tests.rig.model_server import call, say, shell
from tests.worker.agent.rig import last_said, said

COUNT = {"type": "object", "properties": {"n": {"type": "integer"}}, "required": ["n"]}


async def test_a_value_that_does_not_fit_goes_back_and_the_one_that_fits_is_the_result(yard, model):
    task = model.script(say('{"n": "three"}'), say('Sorry:\n```json\n{"n": 3, "none": [], "x": null}\n```'))
    job = await yard.run(task, result_schema=COUNT)

    assert (job.state, job.result, job.result_schema) == ("done", {"n": 3, "none": [], "x": None}, COUNT)
    assert json.dumps(COUNT, separators=(",", ":")) in said(model.requests[0], "system")[0]
    assert 'at /n: "three" is not of type "integer"' in last_said(model.requests[1])
    token = (await yard.http().post(f"/v1/jobs/{job.id}/link")).json()["token"]
    assert (await yard.http(None).get(f"/v1/jobs/{job.id}?view={token}")).json()["result"] == job.result


@pytest.mark.slow
async def test_with_no_schema_it_is_the_agents_own_words_uncut(yard, model):
    words = "word " * 10_000 + "end"
    job = await yard.run(model.script(say(words)), checks=["true"])

    assert (job.result, "left out" in job.report, "1 of 1 passed" in job.report) == (words, True, True)
    assert (await yard.run(script="echo hi")).result is None


@pytest.mark.slow
async def test_a_value_that_never_fits_is_not_handed_out(yard, model):
    job = await yard.run(model.script(say('{"m": 1}')), result_schema=COUNT, checks=["true"])

    assert (job.result, job.acceptance, job.acceptance_reason) == (None, "unaccepted", "result_invalid")
    assert job.report.endswith('does not fit the result\'s schema: "n" is a required property.')
    assert len(model.requests) == 3


@pytest.mark.slow
async def test_a_failed_check_and_a_misfit_go_back_together(yard, model):
    task = model.script(say("Done."), say('{"n": 1}'))
    job = await yard.run(task, result_schema=COUNT, checks=["false"])

    assert all(part in last_said(model.requests[1]) for part in ("no JSON value", "This check failed"))
    assert (job.result, job.acceptance_reason) == ({"n": 1}, "checks_failed")


@pytest.mark.slow
@pytest.mark.parametrize(("answer", "result"), [('{"n": 1}', {"n": 1}), ("I do not know.", None)])
async def test_the_answer_at_a_limit_gets_one_try(yard, model, answer, result):
    job = await yard.run(model.script(shell("true"), say(answer)), result_schema=COUNT, limits={"steps": 1})

    assert (job.reason, job.result, job.acceptance == "unaccepted") == ("step_limit", result, result is None)
    assert "only the JSON value" in last_said(model.requests[-1])
    assert len(model.requests) == 2


@pytest.mark.slow
async def test_a_plan_need_not_fit_and_only_a_value_that_fits_is_reviewed(deploy, model):
    yard = await deploy(agent={"review": "auto"}).serve()
    write = call("write_file", path="a", content="b")
    task = model.script(say("I will count."), write, say("One."), say('{"n": 1}'))
    job = await yard.reaches(await yard.client().submit(task, result_schema=COUNT, plan=True), "waiting")
    assert (job.question.text, job.result) == ("I will count.", None)
    await yard.client().answer(job.id, job.question.id, "approve")
    job = await yard.final(job)

    assert (job.result, job.acceptance_reason) == ({"n": 1}, "review_passed")
    (review,) = model.reviews
    assert "JSON Schema" in last_said(review)


@pytest.mark.slow
async def test_a_secret_is_masked_even_if_escapes_spell_it(yard, model):
    task = model.script(say(r'{"plain": "hunter2-abc", "\u0068unter2-abc": "\u0068unter2-abc"}'))
    job = await yard.run(task, result_schema={}, secrets={"WORD": "hunter2-abc"})

    assert job.result == {"plain": "[secret:WORD]", "[secret:WORD]": "[secret:WORD]"}


@pytest.mark.slow
async def test_a_saved_agent_has_a_schema(yard, model):
    author, schema = yard.client("admin"), COUNT | {"default": {}, "examples": [], "not": {"const": None}}
    with pytest.raises(ApiError, match="result_schema"):
        await author.save_agent("counter", instructions="Count.", result_schema={"type": "count"})
    await author.save_agent("counter", instructions="Count.", result_schema=schema)
    job = await yard.final(await author.run_agent("counter", model.script(say('{"n": 2}'))))

    assert (job.result, job.result_schema) == ({"n": 2}, schema)


@pytest.mark.slow
async def test_a_bad_schema_is_refused_with_its_cause(deploy):
    yard = await deploy().serve(worker=False)
    for fields, why in [
        ({"result_schema": {"properties": {"n": {"minimum": "1"}}}}, "at /properties/n/minimum"),
        ({"result_schema": {"$ref": "#/nowhere"}}, "/nowhere"),
        ({"result_schema": {"$ref": f"{yard.url}/openapi.json"}}, "cannot fetch"),
        ({"result_schema": {"description": "a" * 20_000}}, "at most 20000"),
        ({"result_schema": "object"}, "dictionary"),
        ({"result_schema": {}, "task": None, "script": "true"}, "only a task"),
        ({"result_schema": {"required": ["hunter2-abc"]}, "secrets": {"A": "hunter2-abc"}}, "a secret"),
    ]:
        reply = await yard.http().post("/v1/jobs", json={"task": "Count.", **fields})
        assert (reply.status_code, "result_schema" in reply.text, why in reply.text) == (422, True, True), why
