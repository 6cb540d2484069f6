"""Makes one call in a job's guest, and follows it to its answer through any outage."""

import asyncio
import base64
import random
import uuid
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any
from urllib.parse import quote, urlencode

import anyio

from guestyard.client.connection import LONG_POLL_SECONDS, Connection
from guestyard.common.retries import Outage
from guestyard.types.calls import CallResult, Stream, call_id_of
from guestyard.types.errors import ApiError, GuestyardError

# While the job has as many open calls as it takes, the pause between tries keeps doubling.
FIRST_PAUSE_SECONDS, LONGEST_PAUSE_SECONDS = 0.2, 5
# How long a call that is given up waits for its command to stop.
CANCEL_SECONDS = 5

# Gets a stream's name, and its next bytes.
OnBytes = Callable[[str, bytes], None]


class PendingCall:
    def __init__(
        self, api: Connection, job_path: str, slots: asyncio.Semaphore, key: str | None = None
    ) -> None:
        """It waits here for one of the `slots`, so that a crowd of calls does not flood the API."""
        self._api, self._slots, self._key = api, slots, quote(key or uuid.uuid4().hex)
        self.id = call_id_of(self._key)
        self._calls = f"{job_path}/calls"
        # How much of each stream has been passed on.
        self._have = {"stdout": 0, "stderr": 0, "content": 0}

    async def make(
        self, body: Mapping[str, Any], on_bytes: OnBytes | None = None, *, is_live: bool = False
    ) -> CallResult:
        """`on_bytes` gets each byte of each stream once. If this is interrupted, the call is cancelled."""
        async with self._slots:
            try:
                result = await self._send(body, is_live)
                while result.status == "running":
                    await self._pass_on(result, on_bytes)
                    result = await self._look(is_live) or await self._send(body, is_live)
            except GuestyardError:
                raise
            except BaseException:
                await self.cancel()
                raise
        await self._pass_on(result, on_bytes)
        return result

    def _query(self, is_live: bool) -> str:
        offsets = {f"{name}_from": self._have[name] for name in ("stdout", "stderr") if is_live}
        return urlencode({"wait": LONG_POLL_SECONDS, **offsets})

    async def _send(self, body: Mapping[str, Any], is_live: bool) -> CallResult:
        path, headers = f"{self._calls}?{self._query(is_live)}", {"Idempotency-Key": self._key}
        pause = FIRST_PAUSE_SECONDS
        while True:
            try:
                return CallResult.model_validate(await self._api.request("POST", path, body, headers=headers))
            except ApiError as error:
                if error.status != 429:
                    raise
            await asyncio.sleep(random.uniform(pause / 2, pause))
            pause = min(2 * pause, LONGEST_PAUSE_SECONDS)

    async def _look(self, is_live: bool) -> CallResult | None:
        """None if the service has lost the call. Sending it again is safe, as the guest runs a key once."""
        try:
            reply = await self._api.request("GET", f"{self._calls}/{self.id}?{self._query(is_live)}")
        except ApiError as error:
            if error.status != 404:
                raise
            return None
        return CallResult.model_validate(reply)

    async def cancel(self) -> None:
        with anyio.move_on_after(CANCEL_SECONDS + 1, shield=True), suppress(GuestyardError):
            await self._api.request(
                "POST", f"{self._calls}/{self.id}/cancel", params={"wait": CANCEL_SECONDS}
            )

    async def _pass_on(self, result: CallResult, on_bytes: OnBytes | None) -> None:
        for name, have in self._have.items():
            stream: Stream | None = getattr(result, name)
            if not (on_bytes and stream and stream.size > have):
                continue
            if stream.base64 is None:
                await self._download(name, on_bytes)
            else:
                self._have[name] = stream.size
                on_bytes(name, base64.b64decode(stream.base64)[have - stream.start :])

    async def _download(self, name: str, on_bytes: OnBytes) -> None:
        outage, path = Outage(), f"{self._calls}/{self.id}/streams/{name}"
        async for attempt in self._api.attempts(outage):
            with attempt:
                async with self._api.open("GET", path, params={"start": self._have[name]}) as response:
                    async for chunk in response.aiter_bytes():
                        outage.end()
                        self._have[name] += len(chunk)
                        on_bytes(name, chunk)
