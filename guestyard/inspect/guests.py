"""The manual jobs of one run of Inspect: each starts with a sample, and ends with it."""

import asyncio
import logging
import socket
from contextlib import suppress

import anyio

from guestyard.client.async_client import AsyncClient
from guestyard.client.guest import AsyncGuest
from guestyard.client.manual_jobs import PARTING_SECONDS, stay_alive, until_ready
from guestyard.common.tasks import cancel_all
from guestyard.inspect.config import GuestyardConfig
from guestyard.types.errors import GuestyardError, JobFailedError
from guestyard.types.jobs import Job, State
from guestyard.types.text import one_line

# Inspect shows the warnings of the standard logger, and keeps them in the sample's log.
log = logging.getLogger(__name__)


def _labels() -> dict[str, str]:
    return {"started_by": "inspect", "host": socket.gethostname()}


class Guests:
    def __init__(self) -> None:
        self.client = AsyncClient()
        # By job id, the task that keeps each from going idle.
        self._open: dict[str, asyncio.Task[None]] = {}
        self._systems: dict[str, str] = {}

    async def systems(self) -> dict[str, str]:
        """The operating system of each image."""
        if not self._systems:
            instances = (await self.client.pool()).instances
            self._systems = {image.name: image.os for each in instances for image in each.images}
        return self._systems

    async def start(self, config: GuestyardConfig, task: str, sample: object) -> tuple[Job, AsyncGuest]:
        labels = _labels() | {"task": one_line(task, 190), "sample": one_line(str(sample), 190)}
        # If this were interrupted, there could be a job whose id nobody knows.
        with anyio.CancelScope(shield=True):
            job = await self.client.submit(manual=True, labels=labels, **config.job_options())
        try:
            idle_seconds = await until_ready(self.client, job)
        except BaseException:
            await self.discard(job.id)
            raise
        guest = self.client.guest_of(job.id)
        self._open[job.id] = keeping = asyncio.create_task(stay_alive(guest, idle_seconds / 3))
        # With --no-sandbox-cleanup nothing else says that the sample is over, and its guest would
        # keep the next samples in the queue for good.
        if sample_task := asyncio.current_task():
            sample_task.add_done_callback(lambda _: keeping.cancel())
        return job, guest

    async def save(self, job_id: str) -> None:
        """Ends the job, and waits for its files. A failure must not cost the sample its score."""
        try:
            await self.client.finish(job_id)
            if (job := await self.client.wait(job_id)).state is not State.DONE:
                raise JobFailedError(job.report or "", job_id)
        except GuestyardError as error:
            log.warning("The files of the Guestyard job %s may not have been saved. %s", job_id, error)
        finally:
            self._forget(job_id)

    async def discard(self, job_id: str) -> None:
        """If the service cannot be told, the job ends when it is idle."""
        self._forget(job_id)
        with anyio.move_on_after(PARTING_SECONDS, shield=True), suppress(GuestyardError):
            await self.client.cancel(job_id, discard=True)

    async def close(self, *, leave_running: bool) -> list[str]:
        """Returns the ids of the jobs that it leaves running."""
        with anyio.CancelScope(shield=True):
            await cancel_all(self._open.values())
            if not leave_running:
                await asyncio.gather(*map(self.discard, list(self._open)))
            await self.client.close()
        return list(self._open)

    async def left_behind(self, id_prefix: str | None) -> list[str]:
        """The ids of the jobs that Inspect has started from this host, and that have not ended."""
        found, cursor = list[str](), None
        while True:
            page = await self.client.jobs(label=_labels(), id_prefix=id_prefix, cursor=cursor)
            found += [job.id for job in page.jobs if not job.has_ended]
            if not (cursor := page.next):
                return found

    def _forget(self, job_id: str) -> None:
        if keeping := self._open.pop(job_id, None):
            keeping.cancel()
