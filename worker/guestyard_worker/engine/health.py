"""The worker's /healthz, /readyz and /metrics."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from http import HTTPStatus

from prometheus_client import generate_latest

from guestyard.common.metrics import CONTENT_TYPE
from guestyard.settings import WorkerSettings
from guestyard.store import Store
from guestyard.types.errors import GuestyardError, SetupError


async def _page(path: bytes, store: Store, is_alive: Callable[[], bool]) -> tuple[HTTPStatus, bytes]:
    if path == b"/metrics":
        return HTTPStatus.OK, generate_latest()
    if path not in (b"/healthz", b"/readyz"):
        return HTTPStatus.NOT_FOUND, b"Try /healthz, /readyz or /metrics.\n"
    if not is_alive():
        return HTTPStatus.SERVICE_UNAVAILABLE, b"One of the worker's loops has ended.\n"
    try:
        # Not for liveness: restarting every worker does not bring Redis back.
        if path == b"/readyz":
            await store.rules()
    except GuestyardError:
        return HTTPStatus.SERVICE_UNAVAILABLE, b"Redis is not available.\n"
    return HTTPStatus.OK, b"ok\n"


@asynccontextmanager
async def serve_health(
    settings: WorkerSettings, store: Store, is_alive: Callable[[], bool]
) -> AsyncIterator[None]:
    """Served from the event loop, so that a blocked worker fails the checks too."""
    if not settings.metrics_port:
        yield
        return

    async def answer(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with suppress(OSError, asyncio.IncompleteReadError, asyncio.LimitOverrunError):
            async with asyncio.timeout(5):
                request = await reader.readuntil(b"\r\n\r\n")
            status, body = await _page(b"".join(request.split()[1:2]).partition(b"?")[0], store, is_alive)
            head = (
                f"HTTP/1.1 {status.value} {status.phrase}\r\nContent-Type: {CONTENT_TYPE}\r\n"
                f"Content-Length: {len(body)}\r\nConnection: close\r\n\r\n"
            )
            writer.write(head.encode() + body)
        writer.close()

    try:
        server = await asyncio.start_server(answer, settings.metrics_host, settings.metrics_port)
    except OSError as error:
        raise SetupError(
            f"worker.metrics_port: cannot listen on {settings.metrics_host}:{settings.metrics_port} "
            f"({error.strerror}). Give each worker its own port, or 0 for none."
        ) from None
    try:
        yield
    finally:
        server.close()
