"""Measures what a large file costs the API and the worker in memory. Run it as `make bench-files`.

Real processes on loopback, at their default settings, with a sandbox and a folder for blobs. A rise is the
kernel's high-water mark of a process, less its size after a small job. Git's processes are sampled.
"""

import asyncio
import filecmp
import os
import re
import sys
import tempfile
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from pathlib import Path

from guestyard.tasks import background
from tests.rig.deployment import Deployment
from tests.rig.redis_server import RedisServer

MEGABYTES = 100
TARGET_MB = 50
CONTENTS: dict[str, Callable[[int], bytes]] = {"random": os.urandom, "zeros": bytes}


def megabytes(pid: int | str, field: str) -> float:
    found = re.search(rf"{field}:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())
    return int(found[1]) * 1024 / 10**6 if found else 0


def gits_of(pid: int | str) -> float:
    total = 0.0
    with suppress(OSError):
        for child in " ".join(
            each.read_text() for each in Path(f"/proc/{pid}/task").glob("*/children")
        ).split():
            if Path(f"/proc/{child}/comm").read_text().startswith("git"):
                total += megabytes(child, "VmRSS") + gits_of(child)
    return total


class Meter:
    def __init__(self, api: int, worker: int) -> None:
        self._idle = {pid: megabytes(pid, "VmRSS") for pid in (api, worker)}
        self._worker = worker
        self._git = 0.0

    @asynccontextmanager
    async def row(self, name: str) -> AsyncIterator[None]:
        for pid in self._idle:
            Path(f"/proc/{pid}/clear_refs").write_text("5")
        began, self._git = time.perf_counter(), 0
        async with background(self._sample()):
            yield
        rises = [max(megabytes(pid, "VmHWM") - idle, 0) for pid, idle in self._idle.items()]
        figures = "".join(f"{each:7.0f} MB" for each in (*rises, self._git))
        verdict = "met" if max(rises) <= TARGET_MB else "MISSED"
        print(f"{name:34}{time.perf_counter() - began:6.1f} s{figures}  {verdict}")

    async def _sample(self) -> None:
        while True:
            self._git = max(self._git, gits_of(self._worker))
            await asyncio.sleep(0.02)


async def move(yard: Deployment, meter: Meter, source: Path) -> None:
    client, kind, back = yard.client(), source.name, source.with_name("back")
    async with meter.row(f"{kind}: upload"):
        upload = await client.upload(source)
    async with meter.row(f"{kind}: into a guest, and saved"):
        await yard.run(script=f"mv {kind} moved", files=[upload], project=kind, seconds=600)
    async with meter.row(f"{kind}: the project's next job"):
        job = await yard.run(script="touch more", project=kind, seconds=600)
    async with meter.row(f"{kind}: download, and as a zip"):
        await client.download(job.id, "moved", back)
        await client.download_zip(job.id, source.with_name("zip"))
    if not filecmp.cmp(source, back, shallow=False):
        raise RuntimeError("The file came back changed.")


async def measure(folder: Path, redis_url: str) -> None:
    yard = Deployment(folder, redis_url)
    try:
        api, worker = await yard.start()
        await yard.run(script="touch small")
        meter = Meter(api.popen.pid, worker.popen.pid)
        print(
            f"{f'a file of {MEGABYTES} MB':34}{'time':>8}{'API':>10}{'worker':>10}{'git':>10}  {TARGET_MB} MB"
        )
        for kind, make in CONTENTS.items():
            (folder / kind).write_bytes(make(MEGABYTES * 10**6))
            await move(yard, meter, folder / kind)
    finally:
        await yard.close()


def main() -> None:
    print(f"{os.cpu_count()} cores, load {os.getloadavg()[0]:.1f}, Python {sys.version.split()[0]}")
    with tempfile.TemporaryDirectory() as folder:
        redis = RedisServer(Path(folder, "redis")).start()
        try:
            asyncio.run(measure(Path(folder), redis.url))
        finally:
            redis.kill()


if __name__ == "__main__":
    main()
