"""The time of one agent step, with a model that replies at once and a no-op command in a sandbox.

A step lasts from the model's reply to its next request. Each request holds all the steps so far.
"""

import statistics
import subprocess
import time

from guestyard.types.transcript import Result
from ops.bench.meters import busy_seconds
from ops.bench.model import model_server, roomy_models
from ops.bench.site import Site
from ops.bench.table import duration
from tests.rig.model_server import Raw, say, shell


class InstantModel:
    def __init__(self, steps: int) -> None:
        self.gaps: list[list[float]] = [[] for _ in range(steps)]
        self._step = 0
        self._replied_at = 0.0

    async def reply_to(self, request: bytes) -> Raw:
        if self._step:
            self.gaps[self._step - 1].append(time.perf_counter() - self._replied_at)
        self._step = (self._step + 1) % (len(self.gaps) + 1)
        # Each command differs, or the agent would be told that it repeats itself.
        reply = shell(f"true {self._step}") if self._step else say("Done.")
        self._replied_at = time.perf_counter()
        return reply

    def median_ms(self, steps: slice) -> float:
        return statistics.median(gap for gaps in self.gaps[steps] for gap in gaps) * 1000


def bare_shells(count: int) -> list[float]:
    samples = []
    for _ in range(count):
        started = time.perf_counter()
        subprocess.run(["bash", "-c", "true"], check=True)
        samples.append(time.perf_counter() - started)
    return samples


async def measure(site: Site) -> None:
    # Not a multiple of `stock_steps`, where the final answer would count as taking stock.
    steps, jobs, table = site.size(210, 10), site.size(5, 1), site.table
    model, tenth, bare = InstantModel(steps), steps // 10, list[float]()
    async with (
        model_server(model.reply_to) as url,
        site.deployment(models=roomy_models(url), limits={"job_steps": steps + 1}) as yard,
    ):
        _, worker = await yard.start()
        before = busy_seconds(worker.popen.pid)
        for _ in range(jobs):
            await yard.settles()
            bare += bare_shells(tenth)
            job = await yard.client().wait((await yard.client().submit("Do nothing.")).id)
            assert (job.reason, job.steps) == ("completed", steps + 1), job.report
        busy = busy_seconds(worker.popen.pid) - before
        results = (await yard.store.jobs.transcript(job.id)).every(Result)
    early, late = model.median_ms(slice(tenth)), model.median_ms(slice(-tenth, None))
    table.row(f"steps 1 to {tenth}, median over {jobs} jobs", f"{early:.1f} ms")
    table.row("a bare `bash -c true`, median", duration(statistics.median(bare)))
    table.at_most_times("a step against that", early / 1000 / statistics.median(bare), 5)
    table.row(f"steps {steps - tenth + 1} to {steps}", f"{late:.1f} ms")
    table.at_most_times("late steps against early ones", late / early, 1.5)
    table.row("of a step, the command in the guest", duration(statistics.mean(r.seconds for r in results)))
    table.row("the worker's processor time for a step", f"{busy * 1000 / steps / jobs:.1f} ms")
