"""An API process: its socket, its loops, and its start and stop."""

import asyncio
import socket
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager

import structlog
import uvicorn

from guestyard.blobs import Blobs
from guestyard.errors import SetupError
from guestyard.settings import ApiSettings, Settings
from guestyard.store import Store
from guestyard.tasks import background
from guestyard_api.app import create_app
from guestyard_api.deployment_metrics import DeploymentMetrics
from guestyard_api.hub import Hub
from guestyard_api.services import Services

log = structlog.get_logger()

GRACE_SECONDS = 10
LAST_WORD_SECONDS = 5


class _Server(uvicorn.Server):
    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        """Signals belong to the command, which may run a worker beside us."""
        yield

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        """uvicorn does not wait for the requests that it cancels, which have yet to clean up and answer."""
        await super().shutdown(sockets)
        if cut := self.server_state.tasks:
            await asyncio.wait(cut, timeout=LAST_WORD_SECONDS)


def listen(settings: ApiSettings) -> socket.socket:
    family = socket.AF_INET6 if ":" in settings.host else socket.AF_INET
    try:
        listener = socket.create_server((settings.host, settings.port), family=family, backlog=2048)
    except OSError as error:
        where = f"{settings.host}:{settings.port}"
        raise SetupError(f"api.host and api.port: cannot listen on {where} ({error.strerror}).") from None
    # Inherited by each connection. Without it a reply's body waits 40 ms behind its headers.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


@asynccontextmanager
async def serve_api(
    settings: Settings, store: Store, bound: socket.socket | None = None
) -> AsyncIterator[str]:
    """Serve for as long as the block lasts. Gives the URL."""
    if not settings.keys:
        raise SetupError('The API has no key. Add [keys.NAME] with secret = "at least 16 characters".')
    hub = Hub(store.jobs)
    metrics = DeploymentMetrics(store, settings.worker.lease_seconds)
    app = create_app(Services(settings, store, hub, Blobs(settings), metrics))
    server = _Server(
        uvicorn.Config(
            app, log_config=None, access_log=False, lifespan="off", timeout_graceful_shutdown=GRACE_SECONDS
        )
    )
    with bound or listen(settings.api) as listener:
        await store.configure()
        host = f"[{settings.api.host}]" if ":" in settings.api.host else settings.api.host
        url = f"http://{host}:{listener.getsockname()[1]}"
        async with background(hub.run(), metrics.run(), store.keep_sweeping()):
            serving = asyncio.create_task(server.serve([listener]))
            log.info("api_started", url=url)
            try:
                yield url
            finally:
                hub.close()
                server.should_exit = True
                await serving
