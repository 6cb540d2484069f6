"""A job's setup commands and variables."""

import pytest

from tests.rig.basics import processes_with, unique_sleep
from tests.rig.deployment import sandboxes
from tests.rig.model_server import call, repeat_result, shell, surroundings_in
from tests.rig.searching import all_in_redis

TOKEN = "a-token-of-some-length"


async def test_setup_runs_once_outside_the_steps_and_the_agent_is_told_what_it_has(deploy, model):
    image = {"env": {"MIRROR": "of-the-image", "MODE": "slow"}}
    yard = await deploy(instances={"local": sandboxes(ubuntu=image)}).serve()
    task = model.script(call("ask_user", question="Go?"), shell("cat ~/log; echo $TOKEN"), repeat_result)
    setup = ["echo $MIRROR $MODE | tee -a ~/log", "echo ${#TOKEN} >> ~/log"]

    job = await yard.client().submit(task, setup=setup, env={"MODE": "fast"}, secrets={"TOKEN": TOKEN})
    await yard.client().answer(job.id, (await yard.reaches(job, "waiting")).question.id, "Yes")
    job = await yard.final(job)

    assert (job.report, job.steps) == ("Saw: of-the-image fast\n22\n[secret:TOKEN]", 3)
    assert (job.setup, job.env, job.secret_names) == (setup, {"MODE": "fast"}, ["TOKEN"])
    started = await yard.events(job, "tool_call")
    assert [each["arguments"]["command"] for each in started if each.get("setup")] == setup
    shown = (await yard.events(job, "output"))[0]
    assert (shown["call_id"], shown["text"]) == (started[0]["call_id"], "of-the-image fast\n")
    told = surroundings_in(model.requests[0])
    for fact in ("it has no network", "are set: MIRROR, MODE.", "are set: TOKEN.", setup[1]):
        assert fact in told
    assert "of-the-image" not in str(model.requests[0])


@pytest.mark.slow
async def test_a_job_adds_to_its_images_path_and_moves_its_home(deploy, model):
    yard = await deploy(instances={"local": sandboxes(ubuntu={"env": {"PATH": "${PATH}:/last"}})}).serve()
    env = {"PATH": "/first:$PATH", "HOME": "/tmp/home", "EMPTY": "", "REPLY": "$PATH"}
    task = model.script(
        shell('echo "${EMPTY-unset}|$REPLY|$PATH" > ~/seen'), call("read_file", path="~/seen"), repeat_result
    )

    job = await yard.run(task, setup=["mkdir ~"], env=env)

    assert job.report.startswith("Saw: |$PATH|/first:/")
    assert job.report.endswith(":/bin:/last")


@pytest.mark.slow
async def test_the_agent_and_its_helper_are_told_the_same_even_if_a_secret_is_one_of_the_words(yard, model):
    errand = model.script(shell("cat found"), repeat_result)
    task = model.script(call("delegate", task=errand), repeat_result)

    job = await yard.run(task, setup=["echo secret > found"], secrets={"PASSWORD": "secret"})

    assert job.report == "Saw: Saw: [secret:PASSWORD]"
    for asked in (task, errand):
        told = surroundings_in(model.requests_for(asked)[0])
        assert "it has no network.\nThese secret environment variables are set: PASSWORD." in told
        assert "has already run: echo [secret:PASSWORD]" in told


async def test_a_failed_command_ends_the_job_with_its_output_and_no_model_is_asked(yard, model):
    job = await yard.run("Go.", setup=["true", "echo no such package >&2; exit 3", "touch late"])

    assert (job.state, job.reason, job.exit_code, job.saved) == ("failed", "setup_failed", 3, None)
    assert job.report.startswith("Setup command 2 of 3 failed.")
    assert job.report.endswith("\nno such package\n[exit code 3]")
    assert not model.requests


@pytest.mark.slow
async def test_a_follower_inherits_all_but_the_secrets_unless_it_gives_its_own(deploy):
    yard = await deploy(instances={"local": sandboxes(ubuntu={}, other={})}).serve()
    show = "cat ~/installed 2>/dev/null; echo ${MODE-unset} ${TOKEN-unset}"
    given = {
        "image": "other",
        "setup": ["echo tool > ~/installed"],
        "env": {"MODE": "fast"},
        "network": "none",
    }
    first = await yard.run(script=show, secrets={"TOKEN": TOKEN}, **given)

    heir = await yard.run(script=show, follows=first.id)
    own = await yard.run(script=show, follows=first.id, setup=[], env={"TOKEN": "plain"})
    replay = await yard.final(await yard.client().replay(first.id, secrets={"TOKEN": "another-token"}))

    assert (heir.report, own.report) == ("tool\nfast unset", "unset plain")
    assert first.report == replay.report == "tool\nfast [secret:TOKEN]"
    assert heir.model_dump(include=set(given)) == replay.model_dump(include=set(given)) == given


@pytest.mark.slow
@pytest.mark.parametrize("reason", ["time_limit", "user", "asked_to_finish"])
async def test_setup_is_stopped_like_any_work(yard, reason):
    (sleep, marker), client = unique_sleep(), yard.client()
    limits = {"seconds": 2} if reason == "time_limit" else None
    job = await client.submit("Go.", setup=[f"echo begun; {sleep}"], limits=limits, secrets={"TOKEN": TOKEN})
    await yard.prints(job, "begun")
    if reason != "time_limit":
        await (client.cancel if reason == "user" else client.finish)(job.id)

    job = await yard.final(job)

    assert job.reason == reason
    assert reason == "user" or "Its setup had not ended." in job.report
    assert not processes_with(marker)
    assert TOKEN not in await all_in_redis(yard)


@pytest.mark.slow
async def test_each_command_runs_once_and_secrets_stay_across_a_killed_worker(deploy):
    yard = await deploy(worker={"lease_seconds": 2}).serve(worker=False)
    worker = await yard.start_worker()
    setup = ["echo one >> ~/log", "echo two | tee -a ~/log; sleep 3; echo $TOKEN", "echo $TOKEN >> ~/log"]
    job = await yard.client().submit(script="cat ~/log", setup=setup, secrets={"TOKEN": TOKEN})
    await yard.prints(job, "two")
    worker.kill()
    await yard.serve_worker()

    job = await yard.final(job)

    assert (job.report, job.attempts) == ("one\ntwo\n[secret:TOKEN]", 2)
    shown = "".join(event["text"] for event in await yard.events(job, "output"))
    assert shown == f"two\n[secret:TOKEN]\n{job.report}\n"
