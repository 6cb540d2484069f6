"""The client's HTTP connection: its key, its retries, and the API's refusals as errors."""

import json
import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import IO, Any

import httpx
from tenacity import AsyncRetrying, retry_if_exception

from guestyard.common.http import open_http
from guestyard.common.retries import Outage, attempts
from guestyard.types.errors import ApiError, SetupError, UnreachableError
from guestyard.types.text import one_line, without_login

DEFAULT_URL = "http://127.0.0.1:8400"
LONG_POLL_SECONDS = 30
_PASSING_STATUSES = (502, 503, 504)
# For what the API must make before it can answer, such as the bundle of a long history.
SLOW_WORK = httpx.Timeout(900, connect=5)


class Connection:
    def __init__(self, url: str | None, key: str | None, user: str | None, retry_seconds: float) -> None:
        self.url = url or os.environ.get("GUESTYARD_URL") or DEFAULT_URL
        key = (key or os.environ.get("GUESTYARD_KEY", "")).strip()
        if not (key and key.isascii() and key.isprintable()):
            raise SetupError("An API key in printable ASCII is needed. Pass one, or set GUESTYARD_KEY.")
        self.key = key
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

    def attempts(self, outage: Outage) -> AsyncRetrying:
        """They go on until the outage has lasted for `retry_seconds`."""
        return attempts(
            retry_if_exception(self._may_pass),
            wait=lambda _: min(0.1 + outage.seconds() / 4, 2),
            stop=lambda _: outage.seconds() >= self._retry_seconds,
        )

    async def fetch(self, path: str, target: IO[bytes]) -> None:
        async for attempt in self.attempts(Outage()):
            target.seek(0)
            target.truncate()
            with attempt:
                async with self.open("GET", path, timeout=SLOW_WORK) as response:
                    async for chunk in response.aiter_bytes():
                        target.write(chunk)

    async def request(self, method: str, path: str, body: object = None, **options: Any) -> Any:
        content = None if body is None else json.dumps(body)
        try:
            async for attempt in self.attempts(Outage()):
                with attempt:
                    async with self.open(method, path, content=content, **options) as response:
                        return None if response.status_code == 204 else json.loads(await response.aread())
        except ValueError:
            raise UnreachableError(f"{without_login(self.url)} is not a Guestyard API.") from None

    def _may_pass(self, error: BaseException) -> bool:
        is_away = isinstance(error, ApiError) and error.status in _PASSING_STATUSES
        # A wrong URL should fail at once.
        return self._has_answered and (is_away or isinstance(error, UnreachableError))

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
