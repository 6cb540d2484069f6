"""Uploads, on the worker's side."""

import tempfile
from collections.abc import Sequence
from pathlib import Path

from guestyard.blobs import Blobs
from guestyard.jobs import InputFile
from guestyard_vmpool.runner_client import RunnerClient
from guestyard_vmpool.transfer import upload


async def read_input(blobs: Blobs, file: InputFile) -> bytes:
    """The whole file, so look at its size first. Raises BlobMissingError once it has expired."""
    return await blobs.uploads.read(file.id)


async def place_inputs(runner: RunnerClient, blobs: Blobs, files: Sequence[InputFile]) -> None:
    """Put each file in the project folder, under its name."""

    async def unwatched(_moved: int, _size: int) -> None:
        return

    for file in files:
        with tempfile.NamedTemporaryFile() as copy:
            await blobs.uploads.download(file.id, Path(copy.name))
            with open(copy.name, "rb") as source:
                await upload(runner, source, file.size, file.name, unwatched)
