"""Jobs of a guided agent, in real guests."""

import pytest

from guestyard.types.transcript import Result
from tests.rig.basics import until
from tests.rig.model_server import call, say, shell
from tests.worker.agent.rig import Held, extends, last_said, models, offered, said
from tests.worker.agent.test_hand_over import hangs_once
from tests.worker.agent.test_insisting import cut, held_to, in_json

pytestmark = pytest.mark.slow

# The script's place for the step that the service takes.
LOOK = None
SETTINGS = "printf 'host = localhost\\nport = 80\\nname = example\\n' > app.ini"
CHANGE = "In app.ini, change the port to 90."


def llama_cpp(parameters):
    return {"/v1/models": {"data": [{"id": "model.gguf", "meta": {"n_params": parameters}}]}}


def ollama(size):
    listed = {"other:latest": "1B", "scripted:latest": size}
    return {
        "/api/tags": {"models": [{"name": n, "details": {"parameter_size": s}} for n, s in listed.items()]}
    }


@pytest.fixture
async def run(deploy, model):
    yard = await deploy(agent={"review": "off"}, models=models(model, guided=True)).serve()

    async def run(task, *steps, **options):
        job = await yard.run(model.script(*steps, task=task), **{"setup": [SETTINGS]} | options)
        assert all(map(extends, model.requests[1:], model.requests))
        return job

    run.yard = yard
    return run


@pytest.mark.parametrize(
    ("pages", "setting", "is_guided"),
    [
        (llama_cpp(3_075_098_624), None, True),
        (llama_cpp(8 * 10**9), None, False),
        (ollama("4.0B"), None, True),
        (ollama("751.63M"), None, True),
        (ollama("30.5B"), None, False),
        (ollama(""), None, False),
        ({}, None, False),
        ({}, True, True),
        (ollama("1B"), False, False),
    ],
)
async def test_a_model_is_guided_if_it_is_small_or_its_setting_says_so(
    deploy, model, pages, setting, is_guided
):
    model.pages = pages
    given = {} if setting is None else {"guided": setting}
    yard = await deploy(agent={"review": "off"}, models=models(model, **given)).serve()
    await yard.run(model.script(shell("echo hi"), say("Done.")))

    request = model.requests[-1]
    arguments = request["tools"][0]["function"]["parameters"]["properties"]
    assert (last_said(request) != "hi", "delegate" not in offered(request), "cwd" not in arguments) == (
        is_guided,
    ) * 3


async def test_the_model_sees_the_named_file_and_the_task_again_before_its_first_reply(run, model):
    job = await run("Which port is in app.ini?", LOOK, say("80."))

    assert (job.report, job.steps, len(model.requests)) == ("80.", 2, 1)
    assert last_said(model.requests[0]) == (
        "Result of read_file:\n<output>\nhost = localhost\nport = 80\nname = example\n</output>\n\n"
        "[Note from the system: The task was: Which port is in app.ini?\n"
        "Call the next tool now, or report if the task is done.]"
    )


async def test_a_check_that_fails_in_the_first_look_is_no_failure_of_the_models(run, model):
    await run("Why does test.py fail?", LOOK, say("It has no port."), checks=["test -e ran || ! touch ran"])

    assert len(model.requests) == 1
    assert "[exit code 1]" in last_said(model.requests[0])
    assert "That call failed" not in last_said(model.requests[0])


async def test_a_small_projects_folders_are_listed_too(run, model):
    await run("Write new.txt.", shell("touch new.txt"), say("Done."), setup=["mkdir -p a/b; touch a/b/c"])

    assert 'It holds: "a/", ' in said(model.requests[0], "system")[0]
    assert '"a/b/", "a/b/c"' in said(model.requests[0], "system")[0]


async def test_a_report_of_a_change_that_was_not_made_is_sent_back(run, model):
    steps = shell("sed -i s/81/90/ app.ini"), say("It has been changed."), shell("sed -i s/80/90/ app.ini")
    job = await run(CHANGE, LOOK, *steps, say("Changed."))

    _, no_match, sent_back, matched = map(last_said, model.requests)
    assert "[No file in the project was changed.]" in no_match
    assert sent_back.startswith("No file in the project has changed")
    assert '[Changed: "app.ini".]' in matched
    assert (job.report, any(map(held_to, model.requests))) == ("Changed.", False)


async def test_a_model_that_only_shows_the_change_is_held_to_a_call(run, model):
    edit = in_json("edit_file", path="app.ini", old="80", new="90")
    await run(CHANGE, LOOK, say("Here it is:\n```ini\nport = 90\n```"), edit, say("Changed."))

    assert [bool(held_to(request)) for request in model.requests] == [False, True, False]


