"""Carries a job from one Redis to another, so that an embedded job outlives the command that ran it."""

import time
from collections.abc import Awaitable
from typing import cast

from guestyard.store.backend import Backend
from guestyard.store.views import job_from_view
from guestyard.types.jobs import Job, Reason, State

_NO_END = "The command that ran this job has not recorded its end. Its files are those of its last save."


# The hashes of a finished job, by the first part of their keys.
Record = dict[str, dict[str, str]]


def job_in(record: Record) -> Job:
    seconds = int(record["job"].get("ran_ms", 0)) / 1000
    return job_from_view({"record": record["job"], "spec": record["spec"]["spec"], "seconds": seconds})


async def read(backend: Backend, job_id: str) -> Record | None:
    """A live job is recorded as it ends if this is its last record: as crashed, unless it is kept."""
    async with backend.connection() as redis, redis.pipeline() as pipe:
        pipe.hgetall(backend.key("job", job_id))
        pipe.hgetall(backend.key("spec", job_id))
        job, spec = await pipe.execute()
    if not job:
        return None
    if not State(job["state"]).is_final:
        for name in ("status", "question", "running_since", "hold"):
            job.pop(name, None)
        if "kept" not in job:
            job |= {"reason": Reason.CRASHED, "report": _NO_END}
        job["state"] = job["outcome"] = job.get("kept", State.FAILED)
        job["finished_at"] = str(int(time.time() * 1000))
    return {"spec": spec, "job": job}


async def restore(backend: Backend, record: Record) -> None:
    """The job can then be read and followed. It is in no list, and does not expire."""
    async with backend.connection() as redis:
        for name, fields in record.items():
            await cast(Awaitable[int], redis.hset(backend.key(name, record["job"]["id"]), mapping=fields))


async def upload_ids(backend: Backend) -> list[str]:
    """Of every owner. Uploads are not carried over, so their blobs can go when this Redis does."""
    async with backend.connection() as redis:
        return [key.rpartition(":")[2] async for key in redis.scan_iter(backend.key("upload", "*"))]
