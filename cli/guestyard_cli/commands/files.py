"""`files`: list or download what a job saved."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from guestyard.client.async_client import AsyncClient
from guestyard.client.local.files import place_in, replace_with_link
from guestyard.client.local.unpacking import mode_for
from guestyard.types.errors import SetupError
from guestyard.types.files import JobFiles
from guestyard_cli.display import render
from guestyard_cli.display.terminal import errors, notice, plain, print_json
from guestyard_cli.options import AsJson, Config, JobId, Key, Out, Url
from guestyard_cli.running.job_access import JobAccess, with_job
from guestyard_cli.running.taking import write_files


def files(
    job_id: JobId,
    paths: Annotated[
        list[str] | None, Argument(help="Download these files, to --out or else to the current folder.")
    ] = None,
    out: Out = None,
    as_zip: Annotated[
        Path | None, Option("--zip", help="Write all of the job's files to this zip file.")
    ] = None,
    config: Config = None,
    url: Url = None,
    key: Key = None,
    as_json: AsJson = False,
) -> None:
    """List a job's files, or download them."""

    async def work(job: JobAccess) -> JobFiles:
        listing = await job.client.files(job.id)
        if as_zip:
            await job.client.download_zip(job.id, as_zip)
        if paths:
            await _fetch_some(job.client, job.id, listing, paths, out or Path())
        elif out:
            errors.print(plain(await write_files(job, out)))
        return _without_links(listing) if job.is_embedded else listing

    listing = with_job(job_id, config, url, key, work)
    if as_json:
        print_json(listing)
    elif not (paths or out or as_zip):
        render.print_files(listing)
    if listing.note:
        notice(listing.note)


def _without_links(listing: JobFiles) -> JobFiles:
    """An embedded service's links die with this command."""
    unlinked = [file.model_copy(update={"url": ""}) for file in listing.files]
    return listing.model_copy(update={"files": unlinked, "zip_url": None})


async def _fetch_some(
    client: AsyncClient, job_id: str, listing: JobFiles, paths: list[str], out: Path
) -> None:
    known = {file.path: file for file in listing.files}
    for path in paths:
        file = known.get(path) or known.get(path.replace("\\", "/").removeprefix("./"))
        if file is None:
            raise SetupError(f"The job has no file {path}. `guestyard files {job_id}` lists them.")
        target = place_in(out, file.path)
        if file.link is None:
            mode = mode_for(file, target)
            await client.download(job_id, file.path, target, executable=file.executable, mode=mode)
        else:
            replace_with_link(target, file.link)
    errors.print(plain(f"Wrote {render.counted(len(paths), 'file')} in {out}."))
