"""What a file of 100 MB costs in memory: the API's rise / the worker's / git's size.

A sandbox, and a folder for blobs. A rise is the kernel's high-water mark of a process, less
its size after a small job. Git's processes are sampled.
"""

import asyncio
import filecmp
import os
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from pathlib import Path

from guestyard.common.tasks import background
from ops.bench.meters import forget_peak, git_megabytes, megabytes, peak_megabytes
from ops.bench.site import Site
from ops.bench.table import Table, duration
from tests.rig.deployment import Deployment

TARGET_MB = 50
CONTENTS: dict[str, Callable[[int], bytes]] = {"random": os.urandom, "zeros": bytes}


class Meter:
    def __init__(self, table: Table, api: int, worker: int) -> None:
        self._table = table
        self._idle = {pid: megabytes(pid) for pid in (api, worker)}
        self._worker = worker
        self._git = 0.0

    @asynccontextmanager
    async def row(self, name: str) -> AsyncIterator[None]:
        for pid in self._idle:
            forget_peak(pid)
        began, self._git = time.perf_counter(), 0
        async with background(self._sample()):
            yield
        rises = [max(peak_megabytes(pid) - idle, 0) for pid, idle in self._idle.items()]
        figures = " / ".join(f"{each:.0f}" for each in (*rises, self._git))
        shown = f"{figures} MB, {duration(time.perf_counter() - began)}"
        self._table.row(name, shown, f"at most {TARGET_MB} MB", max(rises) <= TARGET_MB)

    async def _sample(self) -> None:
        while True:
            self._git = max(self._git, git_megabytes(self._worker))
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


async def measure(site: Site) -> None:
    async with site.deployment() as yard:
        api, worker = await yard.start()
        await yard.run(script="touch small")
        meter = Meter(site.table, api.popen.pid, worker.popen.pid)
        for kind, make in CONTENTS.items():
            (yard.folder / kind).write_bytes(make(site.size(100 * 10**6, 1000)))
            await move(yard, meter, yard.folder / kind)
