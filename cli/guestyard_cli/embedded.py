"""The whole service inside one command, for one job. It joins no deployment, and leaves only a project."""

import fcntl
import re
import secrets
import tempfile
from collections.abc import AsyncIterator, Iterator
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager
from pathlib import Path

import httpx
from pydantic import SecretStr

from guestyard.client import AsyncClient
from guestyard.errors import SetupError
from guestyard.http import open_http
from guestyard.local_files import explained
from guestyard.logs import configure_logs
from guestyard.requests import PROJECT_NAME, PROJECT_RULE
from guestyard.settings import ApiSettings, KeySettings, ModelSettings, Settings
from guestyard.settings.blobs import BlobSettings
from guestyard.text import without_login
from guestyard_api.service import serve_api
from guestyard_cli.private_redis import find_server
from guestyard_cli.stores import throwaway_store
from guestyard_cli.terminal import notice
from guestyard_worker.service import WorkerService


@contextmanager
def _home_of(project: str, settings: Settings) -> Iterator[Path]:
    """A blob store for this project alone: a sweep here would empty one that a deployment uses."""
    if not re.fullmatch(PROJECT_NAME, project):
        raise SetupError(f"--project: {PROJECT_RULE}.")
    home = settings.data_dir / "run-projects" / project
    with explained("write in", home):
        home.mkdir(mode=0o700, parents=True, exist_ok=True)
        lock = (home / "lock").open("a")
    with lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise SetupError(f"Another run is using the project {project}. Wait until it ends.") from None
        notice(f"The project is kept in {home}.")
        yield home / "blobs"


def _for_one_job(settings: Settings, folder: Path, key: str, blobs: Path | None) -> Settings:
    return settings.model_copy(
        update={
            "data_dir": folder,
            "blobs": BlobSettings(folder=blobs),
            "api": ApiSettings(port=0),
            "worker": settings.worker.model_copy(update={"metrics_port": 0}),
            "keys": {"local": KeySettings(secret=SecretStr(key))},
        }
    )


@asynccontextmanager
async def embedded(settings: Settings, project: str | None = None) -> AsyncIterator[AsyncClient]:
    configure_logs(settings.log_level if "log_level" in settings.model_fields_set else "error")
    key = secrets.token_urlsafe(24)
    async with AsyncExitStack() as stack:
        folder = stack.enter_context(
            tempfile.TemporaryDirectory(prefix="guestyard-", ignore_cleanup_errors=True)
        )
        blobs = stack.enter_context(_home_of(project, settings)) if project else None
        settings = _for_one_job(settings, Path(folder).resolve(), key, blobs)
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
