import json
import os
import signal

import pytest

from guestyard import AsyncClient
from guestyard.settings.loading import load_settings
from guestyard.store.backend import connect
from guestyard_cli.commands.setup import init
from guestyard_cli.embedded.private_redis import private_redis
from tests.rig.basics import free_port, processes_in, processes_with, until
from tests.rig.deployment import secret
from tests.rig.model_server import HANG, REVIEWED, call, may_call, repeat_result, say, shell


@pytest.mark.slow
async def test_the_client_commands_drive_a_job(terminal, yard, model):
    terminal.environment |= {"GUESTYARD_URL": yard.url, "GUESTYARD_KEY": secret("alice")}
    task = model.script(
        call("ask_user", question="Which?", options=["a", "b"]), shell("echo hi"), repeat_result
    )
    job = await yard.reaches(await yard.client().submit(task), "waiting")

    assert f"{job.id}  waiting" in (await terminal.run("jobs")).out
    assert "Which?\n  1. a\n  2. b" in (await terminal.run("show", job.id)).out
    assert f"paused  {job.id}" in (await terminal.run("pool")).out
    assert (await terminal.run("answer", job.id, "2")).code == 0
    watched = await terminal.run("watch", job.id, "--json")
    events = [json.loads(line) for line in watched.out.splitlines()]
    assert [event["text"] for event in events if event["type"] == "answer"] == ["b"]
    assert (watched.code, events[-1]["report"]) == (0, "Saw: hi")
    assert "Replayed 1 recorded call" in (await terminal.run("replay", job.id)).out

    endless = await yard.client().submit(model.script(HANG))
    assert json.loads((await terminal.run("cancel", endless.id, "--json")).out)["state"] == "cancelled"
    missing = await terminal.run("show", "nope")
    assert (missing.code, "No job has this id" in missing.err) == (2, True)


@pytest.mark.slow
async def test_up_makes_a_key_and_a_redis_and_a_job_outlives_its_restart(terminal, model):
    port, data = free_port(), terminal.folder / "data"
    terminal.environment |= {
        "GUESTYARD_API__PORT": str(port),
        "GUESTYARD_INSTANCES__LOCAL__PROVIDER": "sandbox",
    }
    terminal.environment["GUESTYARD_INSTANCES__LOCAL__IMAGES__UBUNTU__WARM"] = "1"

    async def up():
        process = await terminal.start("up", "--model-url", model.url, "--model", "m")
        assert b"Guestyard is up" in await process.stdout.readline(), await process.stderr.read()
        return process

    async def down(process):
        process.send_signal(signal.SIGINT)
        done = await terminal.finish(process)
        assert (done.code, key in done.out + done.err) == (0, False)

    first = await up()
    key = (data / "key").read_text()
    assert (data / "key").stat().st_mode & 0o077 == 0
    assert "Another `guestyard up`" in (await terminal.run("up")).err
    async with AsyncClient(f"http://127.0.0.1:{port}", key) as client:
        task = model.script(
            shell("echo kept > f"), call("ask_user", question="?"), shell("cat f"), repeat_result
        )
        job = await client.wait((await client.submit(task)).id)
        await down(first)
        await until(lambda: len(processes_in(data)) == 1, what="only the job's guest to be left")

        second = await up()
        (redis,) = (pid for pid in processes_in(data) if pid in processes_with("redis-server"))
        os.kill(redis, signal.SIGKILL)
        await client.answer(job.id, job.question.id, "Go on.")
        assert (await client.wait(job.id)).report == f"Saw: kept\n\n{REVIEWED}"
    await down(second)
    await until(lambda: not processes_in(data))


@pytest.mark.slow
async def test_init_writes_settings_that_doctor_passes_on_a_live_guest(terminal, model):
    model.script(shell("uname -a"), task="Run the shell command: uname -a")
    assert (await terminal.run("init", "--model-url", model.url, "--model", 'we"ird $name')).code == 0
    assert "File exists" in (await terminal.run("init")).err

    done = await terminal.run("doctor", "--config", "guestyard.toml", "--live", "--json", "--file-mb", "20")
    names = [check["name"] for check in json.loads(done.out)["checks"] if check["ok"]]
    assert (done.code, names[-7:]) == (
        0,
        ["lease", "UTF-8", "exit codes", "tree kill", "files", "network", "destroy"],
    ), done.out
    assert all(f"in and out: {percent}%" in done.err for percent in (3, 50, 100))
    assert model.requests[0]["model"] == 'we"ird $name'
    assert processes_in(terminal.folder / "data") == []


