"""The client's HTTP connection: its key, its retries, and the API's refusals as errors."""

import json
import os
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from functools import lru_cache
from typing import IO, TYPE_CHECKING, Any

import httpx
from tenacity import AsyncRetrying, retry_if_exception

from guestyard.common.http import LOOPBACK_HOSTS, open_http, usual_trust
from guestyard.common.retries import Outage, attempts
from guestyard.types.connections import MAX_MESSAGE_BYTES
from guestyard.types.errors import ApiError, SetupError, UnreachableError
from guestyard.types.text import one_line, without_login

if TYPE_CHECKING:
    from websockets.asyncio.client import ClientConnection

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
        self._headers = headers = {"Authorization": f"Bearer {key}".encode()}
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
        # Parsing one takes a quarter of the client's time for a call in a guest.
        self._url_of = lru_cache(64)(lambda path: self._http.build_request("GET", path).url)

    @property
    def loopback_port(self) -> int | None:
        """The API's port, if it is on this machine's loopback."""
        url = self._http.base_url
        is_local = url.host in (host.strip("[]") for host in LOOPBACK_HOSTS)
        return (url.port or (443 if url.scheme == "https" else 80)) if is_local else None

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
            async with self._http.stream(method, self._url_of(path), **options) as response:
                if not response.is_success:
                    raise _api_error(response.status_code, await response.aread())
                self._has_answered = True
                yield response
        except httpx.TransportError as error:
            raise self._unreachable(error) from None

    async def open_websocket(self, path: str, query: Mapping[str, str | int]) -> "ClientConnection":
        async for attempt in self.attempts(Outage()):
            with attempt:
                socket = await self._shake_hands(self._http.build_request("GET", path, params=query).url)
        return socket

    async def _shake_hands(self, url: httpx.URL) -> "ClientConnection":
        # Imported here, so that the other commands start sooner.
        from websockets.asyncio.client import connect
        from websockets.exceptions import InvalidStatus, WebSocketException

        scheme = {"http": "ws", "https": "wss"}.get(url.scheme, url.scheme)
        try:
            socket = await connect(
                str(url.copy_with(scheme=scheme, userinfo=b"")),
                additional_headers={name: value.decode("latin-1") for name, value in self._headers.items()},
                ssl=usual_trust() if scheme == "wss" else None,
                proxy=None if self.loopback_port else True,
                compression=None,
                max_size=MAX_MESSAGE_BYTES,
                max_queue=4,
                # The answer to a ping or a goodbye waits behind the bytes that a slow reader has not taken.
                ping_timeout=None,
                close_timeout=LONG_POLL_SECONDS,
            )
        except InvalidStatus as error:
            raise _api_error(error.response.status_code, bytes(error.response.body)) from None
        except (OSError, WebSocketException) as error:
            raise self._unreachable(error) from None
        self._has_answered = True
        return socket

    def _unreachable(self, error: Exception) -> UnreachableError:
        why = str(error) or type(error).__name__
        return UnreachableError(f"Cannot reach the API at {without_login(self.url)}: {why}")


def _api_error(status: int, body: bytes) -> ApiError:
    try:
        problem = json.loads(body)
        return ApiError(status, str(problem["detail"]), problem.get("field"))
    except (ValueError, KeyError, TypeError):
        return ApiError(status, f"HTTP {status}: {one_line(body.decode(errors='replace'), 200)}")
