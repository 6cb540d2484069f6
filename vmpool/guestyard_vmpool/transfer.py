"""Moves files and archives of any size into or out of a guest, a batch at a time, and checks each."""

import hashlib
import secrets
from collections.abc import AsyncGenerator, Awaitable, Callable
from dataclasses import asdict, dataclass
from functools import partial
from typing import BinaryIO

from pydantic import Base64Bytes, BaseModel, NonNegativeInt, ValidationError

from guestyard.errors import GuestyardError
from guestyard.text import one_line
from guestyard.transcript import new_call_id
from guestyard_vmpool.runner.wire import SCRATCH
from guestyard_vmpool.runner_client import RunnerClient, insist

BATCH_BYTES = 2**20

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


class _Packed(BaseModel):
    forgotten: bool = False
    last: bool = False
    data: Base64Bytes = b""
    sha256: str | None = None


class _Piece(BaseModel):
    size: NonNegativeInt
    sha256: str


async def _request(runner: RunnerClient, request: dict[str, object]) -> str:
    result = await runner.run(new_call_id(), await runner.generation(), request)
    if result.state == "interrupted":
        raise TransferCutError("The guest restarted during the transfer.")
    if result.state != "exited":
        raise TransferError(one_line(result.text(), 300) or "The transfer failed.")
    return result.text()


async def upload(
    runner: RunnerClient, source: BinaryIO, size: int, path: str, on_progress: OnProgress
) -> None:
    """`path` starts at the project folder."""
    digest, draft, sent = hashlib.sha256(), secrets.token_hex(6), 0
    while True:
        batch, name = source.read(min(BATCH_BYTES, size - sent)), secrets.token_hex(6)
        digest.update(batch)
        sent += len(batch)
        if not batch and sent < size:
            raise TransferError(f"The file ended after {sent} of its {size} bytes.")
        count = await runner.write_parts(name, batch)
        request = {"operation": "append_parts", "path": path, "draft": draft, "name": name, "count": count}
        await _request(runner, request | {"sha256": digest.hexdigest()} if sent == size else request)
        await on_progress(sent, size)
        if sent == size:
            return


async def download(
    runner: RunnerClient, path: str, target: BinaryIO, limit: int, on_progress: OnProgress
) -> int:
    """Returns the size. A file over `limit` bytes is refused."""
    name, received, length = secrets.token_hex(6), 0, runner.channel.limits.read_bytes
    while True:
        request = {"operation": "cut_part", "path": path, "name": name, "offset": received, "length": length}
        try:
            piece = _Piece.model_validate_json(await _request(runner, request))
        except ValidationError:
            raise TransferError(f"The guest's answer about {path} makes no sense.") from None
        if piece.size > limit:
            raise TransferError(f"{path} has {piece.size} bytes, and the limit is {limit}.")
        if received >= piece.size:
            return received
        read = partial(runner.channel.read, f"{runner.channel.paths.runner}/parts/{name}", length)
        data = await insist(read) or b""
        if not data or received + len(data) > limit or hashlib.sha256(data).hexdigest() != piece.sha256:
            raise TransferError(f"{path} arrived damaged.")
        target.write(data)
        received += len(data)
        await on_progress(received, piece.size)


async def send_archive(
    runner: RunnerClient, source: BinaryIO, size: int, baseline: str | None, on_progress: OnProgress
) -> str:
    """Unpack it in the project folder. A guest takes one with a `baseline` once, and returns that one's."""
    path = f"{SCRATCH}guestyard-{secrets.token_hex(6)}"
    await upload(runner, source, size, path, on_progress)
    return await _request(runner, {"operation": "unpack", "path": path, "baseline": baseline})


async def fetch_archive(runner: RunnerClient, packing: Packing) -> AsyncGenerator[bytes, None]:
    """The pieces of an archive of what has changed, or none. They may be anything, and may never end."""
    length = min(runner.channel.limits.read_bytes, 4 * BATCH_BYTES)
    request = asdict(packing) | {"operation": "pack", "length": length}
    read = partial(runner.channel.read, f"{runner.channel.paths.runner}/parts/packed", length)
    while True:
        try:
            packed = _Packed.model_validate_json(await _request(runner, request))
        except ValidationError:
            raise TransferError("The guest's answer about its files makes no sense.") from None
        part = await insist(read) if packed.sha256 else None
        piece = part or packed.data
        if packed.forgotten or packed.sha256 not in (None, hashlib.sha256(piece).hexdigest()):
            raise TransferCutError("The guest's files arrived damaged.")
        if piece:
            yield piece
        if packed.last:
            return
        request = {"operation": "pack", "name": packing.name}
