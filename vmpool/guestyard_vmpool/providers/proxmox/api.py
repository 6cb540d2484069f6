"""Calls to Proxmox through proxmoxer, off the event loop. The only file that touches its internals."""

import asyncio
import math
import random
import ssl
import time
from collections import deque
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cached_property, partial
from typing import Any, Literal, cast

import requests
from prometheus_client import Counter
from proxmoxer import ProxmoxAPI, ResourceException
from tenacity import retry_if_exception

from guestyard.common.retries import attempts_with_pauses
from guestyard.settings.proxmox import ProxmoxSettings
from guestyard_vmpool.providers.proxmox.faults import CallError, PassingError, from_network, from_reply
from guestyard_vmpool.providers.proxmox.tls import TrustAdapter, trust

THREADS = 32
CONNECT_SECONDS = 5
RETRY_PAUSES = (0.05, 0.1, 0.25, 0.5, 1)
# Or a host that has gone silent would keep its place for minutes.
RETRY_SECONDS = 15
# Proxmox closes a connection after 5 idle seconds, and a call that meets the close may or may not have run.
KEEP_SECONDS = 3

_CALLS = Counter(
    "guestyard_proxmox_calls", "Calls to Proxmox, each retry too.", ["host", "method", "outcome"]
)

Method = Literal["get", "post", "delete"]


class _Connection:
    """For one thread at a time."""

    def __init__(self, settings: ProxmoxSettings, tls: ssl.SSLContext) -> None:
        user, _, token_name = settings.token_id.rpartition("!")
        self._api = ProxmoxAPI(
            settings.url.removeprefix("https://"),
            user=user,
            token_name=token_name,
            token_value=settings.token_secret.get_secret_value(),
            timeout=(min(CONNECT_SECONDS, settings.request_seconds), settings.request_seconds),
        )
        self._used = time.monotonic()
        self._session = session = self._api._store["session"]
        session.trust_env = False
        session.max_redirects = 0
        # Large replies break off under gzip.
        session.headers["Accept-Encoding"] = "identity"
        session.mount("https://", TrustAdapter(tls, settings.fingerprint))
        prepare = session.prepare_request
        session.prepare_request = lambda request: self._guarded(prepare(_as_json(request)))
        self._send_by = math.inf

    def send(self, method: Method, path: str, parameters: dict[str, object], send_by: float) -> Any:
        self._send_by = send_by
        if time.monotonic() - self._used > KEEP_SECONDS:
            self.close()
        try:
            return getattr(self._api(path), method)(**parameters)
        finally:
            self._used = time.monotonic()

    def close(self) -> None:
        self._session.close()

    def _guarded(self, request: requests.PreparedRequest) -> requests.PreparedRequest:
        """Reads the clock just before the body goes, because a worker can stall while it connects."""

        def in_time(body: object) -> Iterator[object]:
            if time.monotonic() > self._send_by:
                raise PassingError(
                    f"{request.method} {request.path_url} could not be sent to Proxmox in time."
                )
            yield body

        if self._send_by < math.inf:
            request.body = cast(Any, in_time(request.body))
        return request


def _as_json(request: requests.Request) -> requests.Request:
    # As a form, base64 grows up to threefold, and passes the 64 KiB that versions before 8.4 take.
    request.json, request.data = request.data or None, {}
    return request


class Api:
    def __init__(self, settings: ProxmoxSettings) -> None:
        self.settings = settings
        self._threads = ThreadPoolExecutor(THREADS, "proxmox")
        self._idle: deque[_Connection] = deque()

    @cached_property
    def tls(self) -> ssl.SSLContext:
        return trust(self.settings)

    async def get(self, path: str, /, **parameters: object) -> Any:
        return await self.call("get", path, parameters)

    async def call(
        self,
        method: Method,
        path: str,
        parameters: dict[str, object],
        *,
        once: bool = False,
        send_by: float = math.inf,
    ) -> Any:
        """Rides out passing faults. With `once`, a call that may have run is not sent again.

        The parameters of a POST are not sent after the monotonic time `send_by`.
        """
        loop = asyncio.get_running_loop()
        retry_until = min(send_by, time.monotonic() + RETRY_SECONDS)

        def may_retry(error: BaseException) -> bool:
            is_safe = isinstance(error, PassingError) and not (once and error.may_have_run)
            return is_safe and time.monotonic() <= retry_until

        pauses = [pause * random.uniform(0.5, 1.5) for pause in RETRY_PAUSES]
        async for attempt in attempts_with_pauses(retry_if_exception(may_retry), pauses):
            with attempt, self._counted(method):
                reply = await loop.run_in_executor(
                    self._threads, self._send, method, path, parameters, send_by
                )
        return reply

    def close(self) -> None:
        self._threads.shutdown(wait=False, cancel_futures=True)
        for connection in self._idle.copy():
            connection.close()

    @contextmanager
    def _counted(self, method: Method) -> Iterator[None]:
        counter = partial(_CALLS.labels, self.settings.url.removeprefix("https://"), method.upper())
        try:
            yield
        except CallError as error:
            counter("fault" if isinstance(error, PassingError) else "refused").inc()
            raise
        counter("ok").inc()

    def _send(self, method: Method, path: str, parameters: dict[str, object], send_by: float) -> Any:
        call = f"{method.upper()} /{path}"
        try:
            connection = self._idle.pop()
        except IndexError:
            connection = _Connection(self.settings, self.tls)
        try:
            data = connection.send(method, path, parameters, send_by)
        except ResourceException as error:
            raise from_reply(call, error) from None
        except requests.RequestException as error:
            raise from_network(self.settings.url, error) from None
        except (KeyError, TypeError):
            raise self._not_proxmox() from None
        finally:
            self._idle.append(connection)
        # This is how proxmoxer reports a reply that is not JSON.
        if isinstance(data, dict) and isinstance(data.get("errors"), bytes):
            raise self._not_proxmox()
        return data

    def _not_proxmox(self) -> CallError:
        message = f"What answers at {self.settings.url} is not the Proxmox API. Check url."
        return PassingError(message, may_have_run=True)
