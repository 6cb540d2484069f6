"""Keeps every connection on the primary that Redis Sentinel names.

redis-py alone asks only when it connects, and one sentinel after another with no time limit. So a silent
sentinel would hide the rest, and a deposed primary would go on taking writes that are then thrown away.
"""

import asyncio
from collections.abc import Mapping
from typing import Any, NamedTuple

import structlog
from redis.asyncio import Redis
from redis.asyncio.connection import Connection, SSLConnection, parse_url
from redis.asyncio.sentinel import MasterNotFoundError, SentinelConnectionPool
from redis.exceptions import AuthenticationError, RedisError

from guestyard.common.tasks import cancel_all, repeat
from guestyard.settings.redis_url import Address, SentinelUrl, uses_tls
from guestyard.store.connections import Connections

log = structlog.get_logger()

ASK_SECONDS = 0.5
ANSWER_SECONDS = 2


class Answer(NamedTuple):
    """What one sentinel says. The epoch rises with each fail-over."""

    epoch: int
    primary: Address


class SentinelPool(SentinelConnectionPool, Connections):
    master_address: Address | None

    def __init__(self, url: SentinelUrl, defaults: Mapping[str, Any]) -> None:
        options: dict[str, Any] = {**defaults, **parse_url(url.primary), "ssl": uses_tls(url.primary)}
        options.pop("connection_class", None)
        shared = {name: value for name, value in options.items() if name.startswith(("ssl", "socket_"))}
        own = shared | url.sentinel_login | {"decode_responses": True}
        own["connection_class"] = SSLConnection if own.pop("ssl") else Connection
        # This class asks the sentinels itself, so it has no use for redis-py's manager of them.
        super().__init__(url.service, None, **options)  # type: ignore[no-untyped-call]
        self._sentinels = {
            f"{host}:{port}": Redis.from_pool(Connections(host=host, port=port, **own))
            for host, port in url.sentinels
        }
        self._following: list[asyncio.Task[Any]] = []
        self._believed: Answer | None = None
        self._made: list[Any] = []

    def make_connection(self) -> Connection:
        connection: Connection = super().make_connection()  # type: ignore[no-untyped-call]
        self._made.append(connection)
        return connection

    async def ensure_connection(self, connection: Any) -> None:
        # One that was cut a moment ago may not have noticed yet.
        if (connection.host, connection.port) != self.master_address:
            await connection.disconnect(nowait=True)
        await super().ensure_connection(connection)

    async def ask_all(self) -> tuple[list[Answer], list[str]]:
        """The answers, and what is wrong with each sentinel that gave none."""
        replies = await asyncio.gather(*map(self._ask, self._sentinels.values()))
        faults = [
            f"Sentinel {name}: {reply.rstrip('.')}."
            for name, reply in zip(self._sentinels, replies, strict=True)
            if isinstance(reply, str)
        ]
        return [reply for reply in replies if isinstance(reply, Answer)], faults

    async def get_master_address(self) -> Address:
        """The last one heard of, so that Redis stays usable while its sentinels are away."""
        address = self.master_address or await self._follow()
        if not self._following:
            self._following = [asyncio.create_task(repeat("sentinel", self._follow, ASK_SECONDS))]
        return address

    async def disconnect(self, inuse_connections: bool = True) -> None:
        if inuse_connections:
            await cancel_all(self._following)
            self._following, self.master_address = [], None
            for sentinel in self._sentinels.values():
                await sentinel.aclose()
        await super().disconnect(inuse_connections)

    async def _follow(self) -> Address:
        answers, faults = await self.ask_all()
        if not answers:
            raise MasterNotFoundError(
                " ".join([f"No sentinel names a primary {self.service_name}.", *faults])
            )
        # A minority may have missed the fail-over. A majority with a lower epoch has been set up anew.
        if self._believed and len(answers) <= len(faults):
            answers.append(self._believed)
        self._believed = max(answers)
        primary = self._believed.primary
        if self.master_address not in (None, primary):
            log.warning("redis_failed_over", host=primary[0], port=primary[1])
        self.master_address = primary
        self._cut_all_but(primary)
        return primary

    def _cut_all_but(self, primary: Address) -> None:
        # Break each socket as the network would. redis-py has no public way to do that: its `disconnect` is
        # not safe on a connection that another task is using.
        for connection in self._made:
            writer = connection._writer
            if writer and not writer.is_closing() and (connection.host, connection.port) != primary:
                writer.transport.abort()

    async def _ask(self, sentinel: Redis) -> Answer | str:
        try:
            async with asyncio.timeout(ANSWER_SECONDS):
                # The state names a promoted replica only once the whole fail-over has ended.
                state = await sentinel.sentinel_master(self.service_name)
                primary = await sentinel.sentinel_get_master_addr_by_name(self.service_name)
        except AuthenticationError as error:
            return f"{str(error).rstrip('.')}. Check sentinel_password in redis_url"
        except (RedisError, OSError) as error:
            return str(error) or "it timed out"
        return Answer(int(state["config-epoch"]), primary)
