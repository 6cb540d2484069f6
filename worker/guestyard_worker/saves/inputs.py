"""Puts files in a guest: the save that a job starts from, and uploads."""

import time
from collections.abc import Awaitable, Callable, Container, Iterable, Iterator, Sequence
from itertools import islice

from guestyard.blobs import BlobMissingError, Blobs
from guestyard.saves.reading import Reader
from guestyard.saves.records import EXECUTABLE, FOLDER, Snapshot
from guestyard.saves.workspace import each_in_thread
from guestyard.store.jobs import digest
from guestyard.types.spec import InputFile
from guestyard_vmpool.guest import Guest
from guestyard_vmpool.link.transfer import TransferError
from guestyard_vmpool.runner.archive import BLOCK_BYTES, compressed, header
from guestyard_vmpool.runner.wire import BATCH_BYTES

# Gets the share of the files that has been sent, from 0 to 1.
OnProgress = Callable[[float], Awaitable[None]]


def upload_is_gone(which: str) -> TransferError:
    why = "It has expired or was deleted, or the API and the workers do not share one blob store."
    return TransferError(f"The upload {which} is gone. {why}")


def is_script(start: bytes) -> bool:
    """An upload has no mode, and whoever sends a script means it to run."""
    return start.startswith(b"#!")


def upload_blocks(blobs: Blobs, file: InputFile) -> Iterator[bytes]:
    """Blocks, so run it in a thread."""
    try:
        return blobs.uploads.chunks(file.id)
    except BlobMissingError:
        raise upload_is_gone(file.name) from None


async def read_input(blobs: Blobs, file: InputFile) -> bytes:
    """The whole file, so look at its size first. Raises BlobMissingError once it has expired."""
    return await blobs.uploads.read(file.id)


async def place_inputs(
    guest: Guest,
    blobs: Blobs,
    files: Sequence[InputFile],
    occasion: str,
    on_progress: OnProgress | None = None,
) -> None:
    """Put each file in the project folder, in place of any of its name.

    A guest takes the files of one `occasion` once, so a worker that thaws cannot undo what was made of them.
    """

    def archive() -> Iterator[bytes]:
        for file in files:
            first = next(blocks := upload_blocks(blobs, file), b"")
            yield header(file.name, size=file.size, executable=is_script(first), input=True) + first
            yield from blocks

    if files:
        once = digest(occasion, *(file.id for file in files))
        await _send(guest, archive(), sum(file.size for file in files), None, on_progress, once)


async def place_save(
    guest: Guest,
    reader: Reader,
    save: Snapshot,
    uploads: Container[str],
    baseline: str,
    on_progress: OnProgress,
) -> str:
    """A guest takes a save only once. Returns the name of the baseline that it holds."""

    def archive() -> Iterator[bytes]:
        entries = list(save.entries.values())
        # Uploads come last, because on Windows they replace a file whose name differs only in case.
        for is_upload in (False, True):
            files = [each for each in entries if each.link is None and (each.path in uploads) == is_upload]
            for entry, blocks in reader.contents(files):
                facts = {"size": entry.content.size, "executable": entry.mode == EXECUTABLE}
                yield header(entry.path, **facts, **({"input": True} if is_upload else {}))
                yield from blocks
        yield from (header(each.path, link=each.link) for each in entries if each.link is not None)
        yield from (header(each.path, folder=True) for each in entries if each.mode == FOLDER)
        for path, repository in save.details.repositories.items():
            references = repository.references.model_dump_json().encode()
            yield header(path, repository=True, size=len(references), adds=False) + references
            for number, pack in enumerate(repository.packs):
                yield from (
                    header(path, pack=number, size=len(each)) + each for each in reader.chunks(pack.name)
                )

    return await _send(
        guest, archive(), save.manifest.size + save.details.history_size, baseline, on_progress
    )


async def place_nothing(guest: Guest, baseline: str) -> None:
    """Starts a guest with an empty project folder. It then takes no save, which would undo its work."""
    await _send(guest, (), 0, baseline, None)


def _in_batches(members: Iterator[bytes]) -> Iterator[bytes]:
    """Each handing over from a thread takes as long as making a member does."""
    while batch := b"".join(islice(members, BATCH_BYTES // BLOCK_BYTES)):
        yield batch


async def _send(
    guest: Guest,
    archive: Iterable[bytes],
    size: int,
    baseline: str | None,
    on_progress: OnProgress | None,
    once: str | None = None,
) -> str:
    sent, told = 0, (-1, 0)

    def counted() -> Iterator[bytes]:
        nonlocal sent
        for part in archive:
            sent += len(part)
            yield part

    async def on_piece() -> None:
        nonlocal told
        share = min(sent / (size or 1), 1)
        # At most once for each tenth and each second, because the next batch waits for it.
        if on_progress and told != (told := (int(share * 10), int(time.monotonic()))):
            await on_progress(share)

    pieces = _in_batches(compressed(counted(), await guest.compression_level()))
    return await guest.send_archive(each_in_thread(pieces), baseline, on_piece, once)
