"""The worker's /healthz."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from http import HTTPStatus

from guestyard.errors import SetupError
from guestyard.settings import WorkerSettings


@asynccontextmanager
async def serve_health(settings: WorkerSettings, is_healthy: Callable[[], bool]) -> AsyncIterator[None]:
    """Served from the event loop, so that a blocked worker fails the check too."""
    if not settings.metrics_port:
        yield
        return

    async def answer(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with suppress(OSError, asyncio.IncompleteReadError, asyncio.LimitOverrunError):
            async with asyncio.timeout(5):
                request = await reader.readuntil(b"\r\n\r\n")
            status = HTTPStatus.OK if is_healthy() else HTTPStatus.SERVICE_UNAVAILABLE
            if request.split()[1:2] != [b"/healthz"]:
                status = HTTPStatus.NOT_FOUND
            head = (
                f"HTTP/1.1 {status.value} {status.phrase}\r\nContent-Length: 0\r\nConnection: close\r\n\r\n"
            )
            writer.write(head.encode())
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
