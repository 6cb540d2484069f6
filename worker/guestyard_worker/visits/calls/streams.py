"""Brings a call's exact output to its caller: piece by piece while it runs, and whole when it has ended."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import suppress

import structlog

from guestyard.blobs import Blobs, BlobStoreError
from guestyard.common.tasks import cancel_all
from guestyard.settings.files import FileSettings
from guestyard.store.calls import Offsets
from guestyard.types.calls import OUTPUTS_SHELF, CallResult, Stream, output_blob
from guestyard.types.errors import GuestyardError
from guestyard_vmpool.guest import Guest
from guestyard_vmpool.link.output import RunResult, Spooled
from guestyard_vmpool.link.transfer import TransferError
from guestyard_worker.kinds.kind import Work

log = structlog.get_logger()

# A longer stream is downloaded by itself.
IN_ANSWER_BYTES = 64 * 1024
# Of each stream. This is all that Redis ever holds of a call's live output.
LIVE_PIECE_BYTES = 64 * 1024


async def _pieces(
    guest: Guest, call_id: str, name: str, spooled: Spooled, start: int, end: int
) -> AsyncIterator[bytes]:
    if spooled.data is None:
        async for piece in guest.spools.fetch(call_id, name, start, end):
            yield piece
    else:
        yield spooled.data[start:end]


async def _joined(pieces: AsyncIterator[bytes]) -> bytes:
    return b"".join([piece async for piece in pieces])


class OutputShelf:
    """A job's long streams and results in the blob store. The oldest make room for new ones."""

    def __init__(self, blobs: Blobs, job_id: str, settings: FileSettings) -> None:
        self._shelf, self._job_id = blobs.of_job(job_id).within(OUTPUTS_SHELF), job_id
        self._room = settings.call_output_mb << 20
        # By name, oldest first.
        self._sizes: dict[str, int] | None = None
        self._one_at_a_time = asyncio.Lock()

    async def collect(self, guest: Guest, call_id: str, name: str, spooled: Spooled, most: int) -> Stream:
        """What cannot be had is counted as left out."""
        size = min(spooled.size, most)
        left_out, pieces = (
            spooled.left_out + spooled.size - size,
            _pieces(guest, call_id, name, spooled, 0, size),
        )
        try:
            if size <= IN_ANSWER_BYTES:
                return Stream.of(await _joined(pieces), left_out=left_out)
            await self.put(call_id, name, pieces, size)
        except (TransferError, BlobStoreError) as error:
            log.warning("call_output_lost", error=str(error))
            return Stream.of(b"", left_out=left_out + size)
        return Stream(
            size=size, left_out=left_out, url=f"/v1/jobs/{self._job_id}/calls/{call_id}/streams/{name}"
        )

    async def put(self, call_id: str, name: str, content: bytes | AsyncIterator[bytes], size: int) -> None:
        blob = output_blob(call_id, name)
        async with self._one_at_a_time:
            if self._sizes is None:
                self._sizes = await self._shelf.sizes()
        await self._shelf.put(blob, content)
        # Only now, because a blob that is still being written cannot be removed, and would be forgotten.
        async with self._one_at_a_time:
            self._sizes.pop(blob, None)
            while self._sizes and sum(self._sizes.values()) + size > self._room:
                await self._shelf.remove([oldest := next(iter(self._sizes))])
                del self._sizes[oldest]
            self._sizes[blob] = size


class LiveOutput:
    """Sends a piece only when the caller asks for one, so a slow one costs no memory and misses nothing."""

    def __init__(self, work: Work, call_id: str) -> None:
        self._work, self._call_id = work, call_id
        self._wanted: Offsets | None = None
        self._result: RunResult | None = None
        self._sending: asyncio.Task[None] | None = None
        self._is_closed = False

    def want(self, wanted: Offsets) -> None:
        self._wanted = wanted
        self._start()

    def note(self, result: RunResult) -> None:
        if result.state == "running":
            self._result = result
            self._start()

    async def close(self) -> None:
        self._is_closed = True
        if self._sending:
            await cancel_all([self._sending])

    def _start(self) -> None:
        if self._news() and not self._is_closed and (self._sending is None or self._sending.done()):
            self._sending = asyncio.create_task(self._send())

    def _news(self) -> dict[str, tuple[Spooled, int]]:
        """Each stream that has more than the caller, with how much the caller has."""
        have = self._wanted._asdict() if self._wanted else {}
        streams = self._result.streams.items() if self._result else ()
        return {name: (each, have[name]) for name, each in streams if each.size > have.get(name, each.size)}

    async def _send(self) -> None:
        work = self._work
        # The call's own task meets the same fault, and the answer has all of the output.
        with suppress(GuestyardError):
            while (wanted := self._wanted) and (news := self._news()):
                self._wanted, live = None, CallResult(call_id=self._call_id, status="running")
                for name, (spooled, start) in news.items():
                    end = min(spooled.size, start + LIVE_PIECE_BYTES)
                    data = await _joined(_pieces(work.guest, self._call_id, name, spooled, start, end))
                    setattr(live, name, Stream.of(data, start))
                await work.services.store.calls.give_output(work.journal.attempt, wanted, live)
