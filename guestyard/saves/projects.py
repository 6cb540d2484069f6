"""Projects: lines of saves that never expire, and that are found again without Redis.

projects/OWNER/PROJECT/NUMBER.json   a `Head`. It is only ever created, and the highest number counts

A worker stores a save, has Redis accept it under its attempt's token, and then moves the head. Until it has,
Redis names the save in `next-heads`, so that whoever next reads the project finishes the move.
"""

import re
from collections.abc import Awaitable
from contextlib import suppress
from typing import cast

from pydantic import BaseModel

from guestyard.blobs import BlobMissingError
from guestyard.saves.records import Manifest, store_of
from guestyard.saves.stores import Holder, Stores
from guestyard.store.backend import Backend
from guestyard.store.jobs import digest
from guestyard.types.spec import ProjectRef

_HEAD = re.compile(r"[0-9]{10}\.json")


class Head(BaseModel):
    number: int
    save: str
    commit: str

    @property
    def name(self) -> str:
        return f"{self.number:010}.json"


def field_of(project: ProjectRef) -> str:
    return f"{project.owner}/{project.name}"


def holder_of(stores: Stores, project: ProjectRef) -> Holder:
    shelf = stores.blobs.projects(project.owner).within(project.name)
    return Holder(f"project-{digest(project.owner, project.name)}", shelf)


async def _numbered(project: Holder) -> list[str]:
    return sorted(filter(_HEAD.fullmatch, await project.shelf.names()))


async def stored_head(project: Holder) -> Head | None:
    while numbered := await _numbered(project):
        # A newer one may have replaced it since the listing.
        with suppress(BlobMissingError):
            return Head.model_validate_json(await project.shelf.read(numbered[-1]))
    return None


class Projects:
    def __init__(self, backend: Backend, stores: Stores) -> None:
        self._backend = backend
        self._stores = stores

    def holder(self, project: ProjectRef) -> Holder:
        return holder_of(self._stores, project)

    async def names(self, owner: str) -> list[str]:
        return sorted(await self._stores.blobs.projects(owner).shelves())

    async def head(self, project: ProjectRef) -> Head | None:
        async with self._backend.connection() as redis:
            key = self._backend.key("next-heads")
            accepted = await cast(Awaitable[str | None], redis.hget(key, field_of(project)))
        if accepted:
            await self.advance(project, accepted)
        return await stored_head(self.holder(project))

    async def advance(self, project: ProjectRef, save_id: str) -> bool:
        """Make a save the head, if its parent is. Safe however late it comes, and whatever Redis has lost."""
        moved = False
        # The project, and the job with it, may have been removed since.
        with suppress(BlobMissingError):
            manifest, head = await self._stores.manifest(save_id), await stored_head(self.holder(project))
            await self._stores.unmark(manifest)
            if (head and head.save) == manifest.parent:
                await self.replace(project, head, manifest)
                head = await stored_head(self.holder(project))
            moved = head is not None and head.save == save_id
        await self._backend.insist("head_filed", project=field_of(project), head=save_id)
        return moved

    async def replace(self, project: ProjectRef, head: Head | None, manifest: Manifest) -> bool:
        """False if `head` is no longer the head."""
        holder, store = self.holder(project), store_of(manifest.id)
        if not head or store_of(head.save) != store:
            await self._stores.hold(holder, store)
        # A job's project counts on from the time, and so above any removed project of the same name, whose
        # heads may still be written or removed late. Conversions of format 1 all compete for the number 1.
        first = manifest.time if manifest.job else 1
        new = Head(number=head.number + 1 if head else first, save=manifest.id, commit=manifest.commit)
        is_ours = await holder.shelf.create(new.name, new.model_dump_json().encode())
        # The project has been removed since `head` was read, and must not come back without its files.
        if is_ours and not await self.has_in_its_store(project, manifest.id):
            await holder.shelf.remove([new.name])
        await holder.shelf.remove((await _numbered(holder))[:-1])
        return await stored_head(self.holder(project)) == new

    async def advance_leftovers(self) -> None:
        """Finish for the workers that died between recording a save and moving the head."""
        async with self._backend.connection() as redis:
            accepted = await cast(Awaitable[dict[str, str]], redis.hgetall(self._backend.key("next-heads")))
        for field, save_id in accepted.items():
            owner, _, name = field.rpartition("/")
            await self.advance(ProjectRef(owner=owner, name=name), save_id)

    async def has_in_its_store(self, project: ProjectRef, save_id: str) -> bool:
        return store_of(save_id) in await self._stores.held_by(self.holder(project))

    async def is_in_use(self, project: ProjectRef) -> bool:
        async with self._backend.connection() as redis:
            return bool(await redis.exists(self._backend.key("project", project.name, project.owner)))

    async def remove(self, project: ProjectRef) -> bool:
        async with self._backend.connection() as redis:
            # Format 1 kept `heads`.
            for name in ("next-heads", "heads"):
                await cast(Awaitable[int], redis.hdel(self._backend.key(name), field_of(project)))
        holder = self.holder(project)
        names = sorted(await holder.shelf.names(), key=lambda name: name.endswith(".bundle"))
        # Heads first, so that none is ever left without its files.
        await holder.shelf.remove(name for name in names if "/" not in name)
        # Only those that were listed, since a new project may have this name by now.
        held = [name.removeprefix("holds/") for name in names if name.startswith("holds/")]
        await self._stores.let_go(holder, held)
        return bool(names)
