"""The last release, installed from this repository's own history."""

import asyncio
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from tests.rig.basics import ROOT, need
from tests.rig.deployment import Process, clean_environment

COMMIT = "559b62f0e5720ae69b45539132924f99dbdbd0ce"


class Release:
    def __init__(self, folder):
        git, uv = need("git"), need("uv", Path(sys.executable).parent)
        archive = subprocess.run([git, "archive", COMMIT], cwd=ROOT, capture_output=True)
        if archive.returncode:
            missing = pytest.fail if os.environ.get("CI") else pytest.skip
            missing(f"This clone lacks the release {COMMIT}. Run `git fetch --unshallow`.")
        source, self.python = folder / "source", folder / "venv/bin/python"
        source.mkdir()
        subprocess.run(["tar", "x"], input=archive.stdout, cwd=source, check=True)
        subprocess.run([uv, "venv", "--quiet", "--python", sys.executable, folder / "venv"], check=True)
        install = [uv, "pip", "install", "--quiet", "--compile-bytecode", "--python", self.python]
        subprocess.run([*install, "--constraint", "constraints.txt", "."], cwd=source, check=True)
        self.guestyard = self.python.with_name("guestyard")

    def spawn(self, yard, role):
        log = yard.folder / f"release-{role}-{len(yard.processes)}.log"
        command = [self.guestyard, role, "--config", yard.config]
        yard.processes.append(Process(command, log, env=clean_environment(), cwd=yard.folder))
        return yard.processes[-1]

    async def start(self, yard):
        """Its API and a worker, on the deployment's settings."""
        need("bwrap")
        api, worker = self.spawn(yard, "api"), self.spawn(yard, "worker")
        await asyncio.gather(api.logged("api_started"), worker.logged("worker_started"))
        return api, worker


async def stop(*processes):
    for process in processes:
        process.signal(signal.SIGTERM)
    for process in processes:
        await process.exited()
