"""Moves a file of any size into or out of a guest, a batch at a time, and checks that it arrived whole."""

import hashlib
import secrets
from collections.abc import Awaitable, Callable
from functools import partial
from typing import BinaryIO

from pydantic import BaseModel, NonNegativeInt, ValidationError

from guestyard.errors import GuestyardError
from guestyard.text import one_line
from guestyard.transcript import new_call_id
from guestyard_vmpool.runner_client import RunnerClient, insist

BATCH_BYTES = 2**20

# Gets the number of bytes moved so far, and the whole size.
OnProgress = Callable[[int, int], Awaitable[None]]


class TransferError(GuestyardError):
    """The file did not arrive. Nothing of it has taken its place."""


class _Piece(BaseModel):
    size: NonNegativeInt
    sha256: str


async def _request(runner: RunnerClient, request: dict[str, object]) -> str:
    result = await runner.run(new_call_id(), await runner.generation(), request)
    if result.state != "exited":
        raise TransferError(f"The transfer failed: {one_line(result.text(), 300) or 'the guest restarted.'}")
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
