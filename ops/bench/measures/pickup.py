"""From the call that enqueues a job to its start, beside the peers. Our provider does nothing.

All workers are up at once, and get one job at a time in a shuffled order, so that any noise weighs on all.
"""

import asyncio
import random
import statistics
from contextlib import AsyncExitStack

from ops.bench.contenders import Contender, open_queue, taking_part
from ops.bench.site import Site
from ops.bench.table import duration, percentile

FLOOR = Contender("raw XREADGROUP", "floor")
OURS = Contender("Guestyard", "guestyard", "hollow")
STOCK_ARQ = Contender("arq", "arq")
TUNED_ARQ = Contender("arq, polling every 10 ms", "arq", "tuned")
TO_BEAT = (STOCK_ARQ, TUNED_ARQ, Contender("streaq", "streaq"), Contender("saq", "saq"))
OTHERS = (Contender("taskiq-redis", "taskiq"),)
WARM_UP = 3


async def measure(site: Site) -> None:
    contenders, jobs = taking_part(site, FLOOR, OURS, *TO_BEAT, *OTHERS), site.size(200, 5)
    # Stock arq takes a quarter of a second for each.
    turns = [each for each in contenders for _ in range(WARM_UP + jobs // (10 if each is STOCK_ARQ else 1))]
    random.shuffle(turns)
    samples: dict[Contender, list[float]] = {each: [] for each in contenders}
    async with AsyncExitStack() as stack:
        queues = {each: await stack.enter_async_context(open_queue(site, each)) for each in contenders}
        workers = {each: await queues[each].start_worker() for each in contenders}
        for each in turns:
            began = await queues[each].enqueue(0)
            samples[each].append(await queues[each].next_start(workers[each], 0, began) - began)
            # The job ends before the next begins, and a poll is met at any phase.
            await asyncio.sleep(random.uniform(0.005, 0.015))
    _show(site, {each: times[WARM_UP:] for each, times in samples.items()})


def _show(site: Site, samples: dict[Contender, list[float]]) -> None:
    medians = {each: statistics.median(times) for each, times in samples.items()}
    for each, times in samples.items():
        figures = f"{duration(medians[each])}, p99 {duration(percentile(times, 0.99))}"
        site.table.row(f"{each.name}, {len(times)} jobs", figures)
    site.table.at_most_times("Guestyard against the floor", medians[OURS] / medians[FLOOR], 4)
    for each in (each for each in TO_BEAT if each in medians):
        ratio = medians[OURS] / medians[each]
        site.table.row(f"Guestyard against {each.name}", f"{ratio:.2f}x", "under 1x", ratio < 1)
