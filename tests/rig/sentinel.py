import redis

from tests.rig.basics import until
from tests.rig.redis_server import RedisServer

SERVICE = "yard"
# Rather than 5 s for more replicas to join a first copy.
AT_ONCE = "repl-diskless-sync-delay 0"


class SentinelSet:
    """A real primary, its replica and their sentinels. `pem` is a certificate for all of them to serve."""

    def __init__(
        self, folder, sentinels=3, password=None, sentinel_password=None, pem=None, *, down_ms=1500, config=()
    ):
        def node(name, *lines):
            more = [f'masterauth "{password}"'] if password else []
            return RedisServer(folder / name, *lines, *config, *more, AT_ONCE, password=password, pem=pem)

        self.primary = node("primary")
        self.replica = node("replica", f"replicaof 127.0.0.1 {self.primary.port}")
        watching = [
            f"sentinel monitor {SERVICE} 127.0.0.1 {self.primary.port} {sentinels // 2 + 1}",
            f"sentinel down-after-milliseconds {SERVICE} {down_ms}",
            f"sentinel failover-timeout {SERVICE} 4000",
            *([f'sentinel auth-pass {SERVICE} "{password}"'] if password else []),
        ]
        self.sentinels = [
            RedisServer(folder / f"sentinel{number}", *watching, password=sentinel_password, pem=pem)
            for number in range(sentinels)
        ]
        self._scheme = "rediss" if pem else "redis"

    def url(self, login="", tail=""):
        hosts = ",".join(f"127.0.0.1:{each.port}" for each in self.sentinels)
        return f"{self._scheme}+sentinel://{login}{hosts}/{SERVICE}{tail}"

    async def start(self):
        self.primary.start(), self.replica.start()
        await until(lambda: self.replica.client.info()["master_link_status"] == "up")
        for sentinel in self.sentinels:
            sentinel.start("--sentinel")
        return self

    async def can_fail_over(self, seconds=40):
        """Waits until each sentinel knows the others and the replica."""

        def is_ready(client):
            others = client.sentinel_master(SERVICE)["num-other-sentinels"]
            links = [each.get("master-link-status") for each in client.sentinel_slaves(SERVICE)]
            # Whoever has taken a backup stays listed as a replica that is down.
            return others == len(self.sentinels) - 1 and "ok" in links

        await until(lambda: all(is_ready(each.client) for each in self.sentinels), seconds)

    async def hold_writes(self, seconds=40):
        """The replica then has every write that the primary acknowledged."""
        self.primary.client.client_pause(600_000, all=False)
        written = self.primary.client.info()["master_repl_offset"]
        await until(lambda: self.replica.client.info()["slave_repl_offset"] >= written, seconds)

    async def order_fail_over(self, seconds=40):
        def accepted():
            try:
                return self.sentinels[0].client.sentinel_failover(SERVICE)
            except redis.ResponseError:
                return False

        await until(accepted, seconds)

    def close(self):
        for server in (*self.sentinels, self.replica, self.primary):
            server.kill()
