"""Opens the store that a command works on."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import structlog
from redis.exceptions import ResponseError

from guestyard.errors import SetupError, StoreUnavailableError
from guestyard.settings import Settings
from guestyard.store import Store
from guestyard.store.backend import connect, translated
from guestyard.text import without_login

log = structlog.get_logger()

MIN_REDIS_VERSION = 7


@asynccontextmanager
async def open_store(settings: Settings, url: str) -> AsyncIterator[Store]:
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
        version = str(info["redis_version"])
        if int(version.partition(".")[0]) < MIN_REDIS_VERSION:
            raise SetupError(f"redis_url: Guestyard needs Redis {MIN_REDIS_VERSION} or later, not {version}.")
        if info.get("cluster_enabled"):
            raise SetupError("redis_url: Redis Cluster is not supported. Use one primary.")
        if info.get("maxmemory") and info.get("maxmemory_policy") != "noeviction":
            log.warning("redis_may_evict_jobs", fix="set maxmemory-policy noeviction")
        if not info.get("aof_enabled"):
            log.warning("redis_may_lose_jobs", fix="set appendonly yes")
        yield Store(redis, settings)
