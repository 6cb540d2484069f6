"""How the pool opens and checks connections."""

import asyncio

import pytest

from guestyard.common.tasks import background
from guestyard.store.backend import connect, translated
from tests.rig.basics import until


@pytest.mark.parametrize("fault", ["closed", "aborted", "unread reply"])
async def test_an_idle_connection_that_has_gone_bad_is_replaced(own_redis, fault):
    async with connect(own_redis.url) as redis:
        before = await redis.client_id()
        (idle,) = redis.connection_pool._available_connections
        if fault == "closed":
            own_redis.client.client_kill_filter(before)
            await until(idle._reader.at_eof)
        elif fault == "aborted":
            idle._writer.transport.abort()
        else:
            await idle.send_command("ECHO", "stray")
            await until(lambda: idle._reader._buffer)

        assert await redis.client_id() > before


async def test_a_sound_connection_is_lent_before_any_other_task_runs(own_redis):
    async with connect(own_redis.url) as redis:
        await redis.ping()
        turns = []
        asyncio.get_running_loop().call_soon(turns.append, "loop")
        await redis.connection_pool.get_connection()

        assert turns == []


async def test_a_connection_that_is_slow_to_open_holds_up_no_other(own_redis):
    async with connect(own_redis.url) as redis:
        pool, opening = redis.connection_pool, asyncio.Event()

        async def never_ready(_connection):
            opening.set()
            await asyncio.Event().wait()

        sound = await pool.get_connection()
        pool.connection_kwargs["redis_connect_func"] = never_ready
        async with background(redis.ping()):
            await opening.wait()
            await pool.release(sound)
            async with translated():
                assert await redis.ping()
