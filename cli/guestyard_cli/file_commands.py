"""`files`, and the two ends of `run --file` and `--out`."""

import asyncio
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from guestyard.client import AsyncClient
from guestyard.errors import SetupError
from guestyard.files import JobFiles
from guestyard.local_files import explained, open_to_upload, place_in
from guestyard_cli import render
from guestyard_cli.options import AsJson, Config, JobId, Key, Url, client_for
from guestyard_cli.terminal import errors, notice, plain, print_json

Inputs = Annotated[
    list[Path] | None, Option("--file", help="Put this file in the guest's project folder. Can be repeated.")
]
Out = Annotated[Path | None, Option("--out", help="Write the job's files in this folder.")]


def check_ends(inputs: Sequence[Path], out: Path | None) -> None:
    """Before the job starts, so that none is run whose files have nowhere to go."""
    for path in inputs:
        open_to_upload(path).close()
    if out:
        with explained("write in", out):
            out.mkdir(parents=True, exist_ok=True)
            tempfile.TemporaryFile(dir=out).close()


async def fetch_all(client: AsyncClient, job_id: str, out: Path) -> None:
    _say_written(len(await client.download_all(job_id, out)), out)


def _say_written(count: int, out: Path) -> None:
    errors.print(plain(f"Wrote {render.counted(count, 'file')} in {out}."))


def files(
    job_id: JobId,
    paths: Annotated[list[str] | None, Argument(help="Download these, to --out or else here.")] = None,
    out: Out = None,
    as_zip: Annotated[Path | None, Option("--zip", help="Write them all to this zip file.")] = None,
    config: Config = None,
    url: Url = None,
    key: Key = None,
    as_json: AsJson = False,
) -> None:
    """List a job's files, or download them."""

    async def work() -> JobFiles:
        async with client_for(config, url, key) as client:
            listing = await client.files(job_id)
            if as_zip:
                await client.download_zip(job_id, as_zip)
            if paths:
                await _fetch_some(client, job_id, listing, paths, out or Path())
            elif out:
                await fetch_all(client, job_id, out)
            return listing

    listing = asyncio.run(work())
    if as_json:
        print_json(listing)
    elif not (paths or out or as_zip):
        render.print_files(listing)
    if listing.note:
        notice(listing.note)


async def _fetch_some(
    client: AsyncClient, job_id: str, listing: JobFiles, paths: list[str], out: Path
) -> None:
    known = {file.path: file for file in listing.files}
    for path in paths:
        file = known.get(path) or known.get(path.replace("\\", "/").removeprefix("./"))
        if file is None:
            raise SetupError(f"The job has no file {path}. `guestyard files {job_id}` lists them.")
        await client.download(job_id, file.path, place_in(out, file.path), executable=file.executable)
    _say_written(len(paths), out)
