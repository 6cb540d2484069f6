"""Projects: git bundles that never expire, and that are found again without Redis.

NUMBER-COMMIT.bundle   written before the save is recorded, so it may belong to a worker that has lost its job
NUMBER-COMMIT.head     an empty mark, written only after Redis has taken the save under the attempt's token

The head is the highest number that is marked, or that Redis has taken and nobody has marked yet.
"""

import re
from collections.abc import Awaitable
from dataclasses import dataclass
from typing import cast

from guestyard.blobs import Blobs, Shelf
from guestyard.jobs import ProjectRef
from guestyard.store.backend import Backend

_STEM = re.compile(r"([0-9]{10})-([0-9a-f]{40})")


@dataclass(frozen=True, order=True)
class Head:
    number: int
    commit: str

    @property
    def stem(self) -> str:
        return f"{self.number:010}-{self.commit}"

    @property
    def bundle(self) -> str:
        return f"{self.stem}.bundle"

    @classmethod
    def parse(cls, name: str) -> "Head | None":
        found = _STEM.match(name)
        return cls(int(found[1]), found[2]) if found else None


def _field(project: ProjectRef) -> str:
    return f"{project.owner}/{project.name}"


class Projects:
    def __init__(self, backend: Backend, blobs: Blobs) -> None:
        self._backend = backend
        self._blobs = blobs

    def shelf(self, project: ProjectRef) -> Shelf:
        return self._blobs.projects(project.owner).within(project.name)

    async def names(self, owner: str) -> list[str]:
        return sorted(await self._blobs.projects(owner).shelves())

    async def head(self, project: ProjectRef) -> Head | None:
        # Redis first, because it forgets a head only once that is marked.
        async with self._backend.connection() as redis:
            unmarked = await cast(
                Awaitable[str | None], redis.hget(self._backend.key("heads"), _field(project))
            )
        marks = [name for name in await self.shelf(project).names() if name.endswith(".head")]
        return max(filter(None, map(Head.parse, [unmarked or "", *marks])), default=None)

    async def is_in_use(self, project: ProjectRef) -> bool:
        async with self._backend.connection() as redis:
            return bool(await redis.exists(self._backend.key("project", project.name, project.owner)))

    async def remove(self, project: ProjectRef) -> bool:
        async with self._backend.connection() as redis:
            await cast(Awaitable[int], redis.hdel(self._backend.key("heads"), _field(project)))
        shelf = self.shelf(project)
        # Marks first, so that none is ever left without its bundle.
        names = sorted(await shelf.names(), key=lambda name: not name.endswith(".head"))
        await shelf.remove(names)
        return bool(names)

    async def mark(self, project: ProjectRef, head: Head) -> None:
        """Safe however late it comes: a newer head has a higher number, and a removed one has no bundle."""
        shelf = self.shelf(project)
        stored = {name: Head.parse(name) for name in await shelf.names()}
        if head.bundle in stored:
            await shelf.put(f"{head.stem}.head", b"")
            await shelf.remove(name for name, each in stored.items() if each and each.number < head.number)
        await self._backend.insist("head_filed", project=_field(project), head=head.stem)

    async def mark_leftovers(self) -> None:
        """Finish for the workers that died between recording a save and marking it."""
        async with self._backend.connection() as redis:
            unmarked = await cast(Awaitable[dict[str, str]], redis.hgetall(self._backend.key("heads")))
        for field, stem in unmarked.items():
            owner, _, name = field.rpartition("/")
            if head := Head.parse(stem):
                await self.mark(ProjectRef(owner=owner, name=name), head)
