import subprocess
import time

import redis

from tests.rig.basics import free_port, need


class RedisServer:
    """A real Redis with its append-only file on, which can be killed and started again."""

    def __init__(self, folder):
        self.folder = folder
        self.port = free_port()
        self.url = f"redis://127.0.0.1:{self.port}/0"
        self.client = redis.Redis.from_url(self.url, decode_responses=True)
        self._process = None
        folder.mkdir(parents=True, exist_ok=True)

    def start(self):
        options = ["--bind", "127.0.0.1", "--port", str(self.port), "--save", "", "--appendonly", "yes"]
        self._process = subprocess.Popen(
            [need("redis-server"), *options], cwd=self.folder, stdout=subprocess.DEVNULL
        )
        deadline = time.monotonic() + 30
        while True:
            try:
                self.client.dbsize()
                return self
            except redis.ConnectionError:
                assert self._process.poll() is None, "redis-server exited"
                assert time.monotonic() < deadline, "redis-server does not answer"
                time.sleep(0.01)

    def kill(self):
        self._process.kill()
        self._process.wait()
        self.client.close()
