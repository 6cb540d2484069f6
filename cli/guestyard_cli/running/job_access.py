"""Reaches a job by its id, whether a service has it or an embedded run kept it."""

import asyncio
import os
import shlex
from collections.abc import Awaitable, Callable
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from guestyard.client.async_client import AsyncClient
from guestyard.settings.loading import load_settings
from guestyard.types.text import without_login
from guestyard_cli.embedded.kept_jobs import KeptJob, KeptJobs
from guestyard_cli.options import client_for, names_a_service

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
    return ("--config", str(config)) if config and str(config) != os.environ.get("GUESTYARD_CONFIG") else ()


def find_kept(job_id: str, config: Path | None, url: str | None, key: str | None) -> KeptJob | None:
    """None if the job is to be looked for on a service."""
    if url:
        return None
    kept_jobs = KeptJobs(load_settings(config))
    return kept_jobs.find(job_id) if names_a_service(config, url, key) else kept_jobs.get(job_id)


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
            return await work(JobAccess(client, job_id, kept is not None, options_to_repeat(config, url)))

    return asyncio.run(run())
