"""Saves in the blob store, and who keeps them there.

saves/STORE/holds/HOLDER   a job or a project that needs the store. It is removed when the last one lets go
HOLDER'S SHELF/holds/STORE   the same from the holder's side, so that it knows what to let go of
JOB'S SHELF/unaccepted/SAVE   a save in a project's store that Redis may not have accepted yet
"""

import gzip
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

from guestyard.blobs import Blobs, Shelf
from guestyard.saves.records import Manifest, store_of


@dataclass(frozen=True)
class Holder:
    name: str
    shelf: Shelf


@dataclass(frozen=True)
class NewSave:
    """A save that is ready to be stored. Each of its packs is a file here, or a pack to copy."""

    manifest: Manifest
    packs: Mapping[str, Path | str]


def _manifest_name(save_id: str) -> str:
    return f"{save_id}.json.gz"


class Stores:
    def __init__(self, blobs: Blobs) -> None:
        self.blobs = blobs
        self.shelf = blobs.saves

    def job(self, job_id: str) -> Holder:
        return Holder(f"job-{job_id}", self.blobs.of_job(job_id))

    async def manifest(self, save_id: str) -> Manifest:
        return Manifest.model_validate_json(gzip.decompress(await self.shelf.read(_manifest_name(save_id))))

    async def put(self, save: NewSave) -> None:
        """Hold its store first. It is on the disk when this returns."""
        for name, source in save.packs.items():
            if isinstance(source, Path):
                await self.shelf.put(name, source, durable=True)
            else:
                await self.shelf.copy(source, self.shelf, name)
        manifest = gzip.compress(save.manifest.model_dump_json().encode(), mtime=0)
        await self.shelf.put(_manifest_name(save.manifest.id), manifest, durable=True)

    async def discard(self, save_id: str) -> None:
        """Remove a save that nothing names, however little of it was stored."""
        shelf, name = self.shelf.within(store_of(save_id)), save_id.partition("/")[2]
        await shelf.remove(each for each in await shelf.names() if each.startswith((f"{name}.", f"{name}-")))

    def unaccepted(self, job_id: str) -> Shelf:
        """Each mark has a save's id as its name, and that save's project as its content."""
        return self.blobs.of_job(job_id).within("unaccepted")

    async def unmark(self, save: Manifest) -> None:
        if save.job:
            await self.unaccepted(save.job).remove([save.id])

    async def hold(self, holder: Holder, store: str) -> None:
        await holder.shelf.put(f"holds/{store}", b"")
        await self.shelf.put(f"{store}/holds/{holder.name}", b"", durable=True)

    async def borrow(self, holder: Holder, lender: Holder, stores: Iterable[str]) -> None:
        """Raises BlobMissingError if the lender has let go, because the store may then be half removed."""
        for store in stores:
            await self.hold(holder, store)
            await self.shelf.read(f"{store}/holds/{lender.name}")

    async def held_by(self, holder: Holder) -> list[str]:
        return await holder.shelf.within("holds").names()

    async def let_go(self, holder: Holder, stores: Iterable[str] | None = None) -> None:
        """Of these stores, or else of all. Safe to repeat after it was cut off."""
        for store in await self.held_by(holder) if stores is None else stores:
            shelf = self.shelf.within(store)
            await shelf.remove([f"holds/{holder.name}"])
            if not await shelf.within("holds").names():
                await shelf.remove(await shelf.names())
            await holder.shelf.remove([f"holds/{store}"])
