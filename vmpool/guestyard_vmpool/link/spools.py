"""Sends a call's exact input to the runner, and fetches its exact output. See runner/spools.py."""

from collections.abc import AsyncIterable, AsyncIterator
from contextlib import suppress

from guestyard_vmpool.link.runner_client import RunnerClient
from guestyard_vmpool.link.transfer import TransferCutError, TransferError, next_batch, request_once
from guestyard_vmpool.runner.wire import BATCH_BYTES


class Spools:
    """Each method is safe to repeat, and raises TransferError if the guest cannot do it."""

    def __init__(self, runner: RunnerClient) -> None:
        self._runner = runner

    async def send(self, call_id: str, pieces: AsyncIterable[bytes], offset: int, *, is_last: bool) -> int:
        """Returns the offset of the end. The call need not have started."""
        source, waiting, is_over = aiter(pieces), bytearray(), False
        while not is_over:
            batch, is_over = await next_batch(source, waiting)
            request = {"operation": "input", "call": call_id, "offset": offset, "last": is_over and is_last}
            await self._request(request, batch)
            offset += len(batch)
        return offset

    async def fetch(self, call_id: str, name: str, start: int, end: int) -> AsyncIterator[bytes]:
        while start < end:
            most = min(end - start, BATCH_BYTES)
            request = {"operation": "output", "call": call_id, "name": name, "offset": start, "most": most}
            piece = await self._request(request)
            if len(piece) != most:
                raise TransferError("The guest has less output than it said.")
            start += most
            yield piece

    async def forget(self, call_id: str) -> None:
        await self._request({"operation": "forget", "call": call_id})

    async def _request(self, request: dict[str, object], data: bytes = b"") -> bytes:
        # The runner does not keep these results, so a broken link can lose one.
        with suppress(TransferCutError):
            return (await request_once(self._runner, request, data))[1]
        return (await request_once(self._runner, request, data))[1]
