"""How soon an event reaches 1,000 clients of one API process. There are no guests.

This process stands in for the workers, and is all the clients. A delay runs from the event's own time.
"""

import asyncio
import re
import time

from guestyard.store.attempt import Attempt
from ops.bench.meters import connections_to, peak_megabytes
from ops.bench.site import Site, for_each, open_without_workers, script_job
from ops.bench.table import duration, percentile
from tests.rig.basics import until
from tests.rig.deployment import Deployment, sandboxes, secret

_AT = re.compile(rb'"at": ?([\d.]+), ?"text"')
_REQUEST = "GET /v1/jobs/{}/events HTTP/1.1\r\nHost: bench\r\nAuthorization: Bearer {}\r\n\r\n"


class Watcher(asyncio.Protocol):
    """No HTTP client, because 1,000 of those would be slower than the server."""

    def __init__(self) -> None:
        self.heard: list[tuple[float, bytes]] = []

    def data_received(self, data: bytes) -> None:
        self.heard.append((time.time(), data))

    def delays(self) -> list[float]:
        return [when - float(at) for when, data in self.heard for at in _AT.findall(data)]


async def _attempts(yard: Deployment, count: int) -> list[Attempt]:
    await for_each(count, lambda _: yard.store.jobs.submit("alice", script_job()))
    intake = yard.store.intake("bench")
    attempts = [await intake.begin(delivery) for delivery in await intake.read(count, 1)]
    for attempt in attempts:
        await attempt.record()
    return attempts


async def _watch(yard: Deployment, attempt: Attempt) -> tuple[asyncio.Transport, Watcher]:
    loop = asyncio.get_running_loop()
    transport, watcher = await loop.create_connection(Watcher, "127.0.0.1", yard.settings.api.port)
    transport.write(_REQUEST.format(attempt.job.id, secret("alice")).encode())
    await until(lambda: any(b"running" in data for _, data in watcher.heard))
    return transport, watcher


async def _delays(yard: Deployment, clients: int, jobs: int, events: int, pause: float) -> list[float]:
    attempts = await _attempts(yard, jobs)
    watching = await for_each(clients, lambda number: _watch(yard, attempts[number % jobs]), at_once=50)
    began = time.monotonic()
    for number in range(events):
        await asyncio.sleep(began + (number + 1) * pause - time.monotonic())
        await attempts[number % jobs].record(status=f"Step {number}")

    def all_heard() -> list[float] | None:
        delays = [delay for _, watcher in watching for delay in watcher.delays()]
        return delays if len(delays) == events * clients // jobs else None

    await asyncio.sleep(0.3)
    try:
        return await until(all_heard)
    finally:
        for transport, _ in watching:
            transport.close()


async def measure(site: Site) -> None:
    clients, seconds, table = site.size(1000, 4), site.size(8, 1), site.table
    async with site.deployment(instances={"local": sandboxes(clients + 1)}) as yard:
        api = await yard.start_api()
        await open_without_workers(yard)
        for name, jobs, rate in (
            (f"each on a job of its own, {clients // 2} events a second", clients, clients // 2),
            ("all on one job, 2 events a second", 1, 2),
        ):
            delays = await _delays(yard, clients, jobs, rate * seconds, 1 / rate)
            median, late = percentile(delays, 0.5), percentile(delays, 0.99)
            table.row(name, f"{duration(median)}, p99 {duration(late)}", "p99 within 100 ms", late <= 0.1)
        # The pool closes none, so this is the most that there were.
        connections = connections_to(site.redis.port, api.popen.pid)
        table.row("the API's connections to Redis", connections, "at most 20", 0 < connections <= 20)
        table.row("the API's memory at its peak", f"{peak_megabytes(api.popen.pid):.0f} MB")
