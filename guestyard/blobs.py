"""What is too large for Redis, in a folder or an S3 bucket.

NAMESPACE/jobs/JOB_ID/NAME              belongs to one job, and is removed once that job has expired
NAMESPACE/uploads/UPLOAD_ID             is removed once the upload has expired
NAMESPACE/projects/OWNER/PROJECT/NAME   never expires. OWNER is a hash of the owner's name
NAMESPACE/saves/STORE/NAME              saved files, for as long as a job or a project holds their store
"""

import asyncio
import errno
import os
from collections.abc import AsyncIterable, AsyncIterator, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path
from typing import Any

import structlog
from anyio import from_thread
from obstore.exceptions import AlreadyExistsError, BaseError
from obstore.store import LocalStore, S3Store

from guestyard.settings import Settings
from guestyard.settings.blobs import BlobSettings
from guestyard.store.jobs import digest
from guestyard.types.errors import GuestyardError, NotFoundError

log = structlog.get_logger()

RETRY_SECONDS = 15
SILENCE_SECONDS = 30
# Small, because each thread that has held a chunk keeps that much memory. S3 takes no smaller part.
CHUNK_BYTES = 2**18
S3_PART_BYTES = 5 * 2**20


class BlobStoreError(GuestyardError):
    """The blob store could not be read or written."""


class BlobMissingError(NotFoundError):
    def __init__(self) -> None:
        super().__init__(
            "The blob store lacks this file. The API and all workers must share one: see [blobs]."
        )


def _bucket(url: str, settings: BlobSettings) -> S3Store:
    secret = settings.secret_access_key
    config: dict[str, Any] = settings.model_dump(include={"endpoint", "region", "access_key_id"})
    config["secret_access_key"] = secret and secret.get_secret_value()
    return S3Store.from_url(
        url,
        client_options={
            "allow_http": (settings.endpoint or "").startswith("http:"),
            # The default of 30 s covers a whole download, which goes at the pace of whoever reads it.
            "timeout": timedelta(days=1),
            "read_timeout": timedelta(seconds=SILENCE_SECONDS),
        },
        # Some servers lack that call, and we delete one blob at a time anyway.
        disable_bulk_delete=True,
        retry_config={"max_retries": 3, "retry_timeout": timedelta(seconds=RETRY_SECONDS)},
        **{name: value for name, value in config.items() if value},
    )


@contextmanager
def _translated() -> Iterator[None]:
    try:
        yield
    except FileNotFoundError:
        raise BlobMissingError from None
    except (BaseError, OSError, ValueError) as error:
        # Its text names hosts, folders and key ids, which are the operator's business.
        log.warning("blob_store_failed", error=str(error).partition("\n")[0])
        raise BlobStoreError("The blob store is not available. The service's log has the cause.") from None


class _Backend:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings.blobs
        self._folder = settings.blobs.folder or settings.data_dir / "blobs"
        self._opened: LocalStore | S3Store | None = None

    @property
    def is_folder(self) -> bool:
        return not self._settings.url

    def file(self, path: str) -> Path:
        """Where a folder keeps this blob."""
        if not {"", ".", ".."}.isdisjoint(path.split("/")):
            raise ValueError("A blob's name leads out of its folder.")
        return self._folder / path

    def for_reading(self) -> LocalStore | S3Store:
        """Only a write makes the folder, so a deployment with no blobs needs none."""
        if not (self._settings.url or self._folder.exists()):
            raise BlobMissingError
        return self.for_writing()

    def for_writing(self) -> LocalStore | S3Store:
        if self._opened is None:
            if url := self._settings.url:
                self._opened = _bucket(url, self._settings)
            else:
                self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
                self._opened = LocalStore(self._folder, automatic_cleanup=True)
        return self._opened

    async def flush(self, path: str) -> None:
        if self.is_folder:
            await asyncio.to_thread(_flush, self._folder, Path(path))


