"""Redis's time for the check on stray guests, with 1,000 guests and 20 workers at the default lease.

Each worker is its real survey loop with a connection of its own, and nothing else. The guests are only names.
"""

import asyncio
import time
from contextlib import AsyncExitStack

from guestyard.common.tasks import background
from guestyard.store import Store
from guestyard.store.backend import connect
from guestyard_vmpool.pool.survey import Survey
from guestyard_vmpool.providers.interface import FoundGuest
from guestyard_worker.service import RENEWALS_PER_LEASE
from ops.bench.meters import redis_busy_seconds
from ops.bench.site import Site
from tests.rig.deployment import Deployment, sandboxes


class Listing:
    def __init__(self, names: list[str]) -> None:
        self.calls = 0
        self._found = [FoundGuest(name, running=True) for name in names]

    async def guests(self) -> list[FoundGuest]:
        self.calls += 1
        return self._found


async def _fill(yard: Deployment, count: int) -> dict[str, Listing]:
    """Makes the warm guests' records, and gives what each instance would list."""
    store, instances = yard.store.guests, yard.settings.instances
    await yard.store.configure()
    deployment, _ = await store.records()
    while len(await store.ids()) < count:
        for name in instances:
            await store.surveyed(deployment, name, strangers=0)
    for guest in await store.take_upkeep("bench", count, []):
        await store.report(guest.id, "bench", "made")
    _, guests = await store.records()
    return {name: Listing([guest.name for guest in guests if guest.instance == name]) for name in instances}


async def _measure(site: Site, instances: int) -> None:
    guests, workers, rounds, lease = site.size((1000, 20, 6, 10), (10, 2, 1, 1))
    each, beat = guests // instances, lease / RENEWALS_PER_LEASE
    settings = {f"pool{number}": sandboxes(each, ubuntu={"warm": each}) for number in range(instances)}
    async with AsyncExitStack() as stack:
        yard = await stack.enter_async_context(
            site.deployment(instances=settings, worker={"lease_seconds": lease})
        )
        listings = await _fill(yard, guests)
        for _ in range(workers):
            store = Store(await stack.enter_async_context(connect(site.redis.url)), yard.settings).guests
            loops = (Survey(name, listing, store).run(beat) for name, listing in listings.items())
            await stack.enter_async_context(background(*loops))
            await asyncio.sleep(beat / workers)

        def counts() -> tuple[float, float, int]:
            return time.monotonic(), redis_busy_seconds(site.redis), sum(it.calls for it in listings.values())

        before = counts()
        await asyncio.sleep(rounds * beat)
        seconds, busy, listed = (now - then for now, then in zip(counts(), before, strict=True))
        assert [guest.state for guest in (await store.records())[1]] == ["warm"] * guests
    where = f"{instances} instances" if instances > 1 else "one instance"
    site.table.under(f"Redis's share of a core, with {where}", 100 * busy / seconds, 2, "%")
    site.table.row("listings of each instance", f"{listed / instances / seconds * 60:.0f} a minute")


async def measure(site: Site) -> None:
    for instances in (1, 5):
        await _measure(site, instances)
