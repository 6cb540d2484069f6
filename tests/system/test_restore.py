"""Redis goes back in time: as in docs/how-to/back-up-and-restore.md, or under running processes."""

import shutil
import signal
import subprocess

import pytest

from guestyard.types.errors import ApiError
from tests.rig.basics import need, processes_with, until
from tests.rig.gate import Gate
from tests.rig.model_server import repeat_result, shell

pytestmark = pytest.mark.slow

SETTINGS = {"worker": {"lease_seconds": 3}, "agent": {"review": "off"}}


def back_up(redis, path):
    subprocess.run([need("redis-cli"), "-u", redis.url, "--rdb", path], check=True, capture_output=True)


async def restore(redis, path):
    redis.kill()
    shutil.rmtree(redis.folder / "appendonlydir")
    shutil.copy(path, redis.folder / "dump.rdb")
    redis.start("--appendonly", "no").client.config_set("appendonly", "yes")

    def is_written():
        info = redis.client.info()
        return not (info["aof_rewrite_in_progress"] or info["aof_rewrite_scheduled"])

    await until(is_written)


async def gated(yard):
    gate = Gate()
    job = await yard.client().submit(script=gate.command)
    await yard.prints(job, "begun")
    return job, gate


async def test_a_backup_brings_back_its_jobs_and_later_guests_are_reaped(deploy, own_redis, tmp_path):
    yard = deploy(own_redis.url, **SETTINGS)
    processes, blobs = await yard.start(), yard.settings.data_dir / "blobs"
    kept = await yard.run(script="echo kept | tee notes", project="notes")
    events = await yard.events(kept)
    live, gate = await gated(yard)
    back_up(own_redis, tmp_path / "backup.rdb")
    shutil.copytree(blobs, tmp_path / "blobs")
    await gate.open()
    await yard.final(live)
    later, later_gate = await gated(yard)

    for process in processes:
        process.kill()
    shutil.rmtree(blobs)
    shutil.copytree(tmp_path / "blobs", blobs)
    await restore(own_redis, tmp_path / "backup.rdb")
    own_redis.kill()
    own_redis.start()
    await yard.start()

    assert ((await yard.client().get(kept.id)).report, await yard.events(kept)) == ("kept", events)
    assert (await yard.final(live)).reason == "guest_lost"
    with pytest.raises(ApiError, match="No job has this id"):
        await yard.client().get(later.id)
    await yard.settles()
    assert processes_with(later_gate.marker) == []
    assert (await yard.run(script="cat notes", project="notes")).report == "kept"
    await yard.client().download(kept.id, "notes", tmp_path / "notes")
    assert (tmp_path / "notes").read_text() == "kept\n"


async def test_a_worker_gives_back_the_steps_that_redis_has_lost(deploy, model, own_redis, tmp_path):
    yard = deploy(own_redis.url, **SETTINGS | {"worker": {"lease_seconds": 60}})
    _, worker = await yard.start()
    gates = [Gate() for _ in range(3)]
    job = await yard.client().submit(model.script(*(shell(gate.command) for gate in gates), repeat_result))
    await yard.prints(job, "begun")
    back_up(own_redis, tmp_path / "backup.rdb")
    await gates[0].open()
    await yard.prints(job, "runs: 1\nbegun")
    events = await yard.events(job)

    await restore(own_redis, tmp_path / "backup.rdb")
    await gates[1].open()
    await yard.prints(job, "runs: 2\nbegun")
    # The next attempt has only what is in Redis.
    worker.signal(signal.SIGTERM)
    await yard.start_worker()
    await worker.exited()
    await gates[2].open()

    done = await yard.final(job)
    assert (done.report, done.attempts, done.steps) == ("Saw: begun\nruns: 3", 2, 4)
    for before, after in zip(events, await yard.events(job), strict=False):
        assert before == after | {"at": before["at"]}
    assert worker.records("writes_sent_again")
