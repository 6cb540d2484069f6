"""The ways to take a job's work onto this machine. Each returns what to tell the user."""

import asyncio
import tempfile
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

from guestyard.client.local.branches import changes_in_submodules, make_branch, repository_for_branch
from guestyard.client.local.git import Repository
from guestyard.client.local.patches import PatchError, apply_patch, changes_in, is_applied
from guestyard.types.errors import GuestyardError, SetupError
from guestyard.types.text import one_line
from guestyard_cli.display.render import counted, some_of, summary_of
from guestyard_cli.running.job_access import SHORT_ID, JobAccess

_NO_CHANGE = "The job changed nothing, apart from any files that git ignores."


class NotAppliedError(GuestyardError):
    """The job's change does not fit the folder. The message says how else to get it."""


@asynccontextmanager
async def patch_of(job: JobAccess) -> AsyncIterator[Path]:
    with tempfile.TemporaryDirectory(prefix="guestyard-") as folder:
        patch = Path(folder, "change.patch").absolute()
        await job.client.download_diff(job.id, patch)
        yield patch


async def write_files(job: JobAccess, out: Path) -> str:
    done = await job.client.download_into(job.id, out)
    lines = [f"Wrote {counted(len(done.written), 'file')} in {out}."]
    if done.same:
        lines[0] += f" It already had {len(done.same)}."
    if done.edited:
        lines.append(f"Your version stays, because the job did not change these: {some_of(done.edited)}.")
    if done.deleted:
        lines.append(f"The job deleted these, and they are still in {out}: {some_of(done.deleted)}.")
    return "\n".join(lines)


async def keep_in_new_folder(job: JobAccess) -> str | None:
    listing = await job.client.files(job.id)
    if not any(file.changed for file in listing.files):
        return None
    folder = Path(f"guestyard-{job.id[:SHORT_ID]}")
    done = await job.client.download_into(job.id, folder, only_changed=True)
    return f"Kept the {counted(len(done.written), 'file')} that the job made or changed in {folder}."


async def describe_change(job: JobAccess, folder: Path | None, branch: str | None) -> str:
    """`folder` is where it could be applied, if there is such a place."""
    async with patch_of(job) as patch:
        changes = changes_in(patch)
    if not changes:
        return _NO_CHANGE
    if folder is None:
        take = job.command("files", "--out", "FOLDER")
    else:
        take = job.command("apply", *_dir_option(folder), *(("--branch", branch) if branch else ()))
    return "\n".join(
        [
            f"The job changed {counted(len(changes), 'file')}:",
            summary_of(changes),
            f"To read the change:  {job.command('diff')}",
            f"To take it:          {take}",
            f"To go on from it:    {job.command('run --follow', 'TASK')}",
        ]
    )


def check_target(folder: Path, branch: str | None) -> None:
    if not folder.is_dir():
        raise SetupError(f"{folder} is not a folder, so a change cannot be applied to it.")
    if branch is not None:
        repository_for_branch(folder, branch)


async def apply_change(job: JobAccess, folder: Path, branch: str | None) -> str:
    async with patch_of(job) as patch:
        try:
            if branch is not None:
                return await _onto_branch(job, folder, branch, patch)
            changes = await asyncio.to_thread(apply_patch, patch, folder)
        except PatchError as error:
            if branch is None and is_applied(patch, folder):
                raise NotAppliedError(f"{error}\nThe folder seems to have this change already.") from None
            raise NotAppliedError(f"{error}\n{await _other_ways(job, folder, branch)}") from None
    if not changes:
        return _NO_CHANGE
    return (
        f"Applied the change to {counted(len(changes), 'file')} in {folder.resolve()}:\n{summary_of(changes)}"
    )


async def _onto_branch(job: JobAccess, folder: Path, branch: str, patch: Path) -> str:
    asked = await job.client.get(job.id)
    if asked.saved is None:
        return _NO_CHANGE
    # A bundle lacks the files that hold a secret, so its commits would delete them.
    bundle = None if asked.saved.holds_secrets else patch.with_name("job.bundle")
    if bundle:
        await job.client.download_bundle(job.id, bundle)
    title = asked.task or ("Run a manual job" if asked.manual else "Run a script")
    message = f"{one_line(title, 72)}\n\nGuestyard job {job.id}"
    count = await asyncio.to_thread(make_branch, folder, branch, bundle, patch, message)
    made = f"Made the branch {branch}, with {counted(count, 'new commit')}. Your work tree is as it was."
    newest = f"refs/heads/{branch}" if count else "HEAD"
    if patch.stat().st_size and (missing := changes_in_submodules(folder, newest, patch)):
        raise NotAppliedError(
            f"{made if count else 'No branch was made.'}\n"
            f"A branch cannot hold the job's changes inside submodules: {some_of(missing)}.\n"
            f"To get the whole change in your work tree: {job.command('apply', *_dir_option(folder))}"
        )
    return made if count else f"There is nothing new to put on a branch, so {branch} was not made."


async def _other_ways(job: JobAccess, folder: Path, branch: str | None) -> str:
    ways = [job.command("files", "--out", "FOLDER"), job.command("bundle", "FILE")]
    if branch is None and (repository := Repository.around(folder)) and not repository.prefix:
        ways.insert(0, job.command("apply", *_dir_option(folder), "--branch", "NAME"))
    text = "\n  ".join(["The job still has its work. To get it another way:", *ways])
    if earlier := (await job.client.get(job.id)).follows:
        return f"This change builds on that of the job {earlier}, which must be applied first.\n{text}"
    return text


def _dir_option(folder: Path) -> tuple[str | Path, ...]:
    return () if folder.resolve() == Path.cwd() else ("--dir", folder)
