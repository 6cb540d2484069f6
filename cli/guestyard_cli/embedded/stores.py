"""Opens the store that a command works on."""

import tempfile
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any

import structlog
from redis.asyncio import Redis
from redis.exceptions import NoPermissionError, ResponseError

from guestyard.settings import Settings
from guestyard.store import Store
from guestyard.store.backend import connect, translated
from guestyard.store.figures import Memory
from guestyard.store.rights import acl_rule, refused_commands
from guestyard.store.sentinel import SentinelPool
from guestyard.types.errors import SetupError, StoreUnavailableError
from guestyard.types.findings import Finding
from guestyard.types.text import without_login
from guestyard_cli.embedded.private_redis import find_server, private_redis

log = structlog.get_logger()

MIN_REDIS_VERSION = 7
NEARLY_FULL = 0.8
REFUSALS_SHOWN = 4

_UNTRUSTED = (
    " The certificate is not trusted. Set redis_ca_file to its CA, and use a host name that it is made for."
)


class TooFewRightsError(SetupError):
    def __init__(self, why: str, namespace: str) -> None:
        self.finding = Finding(
            "rights",
            f"The Redis user has too few rights: {why}.",
            fix=f"Give it this ACL rule: `{acl_rule(namespace)}`",
        )
        super().__init__(f"redis_url: {self.finding.detail} {self.finding.fix}")


@asynccontextmanager
async def inspected(settings: Settings, url: str) -> AsyncIterator[tuple[Redis, list[Finding]]]:
    """A connection, and how safe jobs are there. Raises SetupError for a server that cannot work at all."""
    try:
        redis = connect(url, settings.redis_ca_file)
    except (ValueError, TypeError) as error:
        raise SetupError(f"redis_url: {error}") from None
    async with redis:
        try:
            info = await _info_if_usable(redis, settings.namespace)
        except NoPermissionError as error:
            raise TooFewRightsError(str(error).rstrip("."), settings.namespace) from None
        except (StoreUnavailableError, ResponseError, TypeError) as error:
            advice = _UNTRUSTED if "CERTIFICATE_VERIFY_FAILED" in str(error) else ""
            raise SetupError(f"redis_url: cannot use {without_login(url)}. {error}{advice}") from None
        durable, policy = bool(info.get("aof_enabled")), info.get("maxmemory_policy")
        yield (
            redis,
            [
                Finding("version", f"It is {info['redis_version']}."),
                Finding("rights", "The user has all that Guestyard needs."),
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
                _memory_finding(Memory(**info)),
                *await _fail_over_findings(redis, info.get("connected_slaves", 0)),
            ],
        )


async def _info_if_usable(redis: Redis, namespace: str) -> dict[str, Any]:
    async with translated():
        info: dict[str, Any] = await redis.info()
    version = str(info["redis_version"])
    if int(version.partition(".")[0]) < MIN_REDIS_VERSION:
        raise SetupError(f"redis_url: Guestyard needs Redis {MIN_REDIS_VERSION} or later, not {version}.")
    if info.get("cluster_enabled"):
        raise SetupError("redis_url: Redis Cluster is not supported. Use one primary.")
    async with translated():
        refused = await refused_commands(redis, namespace)
    if refused:
        more = f" and {len(refused) - REFUSALS_SHOWN} more" if len(refused) > REFUSALS_SHOWN else ""
        raise TooFewRightsError(f"it may not run {', '.join(refused[:REFUSALS_SHOWN])}{more}", namespace)
    return info


def _memory_finding(memory: Memory) -> Finding:
    used, most = memory.used_memory, memory.maxmemory
    limit = f"of its {most >> 20} MiB" if most else "and has no maxmemory"
    fix = "Raise `maxmemory` in Redis. A lower retention.job_seconds helps as later jobs expire."
    nearly_full = 0 < most * NEARLY_FULL < used
    return Finding("memory", f"It uses {used >> 20} MiB {limit}.", fix if nearly_full else None)


async def _fail_over_findings(redis: Redis, replicas: int) -> list[Finding]:
    if not isinstance(pool := redis.connection_pool, SentinelPool):
        return []
    answers, faults = await pool.ask_all()
    return [
        Finding(
            "sentinels",
            " ".join([f"{len(answers)} of {len(answers) + len(faults)} name a primary.", *faults]),
            fix="Mend each of those, or take it out of redis_url." if faults else None,
        ),
        Finding(
            "replicas",
            f"The primary has {replicas}.",
            fix=None if replicas else "Start a replica, or there is nothing to fail over to.",
        ),
    ]


@asynccontextmanager
async def open_store(settings: Settings, url: str) -> AsyncIterator[Store]:
    async with inspected(settings, url) as (redis, findings):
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
