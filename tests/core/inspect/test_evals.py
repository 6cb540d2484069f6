"""Whole evaluations, through the `inspect` command, which finds the sandbox by its entry point."""

import asyncio
import json
import signal
import sys
from pathlib import Path

import pytest

from tests.rig.basics import until
from tests.rig.deployment import Process, sandboxes

pytestmark = pytest.mark.slow


@pytest.fixture
def inspect(tmp_path):
    started = []

    def start(*words):
        command = [Path(sys.executable).with_name("inspect"), *words]
        started.append(Process(command, tmp_path / f"inspect-{len(started)}.log", cwd=tmp_path))
        return started[-1]

    yield start
    for process in started:
        process.kill()


@pytest.fixture
def evaluate(inspect, tmp_path):
    (tmp_path / "tasks.py").write_bytes(Path(__file__).with_name("tasks.py").read_bytes())
    options = "--display", "plain", "--log-format", "json", "--max-samples", "3"
    return lambda task, *more: inspect("eval", f"tasks.py@{task}", *options, *more)


async def output_of(process):
    await until(lambda: process.popen.poll() is not None, 100)
    return process.log.read_text()


def log_in(folder):
    (file,) = folder.glob("logs/*_*.json")
    return json.loads(file.read_text())


async def jobs(yard):
    return (await yard.client().jobs()).jobs


async def test_samples_get_their_files_and_setup_and_wait_their_turn(deploy, point_at, evaluate, tmp_path):
    yard = point_at(await deploy(instances={"local": sandboxes(2)}).serve())
    said = await output_of(evaluate("adding"))

    log = log_in(tmp_path)
    assert log["status"] == "success", said
    assert [sample["scores"]["answer_in_file"]["value"] for sample in log["samples"]] == [True] * 3
    ended = sorted((job.labels["sample"], job.reason, job.saved.files) for job in await jobs(yard))
    assert ended == [(n, "completed", 3) for n in "123"]
    await yard.settles()


async def test_an_interruption_ends_running_and_queued_guests(deploy, point_at, evaluate, tmp_path):
    yard = point_at(await deploy(instances={"local": sandboxes(1)}).serve())
    process = evaluate("running", "-T", "command=echo begun; sleep 600")

    async def the_running_job():
        by_state = {job.state: job for job in await jobs(yard)}
        return "queued" in by_state and by_state.get("running")

    await yard.prints(await until(the_running_job, 100), "begun")
    process.signal(signal.SIGINT)
    said = await output_of(process)

    assert log_in(tmp_path)["status"] == "cancelled", said
    assert [(await yard.final(job)).state for job in await jobs(yard)] == ["cancelled"] * 2
    await yard.settles()


async def test_a_guest_that_is_left_running_goes_idle_once_its_sample_is_over(deploy, point_at, kind, capsys):
    yard = point_at(await deploy(limits={"idle_seconds": 6}).serve())

    async def sample():
        sandbox = (await kind.sample_init("test", None, {}))["default"]
        await asyncio.sleep(8)
        assert (await sandbox.exec(["true"])).success

    await asyncio.create_task(sample())
    job = await yard.final((await jobs(yard))[0])
    await kind.task_cleanup("test", None, False)

    assert job.reason == "idle"
    assert f"guestyard shell {job.id}" in capsys.readouterr().out


async def test_cleanup_cancels_only_what_inspect_has_started(yard, sandbox_in):
    other = await yard.client().submit(manual=True)
    async with sandbox_in(yard) as sandbox:
        await sandbox.cli_cleanup(None)
        assert (await yard.final(await yard.client().get(sandbox.guest.job_id))).state == "cancelled"
    await yard.reaches(other, "running")
