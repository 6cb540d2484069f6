"""A no-op `guest.run` in a manual job's sandbox, against SWE-ReX's `execute`.

Each runs `true` in a shell, one call after another, from its own Python client through its own server on
loopback. Ours are real processes: the API, Redis and a worker. The contenders take turns, in short rounds.
"""

import asyncio
import statistics
import time
from contextlib import AsyncExitStack

from guestyard import AsyncGuest, Client, Guest, Ran
from ops.bench.contenders import Contender, open_queue, taking_part
from ops.bench.meters import busy_seconds, redis_busy_seconds
from ops.bench.site import Site
from ops.bench.table import duration, percentile
from tests.rig.basics import free_port
from tests.rig.deployment import secret

TARGET = 3


def _since(began: float, ran: Ran) -> float:
    if ran.exit_code != 0:
        raise RuntimeError(f"The command did not succeed: {ran}")
    return time.perf_counter() - began


async def with_async_client(guest: AsyncGuest, calls: int) -> list[float]:
    return [_since(time.perf_counter(), await guest.run("true")) for _ in range(calls)]


def with_sync_client(guest: Guest, calls: int) -> list[float]:
    return [_since(time.perf_counter(), guest.run("true")) for _ in range(calls)]


async def measure(site: Site) -> None:
    rounds, calls, table = site.size(20, 1), site.size(25, 2), site.table
    ours: dict[str, list[float]] = {"AsyncClient": [], "Client": []}
    theirs: list[float] = []
    async with site.deployment() as yard, AsyncExitStack() as stack:
        api, worker = await yard.start()
        peers = [
            await stack.enter_async_context(open_queue(site, each, str(free_port())))
            for each in taking_part(site, Contender("SWE-ReX", "swe_rex", "execute"))
        ]
        for peer in peers:
            await peer.start_worker()
        guest = await stack.enter_async_context(yard.client().guest())
        same_guest = stack.enter_context(Client(yard.url, secret("alice"))).guest_of(guest.job_id)

        def busy() -> list[float]:
            roles = (busy_seconds(each.popen.pid) for each in (api, worker))
            return [time.process_time(), *roles, redis_busy_seconds(site.redis)]

        await with_async_client(guest, calls)
        before = busy()
        for _ in range(rounds):
            theirs += [await peer.ask_sender() for peer in peers for _ in range(calls)]
            ours["AsyncClient"] += await with_async_client(guest, calls)
            ours["Client"] += await asyncio.to_thread(with_sync_client, same_guest, calls)
        spent = [(now - then) / (2 * rounds * calls) for now, then in zip(busy(), before, strict=True)]
    for name, samples in {**ours, **({"SWE-ReX's `execute`": theirs} if theirs else {})}.items():
        figures = (duration(statistics.median(samples)), duration(percentile(samples, 0.99)))
        table.row(f"{name}, median and 99th percentile of {len(samples)}", ", ".join(figures))
    for name, samples in ours.items() if theirs else ():
        ratio = statistics.median(samples) / statistics.median(theirs)
        table.at_most_times(f"{name} against SWE-ReX", ratio, TARGET)
    table.row("processor time of client, API, worker and Redis", ", ".join(map(duration, spent)))
