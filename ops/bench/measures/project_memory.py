"""Peak memory for a small project and for larger ones: the API's / the worker's / git's.

A sandbox, and a folder for blobs. Each project gets new processes. A peak is the kernel's high-water mark
of a process during one step. Git's processes, under either, are sampled.
"""

import asyncio
import os
import tarfile
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from io import BytesIO
from pathlib import Path

from guestyard.common.tasks import background
from ops.bench.meters import forget_peak, git_megabytes, peak_megabytes
from ops.bench.site import Site, finished
from ops.bench.table import Table, duration
from tests.rig.deployment import Deployment

# It gives every tenth file new content.
CHANGE = "for file in */*0; do head -c {} /dev/urandom > $file; done"


class Meter:
    def __init__(self, table: Table, title: str, api: int, worker: int) -> None:
        self.highest = {"API": 0.0, "worker": 0.0}
        self._table, self._title = table, title
        self._processes = {"API": api, "worker": worker}
        self._git = 0.0

    @asynccontextmanager
    async def row(self, step: str) -> AsyncIterator[None]:
        for pid in self._processes.values():
            forget_peak(pid)
        began, self._git = time.perf_counter(), 0
        async with background(self._sample()):
            yield
        peaks = {role: peak_megabytes(pid) for role, pid in self._processes.items()}
        self.highest = {role: max(peak, self.highest[role]) for role, peak in peaks.items()}
        figures = " / ".join(f"{each:.0f}" for each in (*peaks.values(), self._git))
        self._table.row(f"{self._title}: {step}", f"{figures} MB, {duration(time.perf_counter() - began)}")

    async def _sample(self) -> None:
        while True:
            self._git = max(self._git, sum(map(git_megabytes, self._processes.values())))
            await asyncio.sleep(0.02)


def write_source(file: Path, count: int, size: int) -> None:
    with tarfile.open(file, "w") as archive:
        for number in range(count):
            info = tarfile.TarInfo(f"./{number // 100}/{number}")
            info.size = size
            archive.addfile(info, BytesIO(os.urandom(size)))


async def use_project(yard: Deployment, meter: Meter, source: Path, size: int) -> None:
    async with meter.row("source in"):
        upload = await yard.client().upload(source)
        await finished(yard, script="true", source={"upload": upload.id}, project="measured")
    async with meter.row("restore, change, save"):
        job = await finished(yard, script=CHANGE.format(size), project="measured")
    for route in ("files.zip", "diff", "bundle"):
        async with meter.row(route), yard.http().stream("GET", f"/v1/jobs/{job.id}/{route}") as response:
            async for _ in response.raise_for_status().aiter_raw():
                pass


async def peaks_with(site: Site, count: int, size: int) -> dict[str, float]:
    async with site.deployment(files={"upload_mb": 512}) as yard:
        api, worker = await yard.start()
        write_source(source := yard.folder / "source.tar", count, size)
        meter = Meter(
            site.table, f"{count * size / 10**6:g} MB in {count:,} files", api.popen.pid, worker.popen.pid
        )
        await use_project(yard, meter, source, size)
        source.unlink()
        return meter.highest


async def measure(site: Site) -> None:
    count, size = site.size((400, 10_000), (10, 100))
    small = await peaks_with(site, count, size)
    larger = {
        "100 times the bytes": await peaks_with(site, count, size * 100),
        "40 times the files": await peaks_with(site, count * 40, size // 40),
    }
    for name, peaks in larger.items():
        for role, peak in peaks.items():
            site.table.at_most_times(f"the {role}'s peak with {name}", peak / small[role], 1.5)
