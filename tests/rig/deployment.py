"""A deployment for one test: its roles as real processes, or inside the test's own event loop."""

import asyncio
import json
import os
import secrets
import subprocess
import sys
from contextlib import AsyncExitStack, suppress

import httpx

from guestyard import AsyncClient
from guestyard.settings.loading import load_settings
from guestyard.store import Store
from guestyard.store.backend import connect
from guestyard_api.service import serve_api
from guestyard_vmpool.pool.pool import Pool
from guestyard_worker.service import WorkerService
from tests.rig.basics import free_port, need, until

KEYS = {
    "alice": {},
    "bob": {},
    "admin": {"scopes": ["admin"]},
    "chat": {"gateway": True},
    "other-chat": {"gateway": True},
    "strict": {"confirm": "required"},
    "author": {"scopes": ["agents:write"]},
}
GUESTYARD = [sys.executable, "-m", "guestyard_cli"]
_TRIED_SANDBOXES = set()


async def _known_to_work():
    pass


def secret(key):
    return f"secret-of-{key}-0123456789"


def clean_environment(**extra):
    return {name: value for name, value in os.environ.items() if not name.startswith("GUESTYARD_")} | extra


def to_toml(value):
    if isinstance(value, dict):
        return "{" + ", ".join(f"{json.dumps(name)} = {to_toml(item)}" for name, item in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(to_toml, value)) + "]"
    return json.dumps(value)


def sandboxes(max_guests=4, **images):
    return {"provider": "sandbox", "max_guests": max_guests, "images": images or {"ubuntu": {}}}


def _with_network(instances, rule):
    """The rule goes to each image of a local instance that names none, and that can enforce it."""
    filled = {}
    for name, instance in instances.items():
        if instance.get("provider") in ("sandbox", "qemu") and instance.get("isolation", True):
            images = instance.get("images", {"ubuntu": {}})
            instance = instance | {"images": {key: {"network": rule} | each for key, each in images.items()}}
        filled[name] = instance
    return filled


class Process:
    def __init__(self, command, log, **options):
        self.log = log
        with log.open("ab") as file:
            self.popen = subprocess.Popen(
                command, stdin=subprocess.DEVNULL, stdout=file, stderr=file, **options
            )

    def records(self, event=None):
        lines = self.log.read_text().splitlines(keepends=True)
        found = [json.loads(line) for line in lines if line.startswith("{") and line.endswith("\n")]
        return [record for record in found if event in (None, record["event"])]

    async def logged(self, event):
        def look():
            assert self.records(event) or self.popen.poll() is None, self.log.read_text()
            return self.records(event)

        return (await until(look, 60, f"{event} in {self.log}"))[0]

    def signal(self, number):
        self.popen.send_signal(number)

    async def exited(self):
        await until(lambda: self.popen.poll() is not None)
        return self.popen.returncode

    def kill(self):
        self.popen.kill()
        self.popen.wait()


