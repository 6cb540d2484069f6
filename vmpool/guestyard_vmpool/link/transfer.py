"""Moves files and archives of any size into or out of a guest, a batch at a time.

It also stops a guest's commands, so that the last save of a cancelled job finds its files at rest.
"""

import itertools
import secrets
from collections.abc import AsyncGenerator, AsyncIterable, AsyncIterator, Awaitable, Callable
from dataclasses import asdict, dataclass
from functools import partial
from typing import BinaryIO

from pydantic import BaseModel, NonNegativeInt, ValidationError

from guestyard.common.tasks import background
from guestyard.types.errors import GuestyardError
from guestyard.types.text import one_line
from guestyard.types.transcript import new_call_id
from guestyard_vmpool.link.runner_client import RunnerClient
from guestyard_vmpool.runner.archive import QUICK, STORED, THOROUGH
from guestyard_vmpool.runner.wire import BATCH_BYTES

# Gets the number of bytes moved so far, and the whole size.
OnProgress = Callable[[int, int], Awaitable[None]]


class TransferError(GuestyardError):
    """The file did not arrive. Nothing of it has taken its place."""


class TransferCutError(TransferError):
    """Something got in the way that may be gone at the next try."""


@dataclass(frozen=True)
class Packing:
    """What to ask a guest for. Its new baseline will be called `name`."""

    name: str
    since: str
    # Whether the baseline has any, in case the guest has lost it.
    has_files: bool
    # Even if nothing has changed.
    in_any_case: bool
    most_files: int
    most_bytes: int
    # All that is there is the job's source, also what looks like installed packages.
    is_source: bool = False


class _Packed(BaseModel):
    forgotten: bool = False
    number: int = 0
    last: bool = False


class _Unpacked(BaseModel):
    # The guest cannot go on with this archive, which must be sent again from its start.
    cut: bool = False
    # Set once the guest needs no more.
    baseline: str | None = None


class _Piece(BaseModel):
    size: NonNegativeInt


async def request_once(
    runner: RunnerClient, request: dict[str, object], data: bytes = b""
) -> tuple[str, bytes]:
    """The runner's answer, and the data that came with it."""
    result, data = await runner.run_with_data(new_call_id(), await runner.generation(), request, data)
    if result.state == "interrupted":
        raise TransferCutError("The guest restarted during the transfer.")
    if result.state != "exited":
        raise TransferError(one_line(result.text(), 300) or "The transfer failed.")
    return result.text(), data


async def upload(
    runner: RunnerClient, source: BinaryIO, size: int, path: str, on_progress: OnProgress
) -> None:
    """`path` starts at the project folder."""
    request, sent = {"operation": "write_piece", "path": path, "draft": secrets.token_hex(6)}, 0
    while True:
        batch = source.read(min(BATCH_BYTES, size - sent))
        if not batch and sent < size:
            raise TransferError(f"The file ended after {sent} of its {size} bytes.")
        await request_once(runner, {**request, "offset": sent, "last": sent + len(batch) == size}, batch)
        sent += len(batch)
        await on_progress(sent, size)
        if sent == size:
            return


async def download(
    runner: RunnerClient, path: str, target: BinaryIO, limit: int, on_progress: OnProgress
) -> int:
    """Returns the size. A file over `limit` bytes is refused."""
    received = 0
    while True:
        answer, data = await request_once(
            runner, {"operation": "read_piece", "path": path, "offset": received}
        )
        try:
            size = _Piece.model_validate_json(answer).size
        except ValidationError:
            raise TransferError(f"The guest's answer about {path} makes no sense.") from None
        if size > limit:
            raise TransferError(f"{path} has {size} bytes, and the limit is {limit}.")
        if received + len(data) > size or (received < size and not data):
            raise TransferError(f"{path} changed while it was being read.")
        target.write(data)
        received += len(data)
        await on_progress(received, size)
        if received == size:
            return received


async def compression_level(runner: RunnerClient) -> int:
    if await runner.is_tunnelled():
        return THOROUGH
    return STORED if runner.channel.limits.outruns_zlib else QUICK


async def next_batch(pieces: AsyncIterator[bytes], waiting: bytearray) -> tuple[bytes, bool]:
    """With whether it is the last. `waiting` holds what is left for the next."""
    while len(waiting) <= BATCH_BYTES and (piece := await anext(pieces, None)) is not None:
        waiting += piece
    batch = bytes(memoryview(waiting)[:BATCH_BYTES])
    del waiting[:BATCH_BYTES]
    return batch, not waiting


async def send_archive(
    runner: RunnerClient,
    pieces: AsyncIterable[bytes],
    baseline: str | None,
    on_piece: Callable[[], Awaitable[None]],
    once: str | None = None,
) -> str:
    """Unpack an archive in the project folder as it arrives. `on_piece` is called after each batch.

    A guest takes an archive with a `baseline` once. This returns the baseline that it took, and may then
    leave `pieces` unread. After a TransferCutError, send the archive again from its start.
    Of the archives with the same `once`, too, it takes only the first.
    """
    request = {"operation": "unpack", "archive": secrets.token_hex(6), "baseline": baseline, "once": once}
    offset, make_batch = 0, partial(next_batch, aiter(pieces), bytearray())
    batch, is_last = await make_batch()
    while True:
        # The next batch is made while the guest unpacks this one.
        async with background(*([] if is_last else [make_batch()])) as making:
            answer, _ = await request_once(runner, {**request, "offset": offset, "last": is_last}, batch)
            try:
                unpacked = _Unpacked.model_validate_json(answer)
            except ValidationError:
                break
            if unpacked.cut:
                raise TransferCutError("The copying of files into the guest was cut off.")
            await on_piece()
            if unpacked.baseline is not None:
                return unpacked.baseline
            if is_last:
                break
            offset += len(batch)
            batch, is_last = await making[0]
    raise TransferError("The guest's answer about the files that it was sent makes no sense.")


async def fetch_archive(runner: RunnerClient, packing: Packing) -> AsyncGenerator[bytes, None]:
    """The pieces of an archive of what has changed, or none. They may be anything, and may never end."""
    request = asdict(packing) | {"operation": "pack", "level": await compression_level(runner)}
    for number in itertools.count():
        answer, piece = await request_once(runner, request)
        try:
            packed = _Packed.model_validate_json(answer)
        except ValidationError:
            raise TransferError("The guest's answer about its files makes no sense.") from None
        if packed.forgotten or packed.number != number:
            raise TransferCutError("The guest's files arrived damaged.")
        if piece:
            yield piece
        if packed.last:
            return
        request = {"operation": "pack", "name": packing.name}


async def stop_commands(runner: RunnerClient) -> None:
    """Kill every command, and all that commands left in the background. No later command or write is run.

    The guest's files can still be fetched.
    """
    await request_once(runner, {"operation": "stop"})
