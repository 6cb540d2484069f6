"""Counts and times requests, by route template."""

import time
from http import HTTPMethod

from prometheus_client import Counter, Histogram
from starlette.types import ASGIApp, Message, Receive, Scope, Send

_REQUESTS = Counter("guestyard_http_requests", "Requests that were answered.", ["method", "route", "status"])
_SECONDS = Histogram(
    "guestyard_http_response_seconds",
    "Until a response's headers. Calls that wait on a job take as long as they wait.",
    ["method", "route"],
    buckets=(0.005, 0.025, 0.1, 0.5, 2.5, 10, 60, 600),
)


class HttpMetrics:
    """Plain ASGI, because Starlette's HTTP middleware hides a caller's disconnect."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        started = time.monotonic()

        def count(status: int) -> None:
            # Only known values, so that a stranger cannot make new series.
            method = scope["method"] if scope.get("method") in HTTPMethod.__members__ else "other"
            route = getattr(scope.get("route"), "path", "other")
            _REQUESTS.labels(method, route, status).inc()
            _SECONDS.labels(method, route).observe(time.monotonic() - started)

        async def counted(message: Message) -> None:
            if message["type"] == "http.response.start":
                count(message["status"])
            await send(message)

        try:
            await self._app(scope, receive, counted)
        except Exception:
            # The 500 is sent further out.
            count(500)
            raise
