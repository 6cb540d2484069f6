"""What is too large for Redis, in a folder or an S3 bucket.

NAMESPACE/jobs/JOB_ID/NAME   belongs to one job, and is removed once that job has expired
"""

import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta
from typing import Any

import structlog
from obstore.exceptions import BaseError
from obstore.store import LocalStore, S3Store

from guestyard.errors import GuestyardError, JobNotFoundError
from guestyard.settings import Settings
from guestyard.settings.blobs import BlobSettings
from guestyard.store.jobs import JobStore

log = structlog.get_logger()

RETRY_SECONDS = 15


class BlobStoreError(GuestyardError):
    """The blob store could not be read or written."""


def _bucket(url: str, settings: BlobSettings) -> S3Store:
    secret = settings.secret_access_key
    config: dict[str, Any] = settings.model_dump(include={"endpoint", "region", "access_key_id"})
    config["secret_access_key"] = secret and secret.get_secret_value()
    return S3Store.from_url(
        url,
        client_options={"allow_http": (settings.endpoint or "").startswith("http:")},
        retry_config={"max_retries": 3, "retry_timeout": timedelta(seconds=RETRY_SECONDS)},
        **{name: value for name, value in config.items() if value},
    )


@contextmanager
def _translated() -> Iterator[None]:
    try:
        yield
    except (BaseError, OSError, ValueError) as error:
        # Its text names hosts, folders and key ids, which are the operator's business.
        log.warning("blob_store_failed", error=str(error).partition("\n")[0])
        raise BlobStoreError("The blob store is not available. The service's log has the cause.") from None


class Blobs:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings.blobs
        self._folder = settings.blobs.folder or settings.data_dir / "blobs"
        self._jobs = f"{settings.namespace}/jobs"
        self._opened: LocalStore | S3Store | None = None

    async def put(self, job_id: str, name: str, data: bytes) -> None:
        with _translated():
            await self._store().put_async(f"{self._jobs}/{job_id}/{name}", data)

    async def get(self, job_id: str, name: str) -> bytes | None:
        with _translated(), suppress(FileNotFoundError):
            if not self._is_unused():
                found = await self._store().get_async(f"{self._jobs}/{job_id}/{name}")
                return bytes(await found.bytes_async())
        return None

    async def remove_expired(self, jobs: JobStore) -> None:
        """A job is in Redis before its first blob is written, so one that is not there has expired."""
        for job_id in await self._job_ids():
            try:
                await jobs.get(job_id)
            except JobNotFoundError:
                await self._remove(job_id)

    async def _job_ids(self) -> list[str]:
        with _translated():
            if self._is_unused():
                return []
            listing = await self._store().list_with_delimiter_async(self._jobs)
        names = (prefix.rpartition("/")[2] for prefix in listing["common_prefixes"])
        return [name for name in names if re.fullmatch(r"[0-9a-f]{32}", name)]

    async def _remove(self, job_id: str) -> None:
        # Another worker may be removing the same ones.
        with _translated(), suppress(FileNotFoundError):
            async for batch in self._store().list(f"{self._jobs}/{job_id}"):
                await self._store().delete_async([each["path"] for each in batch])

    def _is_unused(self) -> bool:
        """Only a write makes the folder, so a deployment with no blobs needs none."""
        return not (self._settings.url or self._folder.exists())

    def _store(self) -> LocalStore | S3Store:
        if self._opened is None:
            if url := self._settings.url:
                self._opened = _bucket(url, self._settings)
            else:
                self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
                self._opened = LocalStore(self._folder, automatic_cleanup=True)
        return self._opened
