"""The release and this version never work on one namespace at the same time, and each says why."""

import pytest

from tests.rig.basics import until
from tests.system.upgrade.caller import Caller
from tests.system.upgrade.release import stop

pytestmark = [pytest.mark.slow, pytest.mark.timeout(300)]

# An idle worker of the release writes these by itself.
HEARTBEAT_KEYS = ("workers", "worker-load", "instance:local")
HEARTBEAT_FIELDS = ("swept_at", "calm_until", "away_ms")


def stored(yard, redis):
    read = {
        "string": redis.get,
        "hash": redis.hgetall,
        "set": redis.smembers,
        "stream": redis.xrange,
        "list": lambda key: redis.lrange(key, 0, -1),
        "zset": lambda key: redis.zrange(key, 0, -1, withscores=True),
    }
    keys = set(redis.keys()) - {yard.key(name) for name in HEARTBEAT_KEYS}
    data = {key: read[redis.type(key)](key) for key in keys}
    for field in HEARTBEAT_FIELDS:
        data[yard.key("meta")].pop(field, None)
    blobs = {file: file.read_bytes() for file in yard.settings.data_dir.glob("blobs/**/*") if file.is_file()}
    return data, redis.zrange(yard.key("workers"), 0, -1), blobs


@pytest.mark.parametrize("left_running", ["api", "worker"])
async def test_a_new_process_waits_for_the_last_old_one_to_stop(release, yard, own_redis, left_running):
    old, alice = dict(zip(("api", "worker"), await release.start(yard), strict=True)), Caller(yard)
    job = await alice.run(script="echo 1 > a", project="app")

    async def is_idle():
        return not (await alice.get("/v1/pool"))["guests"]

    await until(is_idle)
    survivor = old.pop(left_running)
    await stop(*old.values())
    before = stored(yard, own_redis.client)

    for process in [yard.spawn("api", GUESTYARD_API__PORT="0"), yard.spawn("worker")]:
        assert await process.exited() == 2
        assert "Stop every API process and worker first" in process.log.read_text()
    assert stored(yard, own_redis.client) == before
    assert survivor.popen.poll() is None

    # It gets no chance to say that it has gone.
    survivor.kill()
    await yard.start()
    assert own_redis.client.hget(yard.key("meta"), "format") == "2"
    assert await alice.files(job) == {"a": (b"1\n", False)}

    yard.configure(api={"port": 0})
    for process in [release.spawn(yard, "api"), release.spawn(yard, "worker")]:
        assert await process.exited() == 2
        assert "format 2" in process.log.read_text()
