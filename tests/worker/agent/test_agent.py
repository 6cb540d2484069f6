import json

import pytest

from tests.rig.basics import processes_with, unique_sleep, until
from tests.rig.deployment import secret
from tests.rig.model_server import HANG, Raw, call, calls, delta, repeat_result, say, shell, sse


def tool_results(request):
    return [message["content"] for message in request["messages"] if message["role"] == "tool"]


async def test_an_agent_writes_edits_runs_and_reports(yard, model):
    task = model.script(
        call("write_file", path="src/hi.py", content="print('hello')\n"),
        call("edit_file", path="src/hi.py", old="hello", new="grüß 🌍"),
        calls(("read_file", {"path": "src/hi.py"}), ("shell", {"command": "python3 src/hi.py"})),
        repeat_result,
    )
    job = await yard.run(task)

    assert (job.state, job.reason, job.report) == ("done", "completed", "Saw: grüß 🌍")
    assert (job.steps, job.attempts, job.usage.total_tokens, job.guest.state) == (4, 1, 440, "stopped")
    assert tool_results(model.requests[-1])[2] == "print('grüß 🌍')"
    states = [event["state"] for event in await yard.events(job, "state")]
    assert states == ["queued", "starting", "running", "stopping", "done"]
    await yard.settles()


@pytest.mark.slow
async def test_the_agent_is_told_when_it_writes_a_file_that_will_not_be_kept(yard, model):
    writes = calls(*(("write_file", {"path": path, "content": ""}) for path in ("a/../b", "/tmp/b")))
    await yard.run(model.script(writes, say("Done.")))

    assert ["will not be kept" in text for text in tool_results(model.requests[-1])] == [False, True]


async def test_each_request_extends_the_one_before(yard, model):
    await yard.run(model.script(shell("echo 1"), shell("echo 2"), say("Done.")))

    first, second, third = model.requests
    assert second["messages"][:2] == first["messages"]
    assert third["messages"][:4] == second["messages"]
    assert first["tools"] == third["tools"]
    assert tool_results(third) == ["1", "2"], "the model's repeated call id must not replay the first result"


async def test_a_question_frees_the_worker_and_the_job_goes_on_in_the_same_guest(deploy, model):
    yard = await deploy(worker={"max_jobs": 1}).serve()
    task = model.script(
        shell("echo kept > note"),
        calls(
            ("ask_user", {"question": "Colour?", "options": ["red", "blue"]}),
            ("shell", {"command": "cat note"}),
        ),
        repeat_result,
    )
    waiting = await yard.client().wait((await yard.client().submit(task)).id)
    assert (waiting.state, waiting.question.kind, waiting.question.options) == (
        "waiting",
        "ask",
        ["red", "blue"],
    )
    assert await yard.redis.xlen(yard.key("ready")) == 0
    assert (await yard.run(script="echo meanwhile")).report == "meanwhile"

    await yard.client().answer(waiting.id, waiting.question.id, "blue")
    job = await yard.final(waiting)
    assert (job.report, job.guest.id, job.attempts) == ("Saw: kept", waiting.guest.id, 2)
    assert tool_results(model.requests[-1])[1] == "blue"


@pytest.mark.slow
async def test_a_waiting_jobs_guest_is_paused_until_the_answer(yard, model):
    sleep, marker = unique_sleep()
    task = model.script(
        shell(f"{sleep} & until grep -q {marker} /proc/$!/cmdline; do :; done"),
        call("ask_user", question="Go on?"),
        shell("echo awake"),
        repeat_result,
    )
    job = await yard.reaches(await yard.client().submit(task), "waiting")

    def is_stopped():
        with open(f"/proc/{processes_with(marker)[0]}/stat") as stat:
            return stat.read().split()[2] == "T"

    await until(is_stopped)
    assert job.guest.state == "paused"
    await yard.client().answer(job.id, job.question.id, "yes")
    assert (await yard.final(job)).report == "Saw: awake"


