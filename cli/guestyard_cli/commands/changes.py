"""`diff`, `apply` and `bundle`: take a job's change back."""

import shutil
import sys
from pathlib import Path
from typing import IO, Annotated

from typer import Argument, Exit, Option

from guestyard_cli.display.terminal import errors, notice, output, plain
from guestyard_cli.options import Branch, Config, JobId, Key, Url
from guestyard_cli.running.job_access import JobAccess, with_job
from guestyard_cli.running.taking import NotAppliedError, apply_change, check_target, patch_of

_STYLES = {"+": "green", "-": "red", "@": "cyan", "d": "bold"}
# `plain` would drop a colour code and take a carriage return for a line end. In a patch both are content.
_SPELLED_OUT = str.maketrans({"\x1b": r"\x1b", "\r": r"\r"})


def diff(job_id: JobId, config: Config = None, url: Url = None, key: Key = None) -> None:
    """Print a job's change as a patch for `git apply`."""

    async def work(job: JobAccess) -> IO[bytes]:
        async with patch_of(job) as patch:
            # It stays readable once it is deleted, so a pager does not keep an embedded service waiting.
            return patch.open("rb")

    with with_job(job_id, config, url, key, work) as patch:
        if sys.stdout.isatty():
            for line in patch:
                text = line.removesuffix(b"\n").decode(errors="backslashreplace").translate(_SPELLED_OUT)
                output.print(plain(text, _STYLES.get(text[:1], "")))
        else:
            shutil.copyfileobj(patch, sys.stdout.buffer)
            sys.stdout.buffer.flush()


def apply(
    job_id: JobId,
    folder: Annotated[Path, Option("--dir", help="The folder to change.")] = Path(),
    branch: Branch = None,
    config: Config = None,
    url: Url = None,
    key: Key = None,
) -> None:
    """Apply a job's change to a folder. If any part does not apply, nothing is changed."""
    check_target(folder, branch)

    async def work(job: JobAccess) -> str:
        if not (state := (await job.client.get(job.id)).state).is_final:
            notice(f"The job is {state}, so this is its change as of its last save.")
        return await apply_change(job, folder, branch)

    try:
        errors.print(plain(with_job(job_id, config, url, key, work)))
    except NotAppliedError as error:
        errors.print(plain(str(error), "red"))
        raise Exit(1) from None


def bundle(
    job_id: JobId,
    file: Annotated[Path, Argument(help="The bundle file to write.")],
    config: Config = None,
    url: Url = None,
    key: Key = None,
) -> None:
    """Write a job's commits, branches and tags as a bundle, for `git clone` or `git fetch`."""
    with_job(job_id, config, url, key, lambda job: job.client.download_bundle(job.id, file))
    errors.print(plain(f"Wrote {file}."))
