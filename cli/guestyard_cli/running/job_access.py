"""Reaches a job by its id, whether a service has it or an embedded run kept it."""

import asyncio
import os
import re
import shlex
from collections.abc import Awaitable, Callable
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from guestyard.client.async_client import AsyncClient
from guestyard.settings.loading import load_settings
from guestyard.types.errors import JobNotFoundError, SetupError, UnreachableError
from guestyard.types.text import without_login
from guestyard_cli.display.terminal import notice
from guestyard_cli.embedded.kept_jobs import KeptJob, KeptJobs
from guestyard_cli.options import client_for, is_found, names_a_service

SHORT_ID = 8

T = TypeVar("T")


@dataclass(frozen=True)
class JobAccess:
    client: AsyncClient
    id: str
    is_embedded: bool
    # What another command needs on its line to find the job.
    options: tuple[str, ...] = ()

    def command(self, name: str, *arguments: str | Path) -> str:
        """A command on this job, for the user to copy."""
        job = self.id[:SHORT_ID] if self.is_embedded else self.id
        return shlex.join(["guestyard", *name.split(), job, *map(str, arguments), *self.options])


def options_to_repeat(config: Path | None, url: str | None) -> tuple[str, ...]:
    """Those that did not come from the environment. Never the key."""
    if url:
        return () if url == os.environ.get("GUESTYARD_URL") else ("--url", without_login(url))
    is_implied = is_found(config) or str(config) == os.environ.get("GUESTYARD_CONFIG")
    return ("--config", str(config)) if config and not is_implied else ()


def find_kept(job_id: str, config: Path | None, url: str | None, key: str | None) -> KeptJob | None:
    """None if the job is to be looked for on a service."""
    if url:
        return None
    kept_jobs = KeptJobs(load_settings(config))
    if not names_a_service(config, url, key):
        return kept_jobs.get(job_id)
    kept = kept_jobs.find(job_id)
    # A longer start is unique but for a rare chance, and is not worth a wait for a service that is away.
    if kept and len(job_id.strip()) < SHORT_ID and _is_on_service(job_id, config, key):
        raise SetupError(
            f"Both an embedded job and a job on the service start with {job_id}. Give more of the id."
        )
    return kept


def _is_on_service(start: str, config: Path | None, key: str | None) -> bool:
    try:
        page = call(
            client_for(config, None, key), lambda client: client.jobs(id_prefix=start.strip().lower())
        )
    except (SetupError, UnreachableError):
        # The settings may be only for embedded runs, with no key and no service.
        return False
    return bool(page.jobs or page.next)


def call(client: AsyncClient, work: Callable[[AsyncClient], Awaitable[T]]) -> T:
    async def run() -> T:
        async with client:
            return await work(client)

    return asyncio.run(run())


async def whole_id(client: AsyncClient, start: str) -> str:
    """The id of the one job on the service whose id starts like this."""
    start = start.strip().lower()
    if not re.fullmatch(r"[0-9a-f]{1,31}", start):
        return start
    page = await client.jobs(id_prefix=start, limit=2)
    found = page.jobs
    while page.next and len(found) < 2:
        page = await client.jobs(id_prefix=start, limit=2, cursor=page.next)
        found += page.jobs
    if len(found) > 1:
        raise SetupError(f"The ids of several jobs start with {start}. Give more of the id.")
    if not found:
        raise JobNotFoundError
    return found[0].id


def on_service(
    job_id: str,
    config: Path | None,
    url: str | None,
    key: str | None,
    work: Callable[[AsyncClient, str], Awaitable[T]],
) -> T:
    """For what only a service can do with a job. `work` gets the job's whole id."""

    async def run(client: AsyncClient) -> T:
        return await work(client, await whole_id(client, job_id))

    return call(client_for(config, url, key), run)


def listed(
    what: str,
    service: tuple[Path | None, str | None, str | None],
    from_service: Callable[[AsyncClient], Awaitable[T]],
    from_embedded_runs: Callable[[], T],
    *,
    only_embedded: bool,
) -> T:
    """`service` is the settings file, the URL and the key. A file that was only found may have none."""
    if only_embedded:
        return from_embedded_runs()
    why = "No service is named"
    if names_a_service(*service):
        client = client_for(*service)
        try:
            return call(client, from_service)
        except UnreachableError:
            if not is_found(service[0]) or any(service[1:]):
                raise
            why = f"No service answers at {client.url}"
    notice(f"{why}, so these are the {what} of embedded runs.")
    return from_embedded_runs()


def with_job(
    job_id: str,
    config: Path | None,
    url: str | None,
    key: str | None,
    work: Callable[[JobAccess], Awaitable[T]],
) -> T:
    service: AbstractAsyncContextManager[AsyncClient]
    if kept := find_kept(job_id, config, url, key):
        from guestyard_cli.embedded.service import serving_job

        service, job_id = serving_job(load_settings(config), kept), kept.job.id
    else:
        service = client_for(config, url, key)

    async def run() -> T:
        async with service as client:
            found = await whole_id(client, job_id)
            return await work(JobAccess(client, found, kept is not None, options_to_repeat(config, url)))

    return asyncio.run(run())
