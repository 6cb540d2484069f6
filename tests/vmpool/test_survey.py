"""One worker at a time compares an instance with the ledger. The tests play the workers, round by round."""

import pytest

from guestyard.store.backend import connect
from guestyard.types.guests import guest_name
from guestyard_vmpool.pool.survey import Survey
from guestyard_vmpool.providers.interface import FoundGuest, ProviderError
from tests.core.store.conftest import StoreDriver
from tests.rig.basics import until


class Worker:
    """Also its own provider, which lists the shared `names`."""

    def __init__(self, driver, names):
        self.names, self.listings, self.is_cut_off, self.meanwhile = names, 0, False, None
        self.survey = Survey("local", self, driver.guests).once

    async def guests(self):
        self.listings += 1
        if self.is_cut_off:
            raise ProviderError("No route.")
        if self.meanwhile:
            await self.meanwhile()
        return [FoundGuest(name, running=True) for name in self.names]

    async def destroy(self, name):
        self.names.discard(name)


@pytest.fixture
async def driver(redis_server):
    async with connect(redis_server.url) as redis:
        yield StoreDriver(redis)


async def started(driver, count, lease_seconds=1000):
    """Workers that have each made their first survey. The last is the surveyor."""
    await driver.configure(worker={"lease_seconds": lease_seconds})
    names = set()
    workers = [Worker(driver, names) for _ in range(count)]
    for worker in workers:
        await worker.survey()
    return workers


async def instance(driver):
    return (await driver.guests.status()).instances[0]


async def test_only_the_newest_worker_goes_on_surveying(driver):
    workers = await started(driver, 3)
    for worker in workers * 4:
        await worker.survey()

    assert [worker.listings for worker in workers] == [1, 1, 5]


async def test_a_silent_surveyor_is_replaced(driver):
    other, silent = await started(driver, 2, lease_seconds=1)
    silent.names.add(guest_name("0" * 8, "0" * 12))

    async def is_counted():
        await other.survey()
        return (await instance(driver)).foreign_guests == 1

    await until(is_counted)


async def test_a_surveyor_that_cannot_list_makes_way_for_one_that_can(driver):
    other, cut_off = await started(driver, 2)
    cut_off.is_cut_off = True
    for _ in range(2):
        with pytest.raises(ProviderError):
            await cut_off.survey()
    assert (await instance(driver)).problem == "No route."

    await other.survey()
    await cut_off.survey()
    assert ((await instance(driver)).problem, cut_off.listings) == (None, 3)


async def test_a_stray_and_a_dead_guest_need_two_looks_which_a_new_surveyor_does_not_interrupt(driver):
    (first,) = await started(driver, 1)
    job, stray = await driver.submit(), guest_name((await driver.guests.records())[0], "f" * 12)
    await driver.begin()
    first.names.add(stray)

    await first.survey()
    await Worker(driver, first.names).survey()
    assert (first.names, await driver.state(job)) == ({stray}, "running")

    await first.survey()
    assert (first.names, await driver.state(job)) == (set(), "stopping")


async def test_a_guest_that_is_made_during_a_listing_is_neither_a_stray_nor_a_stranger(driver):
    (worker,) = await started(driver, 1)

    async def make_one():
        await driver.submit()
        worker.names.add((await driver.begin()).guest.name)

    worker.meanwhile = make_one
    for _ in range(2):
        await worker.survey()
        assert (await instance(driver)).foreign_guests == 0
    assert len(worker.names) == 2
