"""Runs a container's command with this checkout's programs, in a read-only root that has only its mounts."""

import sys
from contextlib import suppress
from pathlib import Path

import httpx

from tests.deploy.cluster import ROOT
from tests.rig.basics import free_port, need, until
from tests.rig.deployment import Process

LISTENERS = {"api": "API__", "worker": "WORKER__METRICS_"}


class Containers:
    def __init__(self, folder):
        self.folder = folder
        self._processes = []

    def new_folder(self):
        path = self.folder / f"volume-{len(list(self.folder.glob('volume-*')))}"
        path.mkdir()
        return path

    def start(self, command, environment, mounts):
        """Each mount is a folder, its place, and whether it is read-only."""
        options = ["--unshare-pid", "--die-with-parent", "--proc", "/proc", "--dev", "/dev"]
        for folder, place, read_only in mounts:
            options += ["--ro-bind" if read_only else "--bind", folder, place]
        system = ("/usr", "/bin", "/lib", "/lib64", "/etc/ssl", "/etc/alternatives")
        for path in (*system, sys.base_prefix, sys.prefix, ROOT):
            options += ["--ro-bind-try", path, path]
        options += ["--remount-ro", "/", "--chdir", "/"]
        environment = {"PATH": f"{Path(sys.executable).parent}:/usr/local/bin:/usr/bin:/bin"} | environment
        log = self.folder / f"container-{len(self._processes)}.log"
        self._processes.append(Process([need("bwrap"), *options, *command], log, env=environment))
        return self._processes[-1]

    async def start_redis(self, command, environment, mounts):
        """Gives the address that stands in for its own."""
        # Guests outlive Redis's host, so a write that it lost in a power cut could make a command run twice.
        assert "--appendonly yes --appendfsync always" in " ".join(command)
        port = free_port()
        command = [need(command[0]), *command[1:], "--bind", "127.0.0.1", "--port", str(port)]
        process = self.start(command, environment, mounts)
        await until(lambda: process.popen.poll() is not None or "Ready to accept" in process.log.read_text())
        assert process.popen.poll() is None, process.log.read_text()
        return f"127.0.0.1:{port}"

    async def start_role(self, arguments, environment, mounts):
        """Gives the URL on loopback that stands in for its own."""
        port, prefix = free_port(), f"GUESTYARD_{LISTENERS[arguments[0]]}"
        moved = {f"{prefix}HOST": "127.0.0.1", f"{prefix}PORT": str(port)}
        process = self.start(["guestyard", *arguments], environment | moved, mounts)
        await process.logged(f"{arguments[0]}_started")
        return f"http://127.0.0.1:{port}"

    def close(self):
        for process in reversed(self._processes):
            process.kill()


async def answers(url):
    async def look():
        async with httpx.AsyncClient(timeout=30, verify=False) as http:
            with suppress(httpx.TransportError):
                return (await http.get(url)).status_code == 200

    await until(look, what=f"200 from {url}")