class Deployment:
    """Keyword arguments are settings. A table is laid over the default table of that name, one level deep.

    `network` is the rule of local images that name none. With None the setting is left out.
    """

    def __init__(self, folder, redis_url, model_url=None, network="none", **changes):
        self._network = network
        folder.mkdir(parents=True, exist_ok=True)
        self.folder = folder
        self.config = folder / "guestyard.toml"
        self.values = {
            "redis_url": redis_url,
            "namespace": f"test-{secrets.token_hex(4)}",
            "api": {"port": free_port()},
            "worker": {"metrics_port": 0},
            "agent": {"review": "off"},
            "keys": {name: {"secret": secret(name), **more} for name, more in KEYS.items()},
            "models": {"default": {"base_url": model_url, "name": "scripted"}} if model_url else {},
        }
        self.configure(**changes)
        self.url = f"http://127.0.0.1:{self.settings.api.port}"
        self.redis = connect(redis_url, self.settings.redis_ca_file)
        self.store = Store(self.redis, self.settings)
        self.processes = []
        self._stack = AsyncExitStack()
        self._clients = {}

    def configure(self, **changes):
        """Takes effect in the roles that start from now on."""
        for name, value in changes.items():
            merge = isinstance(value, dict) and name != "instances"
            self.values[name] = self.values.get(name, {}) | value if merge else value
        values = dict(self.values)
        if self._network:
            values["instances"] = _with_network(
                values.get("instances", {"local": sandboxes()}), self._network
            )
        self.config.write_text("".join(f"{name} = {to_toml(value)}\n" for name, value in values.items()))
        self.settings = load_settings(self.config, environ={})

    async def serve(self, *, worker=True):
        """Run the API, and a worker, in this process. Far quicker to start than real processes."""
        self.store = Store(self.redis, self.settings)
        await self._stack.enter_async_context(serve_api(self.settings, self.store))
        if worker:
            await self.serve_worker()
        return self

    async def serve_worker(self):
        self._need_providers()
        worker = WorkerService(self.settings, self.store)
        tried = {
            name: instance.model_dump_json()
            for name, instance in self.settings.instances.items()
            if instance.provider == "sandbox"
        }
        # A starting worker tries out a sandbox, which costs as much as a short job. Once is enough here.
        for name, settings in tried.items():
            if settings in _TRIED_SANDBOXES:
                worker._pool.providers[name].check = _known_to_work
        await self._stack.enter_async_context(worker.running())
        _TRIED_SANDBOXES.update(tried.values())

    def spawn(self, *arguments, config=None, under=(), program=GUESTYARD, **environment):
        """`config` is another settings file, and `under` a command that runs the process."""
        log = self.folder / f"{arguments[0]}-{len(self.processes)}.log"
        command = [*under, *program, *arguments, "--config", str(config or self.config)]
        self.processes.append(Process(command, log, env=clean_environment(**environment)))
        return self.processes[-1]

    async def start_api(self, port=None):
        process = self.spawn("api", GUESTYARD_API__PORT=str(port or self.settings.api.port))
        process.url = (await process.logged("api_started"))["url"]
        return process

    async def start_worker(self, **environment):
        self._need_providers()
        process = self.spawn("worker", **environment)
        await process.logged("worker_started")
        return process

    async def start(self, workers=1):
        """Real processes: the API, then the workers."""
        return await asyncio.gather(self.start_api(), *(self.start_worker() for _ in range(workers)))

    def client(self, key="alice", user=None):
        if (key, user) not in self._clients:
            self._clients[key, user] = AsyncClient(self.url, secret(key), user=user)
        return self._clients[key, user]

    def http(self, key="alice", url=None, **headers):
        """A bare HTTP client. Underscores in header names stand for hyphens."""
        sent = {name.replace("_", "-"): value for name, value in headers.items()}
        if key:
            sent["Authorization"] = f"Bearer {secret(key)}"
        client = httpx.AsyncClient(base_url=url or self.url, headers=sent, timeout=90, verify=False)
        self._stack.push_async_callback(client.aclose)
        return client

    def key(self, *parts):
        return self.store.backend.key(*parts)

    async def reaches(self, job, *states, seconds=60):
        async def look():
            seen = await self.store.jobs.get(job.id)
            assert seen.state in states or not seen.state.is_final, f"{seen.state}: {seen.report}"
            return seen if seen.state in states else None

        return await until(look, seconds, f"the job to be {' or '.join(states)}")

    async def final(self, job, seconds=60):
        return await self.reaches(job, "done", "failed", "cancelled", seconds=seconds)

    async def run(self, task=None, seconds=60, **fields):
        return await self.final(await self.client().submit(task, **fields), seconds)

    async def events(self, job, kind=None):
        found = []
        while batch := (await self.store.jobs.events(job.id, found[-1]["id"] if found else 0)).events:
            found += batch
        return [event for event in found if kind in (None, event["type"])]

    async def prints(self, job, text, seconds=60):
        async def look():
            return text in "".join(event["text"] for event in await self.events(job, "output"))

        await until(look, seconds, f"the job to print {text!r}")

    async def guests(self):
        """Running guests as their providers list them, by instance."""
        pool = Pool(self.settings, self.store)
        try:
            return {
                name: [g.name for g in await each.guests() if g.running]
                for name, each in pool.providers.items()
            }
        finally:
            await pool.close()

    async def settles(self, seconds=40):
        """Waits until no guest and no slot is left."""

        async def look():
            return not (await self.store.guests.status()).guests and not any((await self.guests()).values())

        await until(look, seconds, "every guest to be gone")

    async def close(self):
        for process in self.processes:
            process.kill()
        for client in self._clients.values():
            await client.close()
        await self._stack.aclose()
        pool = Pool(self.settings, self.store)
        for provider in pool.providers.values():
            with suppress(Exception):
                for guest in await provider.guests() if provider.is_local else ():
                    await provider.destroy(guest.name)
        await pool.close()
        await self.redis.aclose()

    def _need_providers(self):
        if any(instance.provider == "sandbox" for instance in self.settings.instances.values()):
            need("bwrap")