@pytest.mark.slow
async def test_an_ignored_question_ends_its_job_and_frees_the_slot(deploy, model):
    yard = await deploy(limits={"question_seconds": 0.5, "guests": 1}).serve()
    ignored = await yard.client().submit(model.script(call("ask_user", question="Anyone?")))
    behind = await yard.run(script="echo my turn")

    ignored = await yard.final(ignored)
    assert (ignored.state, ignored.reason, ignored.guest.state) == ("failed", "unanswered", "stopped")
    assert behind.report == "my turn"
    assert behind.started_at >= ignored.finished_at


@pytest.mark.slow
async def test_an_unattended_job_cannot_ask(yard, model):
    job = await yard.run(model.script(call("ask_user", question="Hm?"), repeat_result), unattended=True)

    assert "There is no tool named ask_user" in job.report
    assert "ask_user" not in json.dumps(model.requests[0]["tools"])


@pytest.mark.slow
async def test_bad_calls_are_explained_to_the_model_and_kept_out_of_its_history(yard, model):
    broken = {"id": "a", "function": {"name": "shell", "arguments": '{"command": "touch ran'}}
    task = model.script(
        sse(delta("tool_calls", tool_calls=[broken])),
        call("shell", cmd="touch ran"),
        call("fly", to="moon"),
        call("read_file", path="missing.txt"),
        shell("ls; exit 3"),
        say("Gave up."),
    )
    job = await yard.run(task)

    not_json, missing_argument, unknown, no_file, failed = tool_results(model.requests[-1])
    assert "not a valid JSON object" in not_json
    assert "command: this argument is required" in missing_argument
    assert "The tools are: shell" in unknown
    assert "There is no file missing.txt" in no_file
    assert failed == "[exit code 3]"
    assert model.requests[-1]["messages"][2]["tool_calls"][0]["function"]["arguments"] == "{}"
    statuses = [event["status"] for event in await yard.events(job, "tool_result")]
    assert statuses == ["invalid_arguments", "invalid_arguments", "refused", "failed", "failed"]


@pytest.mark.slow
async def test_text_that_cannot_be_stored_does_not_crash_the_job(yard, model):
    job = await yard.run(model.script(shell("printf 'a\\0b\\377'; : \ud800"), say("half \ud83d and \x00")))

    assert (job.state, job.attempts, job.report) == ("done", 1, "half \ufffd and \ufffd")
    assert tool_results(model.requests[-1]) == ["a\ufffdb\ufffd"]


@pytest.mark.slow
async def test_the_step_limit_ends_a_job_with_what_it_last_did(yard, model):
    job = await yard.run(model.script(shell("echo again")), limits={"steps": 3})

    assert (job.state, job.reason, job.steps, len(model.requests)) == ("failed", "step_limit", 3, 5)
    assert "$ echo again\nagain" in job.report


async def test_the_token_limit_ends_a_job(yard, model):
    job = await yard.run(model.script(shell("true")), limits={"tokens": 200})

    assert (job.state, job.reason, job.steps) == ("failed", "token_limit", 2)


@pytest.mark.slow
async def test_the_time_limit_cuts_off_a_model_call(yard, model):
    job = await yard.run(model.script(HANG), limits={"seconds": 1})

    assert (job.state, job.reason) == ("failed", "time_limit")
    await until(lambda: model.hanging == 0)


@pytest.mark.slow
async def test_the_time_limit_cuts_off_a_command_and_keeps_its_output(yard):
    job = await yard.run(script="echo so far; sleep 1000", limits={"seconds": 2})

    assert (job.state, job.reason) == ("failed", "time_limit")
    assert job.report.startswith("so far\n")


@pytest.mark.slow
async def test_an_empty_reply_is_not_a_report(yard, model):
    empty = sse(delta("stop", content=""))
    assert (await yard.run(model.script(empty, say("Now.")))).report == "Now."
    assert "shell" in model.requests[-1]["messages"][-1]["content"]

    job = await yard.run(model.script(empty))
    assert (job.state, job.reason, job.steps) == ("failed", "model_error", 3)


