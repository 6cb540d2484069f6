"""Brings what a person has pushed to Gitea into their project, as a job starts on it."""

import asyncio
from functools import partial

import structlog

from guestyard.saves.draft import Draft
from guestyard.saves.exports import BRANCH, load_history
from guestyard.saves.git import Git
from guestyard.saves.importing import take_commit, take_history
from guestyard.saves.records import Manifest, Snapshot
from guestyard.saves.stores import NewSave
from guestyard.saves.trees import as_latin_1, committed
from guestyard.saves.workspace import in_thread
from guestyard.settings import Settings
from guestyard.settings.files import FileSettings
from guestyard.settings.gitea import GiteaSettings
from guestyard_worker.gitea.api import GiteaError, open_api
from guestyard_worker.gitea.remote import Remote
from guestyard_worker.gitea.transport import Transport
from guestyard_worker.saves.history import History

log = structlog.get_logger()


async def catch_up(settings: Settings, history: History, head: Manifest) -> Manifest | None:
    """The save that takes them in. If that cannot be done, the job starts from the project as it is."""
    if not settings.gitea:
        return None
    git = Git(history.workspace.scratch() / "git")
    try:
        joined = await _fetch(settings, settings.gitea, history, head, git)
    except Exception as error:
        why = "It took longer than gitea.wait_seconds." if isinstance(error, TimeoutError) else str(error)
        log.warning(
            "gitea_commits_not_taken", error=why, exc_info=not isinstance(error, GiteaError | TimeoutError)
        )
        return None
    if not joined:
        return None
    before = await in_thread(history.saves.reader.snapshot, head.id)
    if (place := await history.place_after(before)).obstacle:
        return None
    log.info("gitea_commits_taken", commit=joined)
    return await history.make(history.plan(place, before), None, partial(_take, git, joined, before))


async def _fetch(
    settings: Settings, gitea: GiteaSettings, history: History, head: Manifest, git: Git
) -> str | None:
    await in_thread(git.create)
    async with asyncio.timeout(gitea.wait_seconds) as limit, open_api(gitea) as api:
        remote = await Remote.of(api, settings.namespace, history.job)
        transport = Transport(git, remote)
        if not await remote.find() or await transport.main() in (None, head.commit):
            return None
        # The time limit is for Gitea, and this is our own work.
        left = (limit.when() or 0) - asyncio.get_running_loop().time()
        limit.reschedule(None)
        await in_thread(load_history, history.saves.reader, head.id, git)
        limit.reschedule(asyncio.get_running_loop().time() + left)
        # So that Gitea sends only what is new.
        await transport.run("update-ref", BRANCH, head.commit)
        theirs = await transport.fetch_main()
        return theirs and await _join(transport, head.commit, theirs, settings.files)


def _take(git: Git, joined: str, before: Snapshot, draft: Draft) -> NewSave:
    """What no commit holds, such as ignored files, stays as it was."""
    in_commit = committed(before.entries.values(), before.details.only_in_commit)
    draft.keep(each for each in before.entries.values() if as_latin_1(each.path) not in in_commit)
    draft.details = before.details.model_copy(deep=True)
    take_history(draft, git, joined, without=[before.manifest.commit])
    commit = take_commit(draft, git, joined)
    # Whatever a person commits is tracked, though a .gitignore may name it.
    was = {path: each.version for path, each in before.entries.items()}
    draft.details.tracked += [
        path
        for path, each in draft.entries().items()
        if was.get(path) != each.version or not before.entries[path].ignored
    ]
    return draft.seal("", commit)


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
