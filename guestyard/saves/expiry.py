"""Removes blobs, but never because Redis does not know them. It may be empty, restored or wrong."""

import re
import time
from contextlib import suppress

from guestyard.blobs import BlobMissingError, Blobs
from guestyard.saves.projects import holder_of, stored_head
from guestyard.saves.records import store_of
from guestyard.saves.stores import Stores
from guestyard.settings import Settings
from guestyard.store import Store
from guestyard.types.errors import JobNotFoundError
from guestyard.types.spec import ProjectRef

# Beyond the longest life that the settings give. A job can also wait in the queue, and for people.
ORPHAN_MARGIN_SECONDS = 30 * 24 * 3600


async def remove_job(blobs: Blobs, job_id: str) -> None:
    """Its own blobs, and the saves that no other job and no project needs."""
    stores = Stores(blobs)
    holder = stores.job(job_id)
    if names := await holder.shelf.names():
        await _discard_unaccepted(stores, job_id)
        await stores.let_go(holder)
        await holder.shelf.remove(names)


async def _discard_unaccepted(stores: Stores, job_id: str) -> None:
    """What the job's workers stored in its project, and did not live to record."""
    marks = stores.unaccepted(job_id)
    for save_id in await marks.names():
        with suppress(BlobMissingError):
            head = await stored_head(
                holder_of(stores, ProjectRef.model_validate_json(await marks.read(save_id)))
            )
            # A store that the project has left goes with its last job.
            if (
                head
                and store_of(head.save) == store_of(save_id)
                and not await _leads_to(stores, save_id, head.save)
            ):
                await stores.discard(save_id)


async def _leads_to(stores: Stores, save_id: str, later: str | None) -> bool:
    """A mark alone does not prove that a save is unused, since a restored backup can bring one back."""
    while later and later != save_id:
        later = (await stores.manifest(later)).parent
    return later is not None


async def remove_expired(blobs: Blobs, store: Store) -> None:
    """Those of the jobs and uploads that this deployment has expired."""
    done: list[str] = []
    while done := await store.expired(done):
        for kind, _, name in (each.partition(":") for each in done):
            await (remove_job(blobs, name) if kind == "job" else blobs.uploads.remove([name]))


async def remove_orphans(blobs: Blobs, store: Store, settings: Settings) -> None:
    """Those that Redis has lost track of, once they are older than any job or upload could be."""
    long_ago = time.time() - ORPHAN_MARGIN_SECONDS
    job_life = settings.limits.job_seconds + settings.retention.job_seconds
    for job_id, written in (await blobs.jobs.last_written()).items():
        if _is_id(job_id) and written < long_ago - job_life:
            try:
                await store.jobs.get(job_id)
            except JobNotFoundError:
                await remove_job(blobs, job_id)
    for upload_id, written in (await blobs.uploads.last_written()).items():
        is_old = _is_id(upload_id) and written < long_ago - settings.files.upload_seconds
        if is_old and not await store.uploads.exists(upload_id):
            await blobs.uploads.remove([upload_id])


def _is_id(name: str) -> bool:
    return re.fullmatch(r"[0-9a-f]{32}", name) is not None