async def test_doctor_names_each_fix(terminal, deploy, own_redis):
    own_redis.client.config_set("appendonly", "no")
    own_redis.client.config_set("maxmemory-policy", "allkeys-lru")
    own_redis.client.config_set("maxmemory", 1000)
    yard = deploy(
        own_redis.url, models={"default": {"base_url": f"http://127.0.0.1:{free_port()}", "name": "m"}}
    )
    terminal.uninstall("bwrap")
    done = await terminal.run("doctor", "--config", yard.config)

    assert (done.code, done.out.count("FAIL"), own_redis.client.dbsize()) == (1, 5, 0)
    assert "Raise `maxmemory`" in done.out
    for fix in ("appendonly yes", "maxmemory-policy noeviction", "base_url", "apt-get install bubblewrap"):
        assert fix in done.out


@pytest.mark.slow
async def test_an_up_that_cannot_listen_leaves_the_running_deployments_rules_alone(yard):
    second = yard.spawn("up", GUESTYARD_LIMITS__GUESTS="0")

    assert (await second.exited(), "cannot listen" in second.log.read_text()) == (2, True)
    assert (await yard.client().pool()).max_guests is None


@pytest.mark.slow
async def test_a_levers_options_count_on_either_side_of_its_name(terminal, yard):
    service = ("--url", yard.url, "--key", secret("admin"))

    assert "Admission is paused" in (await terminal.run("pool", *service, "pause")).out
    drained = json.loads((await terminal.run("pool", "drain", "local", "--json", *service)).out)
    assert (drained["paused"], drained["instances"][0]["drained"]) == (True, True)


@pytest.mark.slow
async def test_the_steering_commands_hold_release_tell_and_finish_a_job(terminal, yard, model):
    terminal.environment |= {"GUESTYARD_URL": yard.url, "GUESTYARD_KEY": secret("admin")}
    task = model.script(
        lambda request: HANG if may_call(request) else say(request["messages"][-1]["content"].splitlines()[0])
    )
    job = await yard.reaches(await yard.client().submit(task), "running")

    assert "It is held" in (await terminal.run("hold", job.id, "Looking.")).out
    assert (await terminal.run("tell", job.id, "Be brief.")).code == 0
    assert "is running" in (await terminal.run("release", job.id)).out
    assert (await terminal.run("finish", job.id)).code == 0
    assert (await yard.final(job)).report == "Be brief.\n\nThe job was asked to finish."


@pytest.mark.slow
async def test_run_asks_for_the_plans_approval_and_gives_the_checks_verdict(terminal, yard, model):
    terminal.environment |= {"GUESTYARD_URL": yard.url, "GUESTYARD_KEY": secret("alice")}
    task = model.script(say("I will touch a."), shell("touch a"), say("Done."))
    done = await terminal.run("run", task, "--plan", "--check", "test -e a", "--check", "true", typed=b"1\n")

    assert (done.code, "I will touch a." in done.err, "2 of 2 passed" in done.out) == (0, True, True)


@pytest.mark.slow
async def test_run_with_a_schema_prints_only_a_result_that_fits(terminal, yard, model):
    terminal.environment |= {"GUESTYARD_URL": yard.url, "GUESTYARD_KEY": secret("alice")}
    (terminal.folder / "schema.json").write_text('{"type": "array"}')
    fits = await terminal.run("run", model.script(say("They are: [1, 2]")), "--result-schema", "schema.json")
    misfit = await terminal.run("run", model.script(say("{}")), "--result-schema", "schema.json")

    assert (fits.code, fits.out) == (0, "[1, 2]\n")
    assert (misfit.code, misfit.out, "does not fit" in misfit.err) == (1, "", True)


@pytest.mark.parametrize(
    ("url", "limit"), [("http://gpu-box:8080/v1", 1), ("https://models.example.org/v1", None)]
)
def test_init_lets_a_local_server_take_one_request_at_a_time(tmp_path, url, limit):
    init(tmp_path / "a.toml", url)

    assert load_settings(tmp_path / "a.toml", environ={}).models["default"].max_concurrent == limit


async def test_the_redis_of_up_has_each_write_on_disk_before_it_answers(tmp_path):
    async with private_redis(tmp_path, durable=True) as url, connect(url) as redis:
        found = await redis.config_get("append*")
    assert (found["appendonly"], found["appendfsync"]) == ("yes", "always")
