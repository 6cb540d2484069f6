"""A download from a sandbox through its proxy, against the same download by its host.

The server is in a private network namespace on this machine, so the proxy is all that slows it.
"""

import statistics
import tempfile
from pathlib import Path

from ops.bench.site import Site, finished
from ops.bench.table import duration
from tests.rig.deployment import sandboxes
from tests.rig.internet import Internet

ROUNDS = 3
# The options of curl for each way. Through a proxy, HTTPS is a tunnel.
WAYS = {"a tunnel": "--proxytunnel", "plain HTTP": ""}


def _megabytes_a_second(lines: str) -> float:
    return statistics.median(map(float, lines.split())) / 10**6


async def measure(site: Site) -> None:
    internet = Internet(Path(tempfile.mkdtemp(dir=site.folder)))
    curl = "curl --silent --fail --output /dev/null --write-out '%{{{}}}\\n' {} http://public.test/{}"
    page = f"zeros?mb={site.size(1000, 2)}"

    def download(options: str) -> str:
        return "; ".join([curl.format("speed_download", options, page)] * ROUNDS)

    try:
        internet.bring_in(site.redis.port)
        async with site.deployment(instances={"local": sandboxes(ubuntu={"network": "internet"})}) as yard:
            await yard.serve(worker=False)
            await yard.start_worker(under=internet.host.under)
            direct = _megabytes_a_second(internet.host.run("sh", "-ec", download("--noproxy '*'")))
            site.table.row("direct", f"{direct:.0f} MB/s")
            for name, options in WAYS.items():
                rate = _megabytes_a_second((await finished(yard, script=download(options))).report or "")
                figure, met = f"{rate:.0f} MB/s, {rate / direct:.2f}x", rate > min(direct / 2, 200)
                site.table.row(f"through the proxy, as {name}", figure, "over 0.5x, or 200 MB/s", met)
            job = await finished(yard, script="; ".join([curl.format("time_total", "", "hello")] * 10))
    finally:
        internet.close()
    first, *later = map(float, (job.report or "").split())
    site.table.row("a guest's first request, which starts its proxy", duration(first))
    site.table.row("a later request, median", duration(statistics.median(later)))
