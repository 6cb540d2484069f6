"""The client's HTTP connection: its key, its retries, and the API's refusals as errors."""

import asyncio
import json
import os
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import IO, Any

import httpx

from guestyard.common.http import open_http
from guestyard.types.errors import ApiError, SetupError, UnreachableError
from guestyard.types.text import one_line, without_login

DEFAULT_URL = "http://127.0.0.1:8400"
LONG_POLL_SECONDS = 30
_PASSING_STATUSES = (502, 503, 504)
# For what the API must make before it can answer, such as the bundle of a long history.
SLOW_WORK = httpx.Timeout(900, connect=5)


class Patience:
    """Waits between retries, until an outage has lasted too long."""

    def __init__(self, seconds: float) -> None:
        self._seconds = seconds
        self._since: float | None = None

    def reset(self) -> None:
        self._since = None

    async def wait_or_raise(self, error: ApiError | UnreachableError) -> None:
        self._since = self._since or time.monotonic()
        lasted = time.monotonic() - self._since
        if lasted >= self._seconds or (isinstance(error, ApiError) and error.status not in _PASSING_STATUSES):
            raise error
        await asyncio.sleep(min(0.1 + lasted / 4, 2))


class Connection:
    def __init__(self, url: str | None, key: str | None, user: str | None, retry_seconds: float) -> None:
        self.url = url or os.environ.get("GUESTYARD_URL") or DEFAULT_URL
        key = (key or os.environ.get("GUESTYARD_KEY", "")).strip()
        if not (key and key.isascii() and key.isprintable()):
            raise SetupError("An API key in printable ASCII is needed. Pass one, or set GUESTYARD_KEY.")
        headers = {"Authorization": f"Bearer {key}".encode()}
        if user:
            headers["X-Guestyard-User"] = user.encode()
        try:
            # Streams carry a ping every 15 s, so a longer silence is a dead connection.
            self._http = open_http(
                base_url=self.url,
                headers=[(name.encode(), value) for name, value in headers.items()],
                timeout=httpx.Timeout(LONG_POLL_SECONDS + 15, connect=5),
            )
        except httpx.InvalidURL:
            raise SetupError(f"The API's URL should look like {DEFAULT_URL}.") from None
        self._retry_seconds = retry_seconds
        self._has_answered = False

    async def close(self) -> None:
        await self._http.aclose()

    def patience(self) -> Patience:
        return Patience(self._retry_seconds)

    async def fetch(self, path: str, target: IO[bytes]) -> None:
        patience = self.patience()
        while True:
            target.seek(0)
            target.truncate()
            try:
                async with self.open("GET", path, timeout=SLOW_WORK) as response:
                    async for chunk in response.aiter_bytes():
                        target.write(chunk)
                return
            except (ApiError, UnreachableError) as error:
                await self.bear(error, patience)

    async def request(self, method: str, path: str, body: object = None, **options: Any) -> Any:
        patience = self.patience()
        content = None if body is None else json.dumps(body)
        while True:
            try:
                async with self.open(method, path, content=content, **options) as response:
                    return None if response.status_code == 204 else json.loads(await response.aread())
            except (ApiError, UnreachableError) as error:
                await self.bear(error, patience)
            except ValueError:
                raise UnreachableError(f"{without_login(self.url)} is not a Guestyard API.") from None

    async def bear(self, error: ApiError | UnreachableError, patience: Patience) -> None:
        # A wrong URL should fail at once.
        if not self._has_answered:
            raise error
        await patience.wait_or_raise(error)

    @asynccontextmanager
    async def open(self, method: str, path: str, **options: Any) -> AsyncIterator[httpx.Response]:
        try:
            async with self._http.stream(method, path, **options) as response:
                if not response.is_success:
                    raise _api_error(response.status_code, await response.aread())
                self._has_answered = True
                yield response
        except httpx.TransportError as error:
            why = str(error) or type(error).__name__
            raise UnreachableError(f"Cannot reach the API at {without_login(self.url)}: {why}") from None


def _api_error(status: int, body: bytes) -> ApiError:
    try:
        problem = json.loads(body)
        return ApiError(status, str(problem["detail"]), problem.get("field"))
    except (ValueError, KeyError, TypeError):
        return ApiError(status, f"HTTP {status}: {one_line(body.decode(errors='replace'), 200)}")
