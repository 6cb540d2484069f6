"""Brings what a person has pushed to Gitea into their project, as a job starts on it."""

import asyncio

import structlog

from guestyard.jobs import Job
from guestyard.settings import Settings
from guestyard.settings.files import FileSettings
from guestyard_worker.gitea.api import GiteaError, open_api
from guestyard_worker.gitea.remote import Remote
from guestyard_worker.gitea.transport import Transport
from guestyard_worker.keeping.repository import Repository
from guestyard_worker.keeping.workspace import in_thread

log = structlog.get_logger()


async def catch_up(settings: Settings, job: Job, repository: Repository) -> None:
    """If that cannot be done, the job starts from the project as it is, and its release says so."""
    if not (settings.gitea and job.project and repository.commit):
        return
    try:
        async with asyncio.timeout(settings.gitea.wait_seconds), open_api(settings.gitea) as api:
            remote = await Remote.of(api, settings.namespace, job)
            transport = Transport(repository.git, remote)
            theirs = await transport.fetch_main() if await remote.find() else None
            joined = theirs and await _join(transport, repository.commit, theirs, settings.files)
    except Exception as error:
        why = "It took longer than gitea.wait_seconds." if isinstance(error, TimeoutError) else str(error)
        log.warning(
            "gitea_commits_not_taken", error=why, exc_info=not isinstance(error, GiteaError | TimeoutError)
        )
        return
    if joined:
        await in_thread(repository.move_to, joined)
        log.info("gitea_commits_taken", commit=joined)


async def _join(transport: Transport, ours: str, theirs: str, limits: FileSettings) -> str | None:
    """A commit that includes both, or None if ours does."""
    if await transport.includes(ours, theirs):
        return None
    await _check_size(transport, theirs, limits)
    if await transport.includes(theirs, ours):
        return theirs
    tree = await transport.run("merge-tree", "--write-tree", ours, theirs)
    merge = await transport.run("commit-tree", "-p", ours, "-p", theirs, "-m", "Merge main from Gitea", tree)
    await _check_size(transport, merge, limits)
    return merge


async def _check_size(transport: Transport, commit: str, limits: FileSettings) -> None:
    """A project that is over a limit could never start a job again."""
    history = int(await transport.run("rev-list", "--objects", "--disk-usage", commit))
    # Half, which leaves the job room to add to it.
    if history > limits.history_mb << 19:
        raise GiteaError("Their history takes over half of files.history_mb.")
    entries = size = 0
    # As it comes, and with folders counted, because a few small objects can list a billion of either.
    async with transport.start("ls-tree", "-r", "-t", "--format=%(objectsize)", commit) as process:
        async for line in process.stdout or asyncio.StreamReader():
            entries += 1
            size += int(line) if line.strip().isdigit() else 0
            if entries > limits.job_files or size > limits.job_mb << 20:
                raise GiteaError("Their files are over files.job_files or files.job_mb.")
        if await process.wait():
            raise GiteaError("Their files cannot be listed. The worker needs git 2.38 or later.")