async def test_a_refusal_fails_the_job_and_no_secret_gets_out(deploy, model):
    settings = {"base_url": model.url, "name": "scripted", "api_key": "sk-very-secret"}
    yard = await deploy(models={"default": settings}).serve()
    refusal = Raw(b'{"error": {"message": "bad key sk-very-secret"}}', 401)
    job = await yard.run(model.script(shell("env; cat /proc/*/environ /proc/*/cmdline"), refusal))

    assert (job.state, job.reason) == ("failed", "model_error")
    assert "answered 401: bad key [key]" in job.report
    assert model.headers[0]["Authorization"] == "Bearer sk-very-secret"
    seen = json.dumps(await yard.events(job)) + (await yard.client().transcript(job.id)).model_dump_json()
    assert "sk-very-secret" not in seen
    assert secret("alice") not in seen


@pytest.mark.slow
async def test_a_long_result_is_cut_for_the_model_and_kept_for_people(deploy, model):
    yard = await deploy(
        models={"default": {"base_url": model.url, "name": "m", "context_tokens": 2000}}
    ).serve()
    job = await yard.run(model.script(shell("seq 5000"), say("Counted.")))

    (seen,) = tool_results(model.requests[-1])
    assert len(seen) < 1100
    assert seen.startswith("1\n2\n")
    assert "\n5000\n[The whole output is in " in seen
    (_, result), *_ = (await yard.client().transcript(job.id)).finished_calls()
    assert result.output.split() == [str(n) for n in range(1, 5001)]


async def test_a_script_gives_its_output_and_exit_code(yard, model):
    job = await yard.run(script="echo out; echo err >&2; exit 7")

    assert (job.state, job.reason, job.exit_code) == ("failed", "script_failed", 7)
    assert job.report == "out\nerr\n[exit code 7]"
    assert model.requests == []


@pytest.mark.slow
async def test_a_replay_runs_the_recorded_calls_on_a_fresh_guest_with_no_model(yard, model):
    task = model.script(
        call("write_file", path="a", content="x"),
        call("ask_user", question="Sure?"),
        shell("false"),
        shell("echo y >> a; cat a; cat /proc/sys/kernel/random/uuid"),
        repeat_result,
    )
    first = await yard.reaches(await yard.client().submit(task), "waiting")
    await yard.client().answer(first.id, first.question.id, "yes")
    first, asked = await yard.final(first), len(model.requests)

    again = await yard.final(await yard.client().replay(first.id))
    assert (again.state, again.kind, again.steps, len(model.requests)) == ("done", "replay", 3, asked)
    assert again.guest.id != first.guest.id
    assert again.report.split()[-2] == "xy"
    assert again.report.split()[-1] != first.report.split()[-1]


async def test_a_replay_fails_where_a_recorded_success_does_not_repeat(yard):
    recorded = [{"name": "shell", "arguments": {"command": command}} for command in ("exit 4", "echo never")]
    job = await yard.run(calls=recorded)

    assert (job.state, job.reason, job.steps) == ("failed", "replay_diverged", 1)
    assert "[exit code 4]" in job.report


@pytest.mark.slow
async def test_a_command_that_floods_keeps_redis_small_and_marks_the_gaps(deploy):
    yard = await deploy(retention={"output_bytes": 60_000}).serve()
    job = await yard.run(
        script="for i in 1 2 3 4 5 6; do yes é | head -c 30000000; sleep 0.3; done; echo end"
    )

    events = await yard.events(job)
    output = [event for event in events if event["type"] == "output"]
    assert job.report.endswith("é\nend")
    assert any(event["skipped"] for event in output)
    assert any(event.get("missed") for event in events)
    assert not any("\ufffd" in event["text"] for event in output)
    assert await yard.redis.memory_usage(yard.key("events", job.id), samples=0) < 400_000
