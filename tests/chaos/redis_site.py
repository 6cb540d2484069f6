"""A seed's Redis: one server, or a primary and its replica behind sentinels."""

import asyncio
from contextlib import asynccontextmanager

from tests.chaos.layout import PATIENCE_SECONDS
from tests.chaos.relay import Relay
from tests.rig.basics import until
from tests.rig.redis_server import RedisServer
from tests.rig.sentinel import AT_ONCE, SERVICE, SentinelSet

# With `no`, Redis hands each write to the kernel before it replies, which is enough for SIGKILL.
# With `everysec` it puts writes off while an fsync is under way.
_CONFIG = ["appendfsync no", "logfile redis.log"]
# The sentinels fail over only when told to. One that a busy machine set off could lose writes.
_NEVER_MS = 24 * 3600 * 1000


class RedisSite:
    def __init__(self, folder, *, sentinel):
        self._snapshot = folder / "snapshot.rdb"
        self._set = SentinelSet(folder, down_ms=_NEVER_MS, config=_CONFIG) if sentinel else None
        self._alone = None if sentinel else RedisServer(folder, *_CONFIG, AT_ONCE)
        self._links = []
        self.url = self._set.url() if sentinel else self._alone.url

    @property
    def primary(self):
        return self._alone or self._set.primary

    async def start(self):
        if self._set:
            await self._set.start()
        else:
            self._alone.start()

    async def link(self):
        """A relay that follows the primary, as a proxy in front of Redis would."""
        self._links.append(await Relay(self.primary.port).start())
        return self._links[-1]

    @asynccontextmanager
    async def killed(self):
        await until(self.primary.has_written_its_file, PATIENCE_SECONDS)
        self.primary.kill()
        yield
        await asyncio.to_thread(self.primary.start)

    @asynccontextmanager
    async def failed_over(self):
        """The primary dies at a moment when its replica has every write, and comes back as the replica."""
        servers = self._set
        await until(self._is_copying, PATIENCE_SECONDS)
        await servers.can_fail_over(PATIENCE_SECONDS)
        await servers.hold_writes(PATIENCE_SECONDS)
        servers.primary.kill()
        yield
        servers.primary, servers.replica = servers.replica, servers.primary
        await until(self._has_failed_over, PATIENCE_SECONDS)
        for link in self._links:
            link.target = self.primary.port
        await self._start_replica()

    async def back_up(self):
        await asyncio.to_thread(self.primary.back_up, self._snapshot)

    async def restore(self):
        sentinels = self._set.sentinels if self._set else []
        if self._set:
            self._set.close()
        await self.primary.restore(self._snapshot, PATIENCE_SECONDS)
        if self._set:
            await self._start_replica()
        for sentinel in sentinels:
            sentinel.start("--sentinel")

    async def close(self):
        for link in self._links:
            await link.close()
        if self._set:
            self._set.close()
        else:
            self._alone.kill()

    async def _start_replica(self):
        await asyncio.to_thread(self._set.replica.start, "--replicaof", "127.0.0.1", str(self.primary.port))

    def _is_copying(self):
        primary, replica = (each.client.info("replication") for each in (self.primary, self._set.replica))
        return replica["master_link_status"] == "up" and replica["master_replid"] == primary["master_replid"]

    async def _has_failed_over(self):
        """Gives the order again if the sentinel has dropped it, as it does after a few seconds."""
        views = [each.client.sentinel_master(SERVICE) for each in self._set.sentinels]
        if views[0]["port"] != self.primary.port and "failover_in_progress" not in views[0]["flags"]:
            await self._set.order_fail_over(PATIENCE_SECONDS)
        return all(view["port"] == self.primary.port for view in views)
