"""The whole service inside one command. It joins no deployment, and its Redis ends with the command."""

import os
import secrets
import tempfile
import time
from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path

import httpx
from pydantic import SecretStr

from guestyard.blobs import Blobs
from guestyard.client.async_client import AsyncClient
from guestyard.common.http import open_http
from guestyard.common.logs import configure_logs
from guestyard.common.tasks import background, repeat
from guestyard.saves.expiry import remove_job
from guestyard.settings import ApiSettings, KeySettings, ModelSettings, Settings
from guestyard.settings.blobs import BlobSettings
from guestyard.store import Store, job_records
from guestyard.types.errors import SetupError
from guestyard.types.jobs import Job
from guestyard.types.text import without_login
from guestyard_api.service import serve_api
from guestyard_cli.display.terminal import notice
from guestyard_cli.embedded import folders as embedded_folders
from guestyard_cli.embedded.kept_jobs import KeptJob, KeptJobs
from guestyard_cli.embedded.private_redis import find_server
from guestyard_cli.embedded.stores import throwaway_store

RECORD_SECONDS = 1


def _with_blobs(settings: Settings, folder: Path | None, namespace: str) -> Settings:
    return settings.model_copy(update={"blobs": BlobSettings(folder=folder), "namespace": namespace})


@asynccontextmanager
async def _service(
    settings: Settings, jobs: Sequence[KeptJob] = (), *, worker: bool
) -> AsyncIterator[tuple[AsyncClient, Store]]:
    configure_logs(settings.log_level if "log_level" in settings.model_fields_set else "error")
    key = secrets.token_urlsafe(24)
    async with AsyncExitStack() as stack:
        folder = stack.enter_context(
            tempfile.TemporaryDirectory(prefix="guestyard-", ignore_cleanup_errors=True)
        )
        changes = {
            "data_dir": Path(folder).resolve(),
            "api": ApiSettings(port=0),
            "worker": settings.worker.model_copy(update={"metrics_port": 0}),
            "keys": {"local": KeySettings(secret=[SecretStr(key)])},
        }
        settings = settings.model_copy(update=changes)
        store = await stack.enter_async_context(throwaway_store(settings))
        if worker:
            # Imported here, so that a command that only reads starts sooner.
            from guestyard_worker.service import WorkerService

            redis = (
                "a private redis-server"
                if find_server()
                else "fakeredis, because no redis-server is installed"
            )
            notice(f"Running embedded, on {redis}.")
            await stack.enter_async_context(
                WorkerService(settings, store, tethered=True).running(destroy="all")
            )
        url = await stack.enter_async_context(serve_api(settings, store))
        for kept in jobs:
            await job_records.restore(store.backend, kept.record)
        yield await stack.enter_async_context(AsyncClient(url, key)), store


@asynccontextmanager
async def embedded(settings: Settings) -> AsyncIterator[AsyncClient]:
    """Runs jobs, and leaves nothing of them."""
    async with _service(_with_blobs(settings, None, settings.namespace), worker=True) as (client, _):
        yield client


@asynccontextmanager
async def embedded_and_kept(
    settings: Settings, project: str | None, followed: KeptJob | None, work_tree: Path | None
) -> AsyncIterator[AsyncClient]:
    """Runs jobs, and keeps their records and files for later commands."""
    kept_jobs = KeptJobs(settings)
    async with AsyncExitStack() as stack:
        if project:
            home = embedded_folders.project_folder(settings, project, work_tree)
            blobs = home / "blobs"
            if followed and followed.blobs != blobs:
                raise SetupError(
                    f"An embedded job can be followed into {project} only if it ran on that project."
                )
            stack.enter_context(embedded_folders.locked(home))
            notice(f"The project is kept in {home}.")
        else:
            blobs = followed.blobs if followed else kept_jobs.folder / "blobs"
        embedded_folders.make_private(kept_jobs.folder)
        settings = _with_blobs(settings, blobs, followed.namespace if followed else settings.namespace)
        earlier = kept_jobs.line_of(followed) if followed else []
        client, store = await stack.enter_async_context(_service(settings, earlier, worker=True))
        await _remove_expired(settings, kept_jobs)
        recorder = _Recorder(settings, store, kept_jobs, blobs)
        stack.push_async_callback(recorder.close)
        # As the job goes too, so that its last save outlives a command that is killed.
        await stack.enter_async_context(background(repeat("records", recorder.record, RECORD_SECONDS)))
        yield client


@asynccontextmanager
async def serving_job(settings: Settings, kept: KeptJob) -> AsyncIterator[AsyncClient]:
    """An API with no worker, from which a kept job's files can be read."""
    settings, line = _with_blobs(settings, kept.blobs, kept.namespace), KeptJobs(settings).line_of(kept)
    async with _service(settings, line, worker=False) as (client, _):
        yield client


@asynccontextmanager
async def serving_project(settings: Settings, home: Path) -> AsyncIterator[AsyncClient]:
    """An API with no worker, which has the embedded project in this folder."""
    async with _service(_with_blobs(settings, home / "blobs", settings.namespace), worker=False) as (
        client,
        _,
    ):
        yield client


async def _remove_expired(settings: Settings, kept_jobs: KeptJobs) -> None:
    for kept in kept_jobs.expired():
        await _remove(settings, kept)


async def delete_kept(settings: Settings, kept: KeptJob) -> None:
    if kept.is_running:
        raise SetupError("The command that runs this job has not ended. Wait for it, or stop it.")
    await _remove(settings, kept)


async def _remove(settings: Settings, kept: KeptJob) -> None:
    await remove_job(Blobs(_with_blobs(settings, kept.blobs, kept.namespace)), kept.job.id)
    KeptJobs(settings).remove(kept)


class _Recorder:
    def __init__(self, settings: Settings, store: Store, kept_jobs: KeptJobs, blobs: Path) -> None:
        self._settings = settings
        self._store = store
        self._kept_jobs = kept_jobs
        self._blobs = blobs
        self._recorded: dict[str, object] = {}

    async def record(self) -> None:
        for job in (await self._store.jobs.page()).jobs:
            progress = (job.state.is_final, job.ends_as, job.base, job.saved)
            if self._recorded.get(job.id) != progress:
                await self._keep(job)
                self._recorded[job.id] = progress

    async def close(self) -> None:
        await self.record()
        await Blobs(self._settings).uploads.remove(await job_records.upload_ids(self._store.backend))

    async def _keep(self, job: Job) -> None:
        end = job.finished_at or time.time() + job.limits.seconds
        if record := await job_records.read(self._store.backend, job.id):
            expires_at = end + self._settings.retention.job_seconds
            namespace = self._settings.namespace
            self._kept_jobs.put(
                KeptJob(
                    job=job_records.job_in(record),
                    record=record,
                    blobs=self._blobs,
                    namespace=namespace,
                    expires_at=expires_at,
                    run_by=None if job.has_ended else os.getpid(),
                )
            )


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
