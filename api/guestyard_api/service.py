"""An API process: its sockets, its loops, and its start and stop."""

import asyncio
import socket
from collections.abc import AsyncIterator, Iterator
from contextlib import ExitStack, asynccontextmanager, contextmanager

import structlog
import uvicorn
from starlette.types import ASGIApp
from uvicorn.protocols.websockets.websockets_sansio_impl import WebSocketsSansIOProtocol

from guestyard.blobs import Blobs
from guestyard.common.tasks import background
from guestyard.saves.service import Saves
from guestyard.saves.workspace import in_thread, remove_abandoned
from guestyard.settings import ApiSettings, Settings
from guestyard.store import Store
from guestyard.store.lines import LineSlots
from guestyard.types.connections import MAX_MESSAGE_BYTES
from guestyard.types.errors import SetupError
from guestyard_api.app import create_app, create_metrics_app
from guestyard_api.metrics.deployment import DeploymentMetrics
from guestyard_api.web.hub import Hub
from guestyard_api.web.services import Services

log = structlog.get_logger()

GRACE_SECONDS = 10
LAST_WORD_SECONDS = 5
SOCKET_CLOSE_SECONDS = 1


class _Server(uvicorn.Server):
    def __init__(self, app: ASGIApp) -> None:
        config = uvicorn.Config(
            app,
            log_config=None,
            access_log=False,
            lifespan="off",
            timeout_graceful_shutdown=GRACE_SECONDS,
            ws=WebSocketsSansIOProtocol,
            ws_max_size=MAX_MESSAGE_BYTES,
            ws_per_message_deflate=False,
            # Pings keep a proxy from closing a quiet socket. Their answers wait behind a slow reader's bytes.
            ws_ping_timeout=None,
        )
        super().__init__(config)

    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        """Signals belong to the command, which may run a worker beside us."""
        yield

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        """uvicorn does not wait for the requests that it cancels, which have yet to clean up and answer."""
        for connection in self.server_state.connections:
            # A WebSocket whose caller has stopped reading would never finish closing.
            if isinstance(connection, WebSocketsSansIOProtocol):
                asyncio.get_running_loop().call_later(SOCKET_CLOSE_SECONDS, connection.transport.abort)
        await super().shutdown(sockets)
        if cut := self.server_state.tasks:
            await asyncio.wait(cut, timeout=LAST_WORD_SECONDS)


def listen(settings: ApiSettings) -> socket.socket:
    return _listen(settings.host, settings.port, "api.port")


def _listen(host: str, port: int, setting: str) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family, backlog=2048)
    except OSError as error:
        where = f"{host}:{port}"
        raise SetupError(f"api.host and {setting}: cannot listen on {where} ({error.strerror}).") from None
    # Inherited by each connection. Without it a reply's body waits 40 ms behind its headers.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    # A request that waits without end would otherwise never learn that its client's machine has gone.
    listener.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    for name, value in {"TCP_KEEPIDLE": 30, "TCP_KEEPINTVL": 10, "TCP_KEEPCNT": 6}.items():
        if hasattr(socket, name):
            listener.setsockopt(socket.IPPROTO_TCP, getattr(socket, name), value)
    return listener


@asynccontextmanager
async def serve_api(
    settings: Settings, store: Store, bound: socket.socket | None = None
) -> AsyncIterator[str]:
    """Serve for as long as the block lasts. Gives the URL."""
    if not settings.keys:
        raise SetupError(
            "The API has no key. Add [keys.NAME] with a random `secret` of 16 characters or more."
        )
    hub = Hub(store.jobs)
    metrics = DeploymentMetrics(store, settings.worker.lease_seconds)
    blobs = Blobs(settings)
    saves, connections = Saves(settings, store.backend, blobs), LineSlots(settings.connections)
    services = Services(settings, store, hub, blobs, saves, metrics, connections)
    await in_thread(remove_abandoned, settings)
    with ExitStack() as sockets:
        listener = sockets.enter_context(bound or listen(settings.api))
        servers = {listener: _Server(create_app(services))}
        if port := settings.api.metrics_port:
            for_metrics = sockets.enter_context(_listen(settings.api.host, port, "api.metrics_port"))
            servers[for_metrics] = _Server(create_metrics_app(services))
        await store.configure()
        host = f"[{settings.api.host}]" if ":" in settings.api.host else settings.api.host
        url = f"http://{host}:{listener.getsockname()[1]}"
        async with background(hub.run(), metrics.run(), store.keep_sweeping()):
            serving = asyncio.gather(*(server.serve([each]) for each, server in servers.items()))
            log.info("api_started", url=url)
            try:
                yield url
            finally:
                hub.close()
                for server in servers.values():
                    server.should_exit = True
                await serving
