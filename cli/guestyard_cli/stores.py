"""Opens the store that a command works on."""

import tempfile
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

import structlog
from redis.asyncio import Redis
from redis.exceptions import ResponseError

from guestyard.errors import SetupError, StoreUnavailableError
from guestyard.findings import Finding
from guestyard.settings import Settings
from guestyard.store import Store
from guestyard.store.backend import connect, translated
from guestyard.text import without_login
from guestyard_cli.private_redis import find_server, private_redis

log = structlog.get_logger()

MIN_REDIS_VERSION = 7


@asynccontextmanager
async def inspected(url: str) -> AsyncIterator[tuple[Redis, list[Finding]]]:
    """A connection, and how safe jobs are there. Raises SetupError for a server that cannot work at all."""
    try:
        redis = connect(url)
    except ValueError as error:
        raise SetupError(f"redis_url: {error}") from None
    async with redis:
        try:
            async with translated():
                info = await redis.info()
        except (StoreUnavailableError, ResponseError, TypeError) as error:
            raise SetupError(f"redis_url: cannot use {without_login(url)}. {error}") from None
        version, policy = str(info["redis_version"]), info.get("maxmemory_policy")
        if int(version.partition(".")[0]) < MIN_REDIS_VERSION:
            raise SetupError(f"redis_url: Guestyard needs Redis {MIN_REDIS_VERSION} or later, not {version}.")
        if info.get("cluster_enabled"):
            raise SetupError("redis_url: Redis Cluster is not supported. Use one primary.")
        durable = bool(info.get("aof_enabled"))
        yield (
            redis,
            [
                Finding("version", f"It is {version}."),
                Finding(
                    "persistence",
                    "The append-only file is on." if durable else "A restart would lose jobs.",
                    fix=None if durable else "Set `appendonly yes` in Redis.",
                ),
                Finding(
                    "eviction",
                    f"The policy is {policy}.",
                    fix=None if policy == "noeviction" else "Set `maxmemory-policy noeviction` in Redis.",
                ),
            ],
        )


@asynccontextmanager
async def open_store(settings: Settings, url: str) -> AsyncIterator[Store]:
    async with inspected(url) as (redis, findings):
        for finding in findings:
            if finding.fix:
                log.warning("redis_unsafe", detail=finding.detail, fix=finding.fix)
        yield Store(redis, settings)


@asynccontextmanager
async def throwaway_store(settings: Settings) -> AsyncIterator[Store]:
    """A deployment of its own, which ends with the block."""
    if not find_server():
        from fakeredis import FakeAsyncRedis

        async with FakeAsyncRedis(decode_responses=True) as redis:
            yield Store(redis, settings)
        return
    with tempfile.TemporaryDirectory(prefix="guestyard-") as folder:
        async with private_redis(Path(folder), durable=False) as url, connect(url) as redis:
            yield Store(redis, settings)
