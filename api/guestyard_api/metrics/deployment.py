"""Metrics of the whole deployment. Of the API replicas that are being scraped, one reports them."""

import time
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import accumulate, product
from typing import get_args

from prometheus_client import generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily, Metric

from guestyard.common.tasks import repeat
from guestyard.store import Store
from guestyard.store.figures import Figures, Reporter
from guestyard.store.follow_ups import Kind, Result
from guestyard.types.errors import StoreUnavailableError
from guestyard.types.guests import PoolStatus
from guestyard.types.jobs import ENDINGS, GuestState

# A replica that has not been scraped for this long lets another report.
UNSCRAPED_SECONDS = 150

_HISTOGRAMS = {
    "queue_wait": "From joining the queue to getting a slot.",
    "guest_start": "From getting a slot to running.",
    "cancel": "From a cancel to the job's end.",
    "takeover": "From a worker's last renewal to another's claim.",
}
_AGES = {
    "queued": ("queue_oldest_age", "How long the oldest queued job has waited."),
    "step": ("job_oldest_step_age", "The longest that a running job has gone without a step or a result."),
    "stopping": ("guest_oldest_stop_age", "The longest that a guest has been told to stop."),
}

Samples = dict[tuple[str, ...], float]


def _gauge(name: str, text: str, samples: Samples | float, *labels: str) -> Metric:
    family = GaugeMetricFamily(f"guestyard_{name}", text, labels=labels)
    for values, number in samples.items() if isinstance(samples, dict) else [((), samples)]:
        family.add_metric(values, number)
    return family


def _counter(name: str, text: str, figures: Figures, series: list[tuple[str, ...]], *labels: str) -> Metric:
    # The expected series from zero, because a rate misses the first rise of one that has just appeared.
    family = CounterMetricFamily(f"guestyard_{name}", text, labels=labels)
    for values in dict.fromkeys([*series, *figures.series(name)]):
        family.add_metric(values, figures.count(name, *values))
    return family


def _histogram(name: str, text: str, figures: Figures) -> Metric:
    bounds = [*figures.buckets, float("inf")]
    totals = accumulate(figures.count(name, f"{bound:g}") for bound in bounds)
    buckets = [
        (str(bound).replace("inf", "+Inf"), total) for bound, total in zip(bounds, totals, strict=True)
    ]
    seconds = figures.count(name, "sum_ms") / 1000
    return HistogramMetricFamily(f"guestyard_{name}_seconds", text, buckets=buckets, sum_value=seconds)


@dataclass(frozen=True)
class _Snapshot:
    figures: Figures
    pool: PoolStatus

    def collect(self) -> Iterator[Metric]:
        yield from self._jobs()
        yield from self._guests()
        yield from self._redis()
        for name, text in _HISTOGRAMS.items():
            yield _histogram(name, text, self.figures)
        for key, (name, text) in _AGES.items():
            yield _gauge(f"{name}_seconds", text, self.figures.ages[key])

    def _jobs(self) -> Iterator[Metric]:
        pool, figures = self.pool, self.figures
        endings: list[tuple[str, ...]] = [(state, reason) for reason, state in ENDINGS.items()]
        yield _gauge("jobs", "Live jobs.", {(state,): count for state, count in pool.jobs.items()}, "state")
        yield _counter("jobs_finished", "Jobs that have ended.", figures, endings, "state", "reason")
        tries: list[tuple[str, ...]] = list(product(get_args(Kind), get_args(Result)))
        yield _counter(
            "follow_ups", "Tries at webhooks, releases and removals.", figures, tries, "kind", "result"
        )
        yield _gauge("ready_jobs", "Jobs that need a worker, or have one.", figures.ready)
        yield _gauge("jobs_off_the_clock", "Running jobs that wait for their turn.", figures.off_the_clock)
        yield _gauge("kept_jobs", "Jobs that have their report, and still hold a guest.", figures.kept)
        yield _gauge("admission_paused", "1 while an admin has paused admission.", pool.paused)
        text = "Processes whose settings are not those in force."
        yield _gauge("processes_with_other_settings", text, pool.processes_with_other_settings)
        yield _gauge("workers", "Workers that renewed within a lease.", len(pool.workers))
        yield _gauge(
            "worker_slots", "The sum of their max_jobs.", sum(each.max_jobs for each in pool.workers)
        )

    def _redis(self) -> Iterator[Metric]:
        memory = self.figures.memory
        yield _gauge("redis_used_bytes", "The memory that Redis uses.", memory.used_memory)
        yield _gauge("redis_max_bytes", "Redis's maxmemory, or 0 for no limit.", memory.maxmemory)

    def _guests(self) -> Iterator[Metric]:
        instances = self.pool.instances
        states = [state for state in get_args(GuestState) if state != "stopped"]
        guests: Samples = {(each.name, state): 0 for each in instances for state in states}
        guests.update(Counter((guest.instance, guest.state) for guest in self.pool.guests).items())
        yield _gauge("guests", "Taken slots.", guests, "instance", "state")
        for name, text, field in (
            ("instance_max_guests", "An instance's cap.", "max_guests"),
            ("instance_foreign_guests", "Guests that are not in this deployment's ledger.", "foreign_guests"),
            ("instance_healthy", "1 if the last survey reached the instance.", "healthy"),
            ("instance_drained", "1 while an admin has the instance drained.", "drained"),
        ):
            yield _gauge(name, text, {(each.name,): getattr(each, field) for each in instances}, "instance")
        if self.pool.max_guests is not None:
            yield _gauge("max_guests", "The deployment's cap.", self.pool.max_guests)
        leases: list[tuple[str, ...]] = [
            (each.name, guest) for each in instances for guest in ("warm", "cold")
        ]
        yield _counter(
            "leases",
            "Jobs given a slot, by the guest's readiness.",
            self.figures,
            leases,
            "instance",
            "guest",
        )


class DeploymentMetrics:
    def __init__(self, store: Store, lease_seconds: float) -> None:
        self._store = store
        self._reporter = Reporter(store.backend)
        self._lease_seconds = lease_seconds
        self._scraped_at = float("-inf")

    async def scrape(self) -> bytes:
        self._scraped_at = time.monotonic()
        try:
            figures = await self._reporter.read()
            return generate_latest(_Snapshot(figures, await self._store.guests.status())) if figures else b""
        except StoreUnavailableError:
            return b""

    async def run(self) -> None:
        try:
            await repeat("reporter", self._stay_if_scraped, self._lease_seconds / 4)
        finally:
            with suppress(StoreUnavailableError):
                await self._reporter.leave()

    async def _stay_if_scraped(self) -> None:
        if time.monotonic() - self._scraped_at < UNSCRAPED_SECONDS:
            await self._reporter.stay()
