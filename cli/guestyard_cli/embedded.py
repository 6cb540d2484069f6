"""The whole service inside one command, for one job. It joins no deployment, and leaves nothing."""

import asyncio
import secrets
import tempfile
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import getproxies

from pydantic import SecretStr

from guestyard.client import AsyncClient
from guestyard.errors import SetupError
from guestyard.logs import configure_logs
from guestyard.settings import ApiSettings, KeySettings, ModelSettings, Settings
from guestyard.settings.blobs import BlobSettings
from guestyard.text import without_login
from guestyard_api.service import serve_api
from guestyard_cli.private_redis import find_server
from guestyard_cli.stores import throwaway_store
from guestyard_cli.terminal import notice
from guestyard_worker.service import WorkerService


def _for_one_job(settings: Settings, folder: Path, key: str) -> Settings:
    return settings.model_copy(
        update={
            "data_dir": folder,
            "blobs": BlobSettings(),
            "api": ApiSettings(port=0),
            "worker": settings.worker.model_copy(update={"metrics_port": 0}),
            "keys": {"local": KeySettings(secret=SecretStr(key))},
        }
    )


@asynccontextmanager
async def embedded(settings: Settings) -> AsyncIterator[AsyncClient]:
    configure_logs(settings.log_level if "log_level" in settings.model_fields_set else "error")
    key = secrets.token_urlsafe(24)
    async with AsyncExitStack() as stack:
        folder = stack.enter_context(
            tempfile.TemporaryDirectory(prefix="guestyard-", ignore_cleanup_errors=True)
        )
        settings = _for_one_job(settings, Path(folder).resolve(), key)
        kept_in = (
            "a private redis-server" if find_server() else "fakeredis, because no redis-server is installed"
        )
        notice(f"Running embedded, on {kept_in}.")
        store = await stack.enter_async_context(throwaway_store(settings))
        await stack.enter_async_context(WorkerService(settings, store, tethered=True).running(destroy="all"))
        url = await stack.enter_async_context(serve_api(settings, store))
        yield await stack.enter_async_context(AsyncClient(url, key))


async def check_reachable(model: ModelSettings) -> None:
    """A job rides out a model's outage for minutes, which is no way to learn of a mistyped address."""
    url = urlsplit(model.base_url)
    if url.scheme in getproxies():
        return
    try:
        async with asyncio.timeout(10):
            _, writer = await asyncio.open_connection(
                url.hostname, url.port or {"http": 80}.get(url.scheme, 443)
            )
        writer.close()
    except OSError:
        where = without_login(model.base_url)
        raise SetupError(f"Nothing answers at {where}. Start the model server, or correct the URL.") from None
