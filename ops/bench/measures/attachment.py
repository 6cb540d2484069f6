"""A job with an attachment of 100 MB, against SWE-ReX's upload of that file.

The bytes are random, and new in each round. The job starts a sandbox, gets the file, takes its size, saves it
durably in a folder of blobs, and ends. SWE-ReX's server is already up, on loopback. The two take turns.
"""

import os
import statistics
import time
from contextlib import AsyncExitStack
from pathlib import Path

from ops.bench.contenders import Contender, open_queue, taking_part
from ops.bench.site import Site, timed_job
from ops.bench.table import spread
from tests.rig.basics import free_port
from tests.rig.deployment import Deployment

TARGET = 4


async def upload_and_job(yard: Deployment, file: Path) -> tuple[float, float]:
    began = time.perf_counter()
    upload = await yard.client().upload(file)
    uploading = time.perf_counter() - began
    job, seconds = await timed_job(yard, script=f"stat -c %s {file.name}", files=[upload.id])
    if not int(job.report) == job.saved.size == file.stat().st_size:
        raise RuntimeError("The file did not arrive whole, or was not saved.")
    return uploading, seconds


async def measure(site: Site) -> None:
    file, table, ours, theirs = site.folder / "attachment", site.table, [], []
    async with site.deployment() as yard, AsyncExitStack() as stack:
        await yard.start()
        peers = [
            await stack.enter_async_context(open_queue(site, each, str(free_port()), str(file)))
            for each in taking_part(site, Contender("SWE-ReX", "swe_rex"))
        ]
        for peer in peers:
            await peer.start_worker()
        # The first round only warms both up.
        for size in [1000, *site.size([100 * 10**6] * 5, [1000])]:
            file.write_bytes(os.urandom(size))
            theirs += [await peer.ask_sender() for peer in peers]
            ours.append(await upload_and_job(yard, file))
    file.unlink()
    samples = {
        "submit to end": [job for _, job in ours[1:]],
        "with the HTTP upload before it": [upload + job for upload, job in ours[1:]],
    }
    for name, each in samples.items():
        table.row(name, spread(each))
    if theirs:
        table.row("SWE-ReX's upload", spread(theirs[1:]))
        for name, each in samples.items():
            ratio = statistics.median(each) / statistics.median(theirs[1:])
            table.at_most_times(f"{name}, against SWE-ReX", ratio, TARGET)
