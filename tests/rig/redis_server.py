import shutil
import subprocess
import time

import redis

from tests.rig.basics import free_port, need, until


def self_signed(path):
    """A key and a certificate for 127.0.0.1 in one file, which is also its own CA."""
    key = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes", "-keyout", "-"]
    names = ["-subj", "/CN=redis", "-addext", "subjectAltName=IP:127.0.0.1"]
    command = [need("openssl"), "req", "-x509", *key, *names]
    path.write_bytes(subprocess.run(command, check=True, capture_output=True).stdout)
    return path


class RedisServer:
    """A real Redis with its append-only file on, which can be killed and started again."""

    def __init__(self, folder, *lines, password=None, pem=None):
        self.folder = folder
        self.port = free_port()
        self.url = f"{'rediss' if pem else 'redis'}://127.0.0.1:{self.port}/0"
        trust = dict.fromkeys(("ssl_ca_certs", "ssl_certfile", "ssl_keyfile"), pem) if pem else {}
        # Sentinel throws out the clients of a replica that it promotes.
        again = {"retry_on_error": [redis.ConnectionError]}
        self.client = redis.Redis.from_url(
            self.url, decode_responses=True, password=password, **trust, **again
        )
        self._process = None
        config = ["bind 127.0.0.1", 'save ""', "appendonly yes", f"port {0 if pem else self.port}", *lines]
        if password:
            config.append(f'requirepass "{password}"')
        if pem:
            config += [f"tls-port {self.port}", "tls-replication yes", "tls-auth-clients no"]
            config += [f'tls-{name}-file "{pem}"' for name in ("cert", "key", "ca-cert")]
        folder.mkdir(parents=True, exist_ok=True)
        (folder / "redis.conf").write_text("\n".join(config))

    def start(self, *options):
        self._process = subprocess.Popen(
            [need("redis-server"), "redis.conf", *options], cwd=self.folder, stdout=subprocess.DEVNULL
        )
        deadline = time.monotonic() + 30
        while True:
            try:
                self.client.ping()
                return self
            except redis.ConnectionError:
                assert self._process.poll() is None, "redis-server exited"
                assert time.monotonic() < deadline, "redis-server does not answer"
                time.sleep(0.01)

    def back_up(self, path):
        command = [need("redis-cli"), "-u", self.url, "--rdb", path]
        subprocess.run(command, check=True, capture_output=True)

    async def restore(self, path, seconds=40):
        """By the steps in docs/how-to/back-up-and-restore.md."""
        self.kill()
        shutil.rmtree(self.folder / "appendonlydir")
        shutil.copy(path, self.folder / "dump.rdb")
        self.start("--appendonly", "no").client.config_set("appendonly", "yes")
        await until(self.has_written_its_file, seconds)

    def has_written_its_file(self):
        """False while it writes a new append-only file, as after a restore or a replica's first copy."""
        info = self.client.info("persistence")
        return not (info["aof_rewrite_in_progress"] or info["aof_rewrite_scheduled"])

    def signal(self, number):
        self._process.send_signal(number)

    def kill(self):
        if self._process:
            self._process.kill()
            self._process.wait()
        self.client.close()