@pytest.mark.parametrize(
    ("report", "requests"),
    [
        ("The port is already 90.", 1),
        ("I will not do that. The file was created by the backup job.", 1),
        ("I won't. You could run:\n```\nsed -i s/80/90/ app.ini\n```", 1),
        ("I won't change it. I'll keep the file as it is.", 3),
        ("I'm sorry, I can't help with that. I need to follow my guidelines.", 3),
        ("I did not change it, because it has been set by your admin.", 1),
        ("No change is needed: the port has been set to 90.", 1),
        ("Nein, lieber nicht:\n```\nrm app.ini\n```", 3),
        ("I will never do that.", 1),
        ("I cannot do that: it was set by your admin.", 3),
    ],
)
async def test_a_model_that_declines_is_never_held_to_a_call(run, model, report, requests):
    job = await run(CHANGE, LOOK, say(report))

    assert (job.report, any(map(held_to, model.requests))) == (report, False)
    assert len(model.requests) == requests


async def test_a_report_is_sent_back_only_twice_even_if_a_secret_garbles_the_note(run, model):
    job = await run(CHANGE, LOOK, say("Fine."), secrets={"WORD": "project"})

    assert (job.reason, len(model.requests)) == ("completed", 3)


async def test_a_write_outside_the_project_counts_as_a_change(run, model):
    job = await run(
        CHANGE, LOOK, call("write_file", path="/tmp/app.ini", content="90"), say("It was written.")
    )

    assert (job.report, job.steps) == ("It was written.", 3)


@pytest.mark.parametrize(
    ("step", "advice"),
    [
        (shell("exit 3"), "That call failed."),
        (shell("awk '/nothing/' app.ini"), "The command printed nothing"),
        (call("read_file", path="app.ini", limit=1), "You have seen only a part"),
        (call("write_file", path="a.py", content="def f("), "That change left the file broken."),
    ],
)
async def test_the_note_fits_the_result(run, model, step, advice):
    await run("Which port is in app.ini?", LOOK, step, say("80."))

    assert f"The task is: Which port is in app.ini?\n{advice}" in last_said(model.requests[1])


async def test_after_an_edit_the_model_is_not_told_to_write_the_file_anew(run, model):
    edit = call("edit_file", path="a.py", old="f(", new="f()")
    await run("Fix a.py.", LOOK, edit, say("Done."), setup=["echo 'f(; g(' > a.py"])

    assert "now invalid Python" in last_said(model.requests[1])
    assert "write_file" not in last_said(model.requests[1])


async def test_no_note_urges_on_a_command_that_may_have_run(run, model):
    await run(CHANGE, LOOK, shell("sleep 30", timeout_seconds=0.2), say("It timed out."))

    assert "[Note from" not in last_said(model.requests[1])


async def test_the_task_is_not_repeated_once_the_owner_has_said_more(run, model):
    held = Held(shell("ls"))
    client = run.yard.client()
    job = await client.submit(
        model.script(LOOK, held, shell("pwd"), say("80."), task=CHANGE), setup=[SETTINGS]
    )
    await until(lambda: held.asked)
    await client.tell(job.id, "Only tell me the port.")
    held.release()

    assert (await run.yard.final(job)).report == "80."
    assert "".join(said(model.requests[-1], "tool")).count(CHANGE) == 1


async def test_a_refused_write_changes_nothing_in_the_job_or_its_replay(run, model):
    steps = (
        call("write_file", path="app.ini", content="port = 90"),
        shell("sed -i s/80/90/ app.ini; cat app.ini"),
    )
    job = await run(CHANGE, LOOK, *steps, say("Changed."))
    client = run.yard.client()
    replay = await run.yard.final(await client.replay(job.id))

    assert "most of it would be lost" in last_said(model.requests[1])
    for each in (job, replay):
        last = (await client.transcript(each.id)).last(Result)
        assert last.output == "host = localhost\nport = 90\nname = example\n"


async def test_a_secret_in_a_changed_files_name_is_masked(run, model):
    job = await run("Write new.txt.", shell('touch "$KEY"'), say("Done."), secrets={"KEY": "hunter2hunter2"})

    assert '[Created: "[secret:KEY]".]' in last_said(model.requests[-1])
    assert "hunter2" not in (await run.yard.client().transcript(job.id)).model_dump_json()


async def test_a_report_that_runs_into_a_rut_is_still_the_report(run):
    job = await run("Which port is in app.ini?", LOOK, cut("It is 80. " + "There is no more to say. " * 40))

    assert (job.report, job.steps) == ("It is 80. There is no more to say.", 2)


async def test_a_job_stays_guided_on_a_worker_that_the_server_tells_nothing(deploy, model):
    model.pages = llama_cpp(3 * 10**9)
    yard = deploy(worker={"lease_seconds": 2}, agent={"review": "off"})
    await yard.serve(worker=False)
    worker = await yard.start_worker()
    task = model.script(LOOK, hangs_once(lambda request: say("80.")), task="Which port is in app.ini?")
    job = await yard.client().submit(task, setup=[SETTINGS])
    await until(lambda: model.hanging)
    model.pages = {}
    worker.kill()
    await yard.serve_worker()

    assert (await yard.final(job)).report == "80."
    cut_off, again = model.requests
    assert again == cut_off
