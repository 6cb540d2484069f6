"""The whole service inside one command, for one job. It joins no deployment, and leaves nothing."""

import secrets
import tempfile
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path

import httpx
from pydantic import SecretStr

from guestyard.client import AsyncClient
from guestyard.errors import SetupError
from guestyard.http import open_http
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
    try:
        async with open_http(timeout=10) as http:
            await http.get(f"{model.base_url}/models")
    except (httpx.ConnectError, httpx.ConnectTimeout) as error:
        why = f"Nothing answers at {without_login(model.base_url)} ({str(error) or 'it timed out'})."
        raise SetupError(f"{why} Start the model server, or correct the URL.") from None
    except httpx.HTTPError:
        # Something is there, and the job's own call will tell more.
        return
