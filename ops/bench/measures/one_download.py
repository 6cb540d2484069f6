"""What one file's download costs, among few files and among many.

Two finished jobs are asked in turn, each time for another file, over one connection.
"""

import random
import statistics
import time

from ops.bench.site import Site, finished
from ops.bench.table import duration


async def measure(site: Site) -> None:
    few, many = site.size((500, 19_000), (5, 50))
    async with site.deployment() as yard:
        await yard.start()
        script = "for n in $(seq {}); do echo $n > $n; done"
        jobs = {count: await finished(yard, script=script.format(count)) for count in (few, many)}
        http, seconds = yard.http(), {count: list[float]() for count in jobs}
        for _ in range(site.size(200, 3)):
            for count, job in jobs.items():
                number, began = random.randint(1, count), time.perf_counter()
                response = await http.get(f"/v1/jobs/{job.id}/files/{number}")
                seconds[count].append(time.perf_counter() - began)
                if response.text != f"{number}\n":
                    raise RuntimeError(f"The wrong content came back: {response.text}")
    medians = {count: statistics.median(samples) for count, samples in seconds.items()}
    for count, median in medians.items():
        site.table.row(f"among {count:,} files, median", duration(median))
    site.table.at_most_times("many against few", medians[many] / medians[few], 1.5)
