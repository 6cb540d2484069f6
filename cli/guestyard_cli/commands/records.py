"""`transcript`, `delete`, `usage` and `forget`: what a service keeps of jobs and of their owners."""

import asyncio
import sys
from typing import Annotated

from typer import Argument, Option, confirm

from guestyard.client.async_client import AsyncClient
from guestyard.settings.loading import load_settings
from guestyard.types.errors import SetupError
from guestyard.types.text import printable
from guestyard_cli.commands.jobs import print_as
from guestyard_cli.display import render
from guestyard_cli.display.terminal import errors, plain
from guestyard_cli.display.transcripts import print_transcript
from guestyard_cli.embedded.kept_jobs import KeptJob
from guestyard_cli.options import AsJson, Config, JobId, Key, Owner, Url, client_for
from guestyard_cli.running.job_access import call, find_kept, on_service


def transcript(
    job_id: JobId, config: Config = None, url: Url = None, key: Key = None, as_json: AsJson = False
) -> None:
    """Print all that was said and run in a job."""
    if find_kept(job_id, config, url, key):
        raise SetupError("An embedded run keeps no transcript. A job that `guestyard up` has run has one.")
    print_as(on_service(job_id, config, url, key, AsyncClient.transcript), print_transcript, as_json)


def delete(
    job_ids: Annotated[
        list[str], Argument(metavar="JOB...", help="The jobs' ids, or a unique start of each.")
    ],
    config: Config = None,
    url: Url = None,
    key: Key = None,
) -> None:
    """Delete finished jobs for good, with their transcripts and files. Projects keep their files."""
    # All are found before any goes, or deleting one could make the start of several ids unique.
    found: dict[str, KeptJob | None] = {}
    for start in job_ids:
        kept = find_kept(start, config, url, key)
        found[kept.job.id if kept else on_service(start, config, url, key, AsyncClient.get).id] = kept
    for job_id, kept in found.items():
        if kept:
            from guestyard_cli.embedded.service import delete_kept

            asyncio.run(delete_kept(load_settings(config), kept))
        else:
            on_service(job_id, config, url, key, AsyncClient.delete)
        errors.print(plain(f"Deleted {job_id}."))


def usage(
    owner: Owner = None,
    storage: Annotated[bool, Option(help="Add up the storage, which is slow if there are many jobs.")] = True,
    config: Config = None,
    url: Url = None,
    key: Key = None,
    as_json: AsJson = False,
) -> None:
    """Show jobs, guest time, tokens, cost and storage: your own, or every owner's for an admin."""
    report = call(client_for(config, url, key), lambda client: client.usage(owner=owner, storage=storage))
    print_as(report, render.print_usage, as_json)


def forget(
    owner: Annotated[str, Argument(help="A key's name, or KEY/USER for a gateway's user.")],
    yes: Annotated[
        bool, Option("--yes", help="Do not ask for confirmation. Without a terminal, it never asks.")
    ] = False,
    config: Config = None,
    url: Url = None,
    key: Key = None,
    as_json: AsJson = False,
) -> None:
    """Cancel an owner's jobs and remove all of their data for good, as an admin."""
    if not yes and sys.stdin is not None and sys.stdin.isatty():
        what = "jobs, projects, Gitea repositories, uploads, saved agents and usage"
        confirm(f"Remove all {what} of {printable(owner)}, for good?", abort=True, err=True)
    print_as(
        call(client_for(config, url, key), lambda client: client.forget(owner)),
        render.print_forgotten,
        as_json,
    )