def _flush(top: Path, path: Path) -> None:
    # The folders on the way may be new too.
    for each in (top / each for each in (path, *path.parents)):
        descriptor = os.open(each, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        except OSError as error:
            # Some network file systems cannot flush a folder.
            if error.errno != errno.EINVAL:
                raise
        finally:
            os.close(descriptor)


@dataclass(frozen=True)
class Shelf:
    """The blobs under one prefix. Whatever their size, little of one is in memory at a time."""

    backend: _Backend
    prefix: str

    def within(self, *names: str) -> "Shelf":
        return Shelf(self.backend, "/".join((self.prefix, *names)))

    async def put(
        self, name: str, content: bytes | Path | AsyncIterable[bytes], *, durable: bool = False
    ) -> None:
        """The blob appears whole or not at all. A `durable` one is on the disk when this returns."""
        with _translated():
            store, path = self.backend.for_writing(), f"{self.prefix}/{name}"
            size = S3_PART_BYTES if isinstance(store, S3Store) else CHUNK_BYTES
            await store.put_async(path, content, chunk_size=size, max_concurrency=1)
            if durable:
                await self.backend.flush(path)

    async def create(self, name: str, content: bytes) -> bool:
        """Like a durable `put`, but False if another blob has this name, which stays."""
        is_ours = False
        with _translated():
            try:
                await self.backend.for_writing().put_async(f"{self.prefix}/{name}", content, mode="create")
            except AlreadyExistsError:
                # It may be our own, from a first try whose reply was lost.
                with suppress(BlobMissingError):
                    is_ours = await self.read(name) == content
                if not is_ours:
                    return False
            await self.backend.flush(f"{self.prefix}/{name}")
        return True

    async def has(self, name: str) -> bool:
        with suppress(BlobMissingError), _translated():
            await self.backend.for_reading().head_async(f"{self.prefix}/{name}")
            return True
        return False

    async def open(self, name: str, span: tuple[int, int] | None = None) -> AsyncIterator[bytes]:
        """The blob, or the bytes from one offset up to another. Raises BlobMissingError before any chunk."""
        with _translated():
            store, path = self.backend.for_reading(), f"{self.prefix}/{name}"
            found = await store.get_async(path, options={"range": span} if span else {})

        async def chunks() -> AsyncIterator[bytes]:
            with _translated():
                async for chunk in found.stream(CHUNK_BYTES):
                    yield bytes(chunk)

        return chunks()

    def chunks(self, name: str, span: tuple[int, int] | None = None) -> Iterator[bytes]:
        """The same as `open`, for one of anyio's threads. Blocks."""
        if self.backend.is_folder:
            # The first is empty, and comes once the file is open.
            next(opened := self._file_chunks(name, span))
            return opened
        chunks = from_thread.run(self.open, name, span)

        async def take() -> bytes | None:
            return await anext(chunks, None)

        return iter(lambda: from_thread.run(take), None)

    def _file_chunks(self, name: str, span: tuple[int, int] | None) -> Iterator[bytes]:
        """obstore reads a file 8 kB at a time, each in a thread, which takes many times as long."""
        with _translated(), self.backend.file(f"{self.prefix}/{name}").open("rb") as file:
            yield b""
            start, end = span or (0, os.fstat(file.fileno()).st_size)
            file.seek(start)
            while start < end and (chunk := file.read(min(CHUNK_BYTES, end - start))):
                start += len(chunk)
                yield chunk

    async def read(self, name: str) -> bytes:
        return b"".join([chunk async for chunk in await self.open(name)])

    async def download(self, name: str, target: Path) -> None:
        with target.open("wb") as file:
            async for chunk in await self.open(name):
                file.write(chunk)

    async def copy(self, name: str, to: "Shelf", new_name: str) -> None:
        """The copy is on the disk when this returns, so what it replaces can be removed."""
        with _translated():
            await self.backend.for_reading().copy_async(f"{self.prefix}/{name}", f"{to.prefix}/{new_name}")
            await self.backend.flush(f"{to.prefix}/{new_name}")

    async def names(self) -> list[str]:
        """Of all blobs here and below."""
        with suppress(BlobMissingError), _translated():
            found = await self.backend.for_reading().list(self.prefix).collect_async()
            return [each["path"].removeprefix(f"{self.prefix}/") for each in found]
        return []

    async def sizes(self) -> dict[str, int]:
        """Of all blobs here and below, oldest first."""
        with suppress(BlobMissingError), _translated():
            found = await self.backend.for_reading().list(self.prefix).collect_async()
            oldest_first = sorted(found, key=lambda each: each["last_modified"])
            return {each["path"].removeprefix(f"{self.prefix}/"): each["size"] for each in oldest_first}
        return {}

    async def last_written(self) -> dict[str, float]:
        """For each blob and each shelf here, the time of its newest write."""
        newest: dict[str, float] = {}
        with suppress(BlobMissingError), _translated():
            async for batch in self.backend.for_reading().list(self.prefix):
                for each in batch:
                    name = each["path"].removeprefix(f"{self.prefix}/").partition("/")[0]
                    newest[name] = max(newest.get(name, 0), each["last_modified"].timestamp())
        return newest

    async def shelves(self) -> list[str]:
        with suppress(BlobMissingError), _translated():
            listing = await self.backend.for_reading().list_with_delimiter_async(self.prefix)
            return [prefix.rpartition("/")[2] for prefix in listing["common_prefixes"]]
        return []

    async def remove(self, names: Iterable[str]) -> None:
        for name in names:
            # Another worker may be removing the same ones.
            with suppress(BlobMissingError), _translated():
                await self.backend.for_reading().delete_async(f"{self.prefix}/{name}")


class Blobs:
    def __init__(self, settings: Settings) -> None:
        self._root = Shelf(_Backend(settings), settings.namespace)
        self.uploads = self._root.within("uploads")
        self.jobs = self._root.within("jobs")
        self.saves = self._root.within("saves")

    def of_job(self, job_id: str) -> Shelf:
        return self.jobs.within(job_id)

    def projects(self, owner: str) -> Shelf:
        return self._root.within("projects", digest(owner))

    async def put(self, job_id: str, name: str, data: bytes) -> None:
        await self.of_job(job_id).put(name, data)

    async def get(self, job_id: str, name: str) -> bytes | None:
        with suppress(BlobMissingError):
            return await self.of_job(job_id).read(name)
        return None
