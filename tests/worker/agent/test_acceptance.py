import pytest

from tests.rig.model_server import Raw, call, say, shell
from tests.worker.agent.rig import last_said, models, said

WRITE = call("write_file", path="done", content="yes")


@pytest.fixture
async def reviewing(deploy):
    return await deploy(agent={"review": "auto"}).serve()


async def test_a_claim_that_the_check_refutes_ends_unaccepted_and_the_tool_says_so(yard, model):
    job = await yard.run(model.script(say("All tests pass.")), checks=["true", "echo 3 failed; exit 1"])

    assert (job.state, job.acceptance, job.acceptance_reason) == ("done", "unaccepted", "checks_failed")
    assert job.report == (
        "All tests pass.\n\nNOT ACCEPTED. The service ran the job's checks in the guest: 1 of 2 passed. "
        "Failed: `echo 3 failed; exit 1`."
    )
    assert [(each.passed, each.exit_code) for each in job.check_results] == [(True, 0), (False, 1)]
    assert (len(model.requests), len(await yard.events(job, "check"))) == (3, 6)
    assert "3 failed\n[exit code 1]" in last_said(model.requests[1])
    told = (await yard.http().post("/tools/vm_agent", json={"session_id": job.id})).json()
    assert "NOT ACCEPTED: This report failed the service's check." in told


@pytest.mark.slow
async def test_revised_work_is_checked_again_and_needs_no_review(reviewing, model):
    job = await reviewing.run(model.script(say("Done."), WRITE, say("Now done.")), checks=["test -e done"])

    assert (job.acceptance, job.acceptance_reason, model.reviews) == ("accepted", "checks_passed", [])
    assert job.report == "Now done.\n\nThe service ran the job's checks in the guest: 1 of 1 passed."


@pytest.mark.slow
async def test_a_script_and_a_best_effort_report_are_checked_too(yard, model):
    script = await yard.run(script="echo made", checks=["test -e done"])
    limited = await yard.run(
        model.script(WRITE, say("So far.")), checks=["test -e done"], limits={"steps": 1}
    )

    assert (script.state, script.acceptance) == ("done", "unaccepted")
    assert (limited.reason, limited.acceptance) == ("step_limit", "accepted")


async def test_a_reviewer_with_a_fresh_context_sends_work_back_and_then_passes_it(reviewing, model):
    model.verdicts = [say("**FAIL**: nothing was tested."), say("Verdict: pass")]
    task = model.script(WRITE, say("Tested."), shell("cat done"), say("Tested now."))
    job = await reviewing.run(task)

    assert (job.acceptance, job.acceptance_reason) == ("accepted", "review_passed")
    assert job.report.endswith("The model default reviewed the report against the record, and passed it.")
    assert "A reviewer rejected it: nothing was tested." in last_said(model.requests[2])
    (case,) = said(model.reviews[1])
    assert all(part in case for part in (task, '"cat done"}\nyes', "Tested now."))
    assert (job.steps, job.usage.total_tokens, "tools" in model.reviews[0]) == (4, 660, False)


@pytest.mark.slow
async def test_an_unchanged_answer_on_unchanged_evidence_is_not_reviewed_twice(reviewing, model):
    model.verdicts = [say("FAIL It is not there.")]
    job = await reviewing.run(model.script(WRITE, say("Done."), WRITE, say("Done.")))

    assert (job.acceptance, job.acceptance_reason, len(model.reviews), job.steps) == (
        "unaccepted",
        "review_failed",
        1,
        4,
    )
    assert job.report.endswith("and rejected it. It is not there.")


@pytest.mark.slow
async def test_a_job_that_only_read_is_not_reviewed(reviewing, model):
    job = await reviewing.run(
        model.script(shell("ls -l /"), call("read_file", path="/etc/passwd"), say("Seen."))
    )

    assert (job.report, job.acceptance, job.acceptance_reason) == ("Seen.", "unchecked", "nothing_to_check")
    assert model.reviews == []


@pytest.mark.slow
async def test_a_reviewer_that_gives_no_verdict_accepts_nothing(reviewing, model):
    model.verdicts = [say("Passable, perhaps.")]
    job = await reviewing.run(model.script(WRITE, say("Done.")))

    assert (job.state, job.acceptance, job.acceptance_reason) == ("done", "unchecked", "review_unavailable")


@pytest.mark.slow
async def test_a_required_review_follows_the_checks_on_the_named_model_and_must_succeed(deploy, model):
    both = models(model) | {"judge": {"base_url": model.url, "name": "stern"}}
    yard = await deploy(models=both, agent={"review": "required", "review_model": "judge"}).serve()
    model.verdicts = [say("PASS"), Raw(b"no", 400)]
    passed, unreviewed = [await yard.run(model.script(say("Done.")), checks=["true"]) for _ in range(2)]

    assert (passed.acceptance, model.reviews[0]["model"]) == ("accepted", "stern")
    assert "1 of 1 passed. The model judge reviewed" in passed.report
    assert (unreviewed.acceptance, unreviewed.acceptance_reason) == ("unaccepted", "review_unavailable")


@pytest.mark.slow
async def test_a_spent_token_budget_allows_neither_a_review_nor_a_revision(reviewing, model):
    unreviewed = await reviewing.run(model.script(WRITE, say("Done.")), limits={"tokens": 200})
    unrevised = await reviewing.run(model.script(say("Done.")), checks=["false"], limits={"tokens": 100})

    assert (unreviewed.state, unreviewed.acceptance_reason, unrevised.acceptance) == (
        "done",
        "cut_short",
        "unaccepted",
    )
    assert (len(model.requests), model.reviews) == (3, [])
