"""Puts files in a guest: uploads, and the project that a job starts from."""

import gzip
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from guestyard.blobs import BlobMissingError, Blobs
from guestyard.jobs import InputFile
from guestyard_vmpool.runner.archive import header
from guestyard_vmpool.runner_client import RunnerClient
from guestyard_vmpool.transfer import OnProgress, TransferError, send_archive
from guestyard_worker.keeping.repository import Repository
from guestyard_worker.keeping.workspace import in_thread


async def read_input(blobs: Blobs, file: InputFile) -> bytes:
    """The whole file, so look at its size first. Raises BlobMissingError once it has expired."""
    return await blobs.uploads.read(file.id)


async def place_inputs(runner: RunnerClient, blobs: Blobs, files: Sequence[InputFile]) -> None:
    """Put each file in the project folder, in place of any of its name."""

    async def unwatched(_moved: int, _size: int) -> None:
        return

    if files:
        await Parcel(blobs, files).send(runner, unwatched)


@dataclass(frozen=True)
class Parcel:
    """One archive for a guest. With a `baseline`, the guest takes it only once."""

    blobs: Blobs
    inputs: Sequence[InputFile]
    project: Repository | None = None
    baseline: str | None = None
    folder: Path | None = None

    async def send(self, runner: RunnerClient, on_progress: OnProgress) -> str:
        """Returns the name of the baseline that the guest holds."""
        with tempfile.TemporaryFile(dir=self.folder) as file:
            with gzip.GzipFile("", "wb", 6, file) as archive:
                await in_thread(self._add_project, archive)
                for each in self.inputs:
                    await self._add_input(archive, each)
            size = file.tell()
            file.seek(0)
            return await send_archive(runner, file, size, self.baseline, on_progress)

    def _add_project(self, archive: gzip.GzipFile) -> None:
        for file, blocks in self.project.contents() if self.project else ():
            archive.write(header(file.path, size=file.size, executable=file.executable))
            archive.writelines(blocks)

    async def _add_input(self, archive: gzip.GzipFile, file: InputFile) -> None:
        try:
            chunks = await self.blobs.uploads.open(file.id)
        except BlobMissingError:
            why = "It has expired or was deleted, or the API and the workers do not share one blob store."
            raise TransferError(f"The upload {file.name} is gone. {why}") from None
        first = await anext(chunks, b"")
        # An upload has no mode, and whoever sends a script means it to run.
        archive.write(header(file.name, size=file.size, executable=first.startswith(b"#!"), input=True))
        await in_thread(archive.write, first)
        async for chunk in chunks:
            await in_thread(archive.write, chunk)
