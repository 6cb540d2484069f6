"""How much of the blob store an owner takes up."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable
from typing import TypeVar

from guestyard.saves.projects import holder_of
from guestyard.saves.records import is_project_store
from guestyard.saves.stores import Stores
from guestyard.store import Store
from guestyard.store.backend import Reply
from guestyard.types.spec import ProjectRef

T = TypeVar("T")

AT_ONCE = 8


async def bytes_of_owner(stores: Stores, store: Store, owner: str) -> int:
    """What the owner's jobs and projects share counts once."""
    held: set[str] = set()

    async def of_job(row: Reply) -> int:
        sizes = await stores.job(row["id"]).shelf.sizes()
        # A job that has no project only borrows a project's store, which may be that of an agent's author.
        held.update(each for each in _held(sizes) if "project" in row or not is_project_store(each))
        return sum(sizes.values())

    async def of_project(name: str) -> int:
        sizes = await holder_of(stores, ProjectRef(owner=owner, name=name)).shelf.sizes()
        held.update(_held(sizes))
        return sum(sizes.values())

    async def of_store(name: str) -> int:
        return sum((await stores.shelf.within(name).sizes()).values())

    total = sum((await store.uploads.sizes(owner)).values())
    async for rows in store.jobs.outlines(owner):
        total += await _sum_over(rows, of_job)
    total += await _sum_over(await stores.blobs.projects(owner).shelves(), of_project)
    return total + await _sum_over(held, of_store)


def _held(names: Iterable[str]) -> list[str]:
    return [name.removeprefix("holds/") for name in names if name.startswith("holds/")]


async def _sum_over(items: Iterable[T], size_of: Callable[[T], Awaitable[int]]) -> int:
    left = iter(items)

    async def some() -> int:
        return sum([await size_of(each) for each in left])

    return sum(await asyncio.gather(*(some() for _ in range(AT_ONCE))))
