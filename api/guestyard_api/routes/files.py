"""A job's files: by key, by its read-only link, or by a signed link to one download."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import IO, Annotated

from fastapi import APIRouter, Query

from guestyard.links import PREFIX, zip_name
from guestyard.saves.exports import write_bundle, write_diff, zip_chunks
from guestyard.saves.records import EXECUTABLE, FOLDER, Entry
from guestyard.saves.workspace import in_thread
from guestyard.types.errors import NotFoundError
from guestyard.types.files import JobFile, JobFiles
from guestyard.types.jobs import Job
from guestyard.types.spec import Save
from guestyard.types.text import storable
from guestyard_api.web.auth import OwnJob
from guestyard_api.web.downloads import Download, ZipDownload, headers_for, made_on_request
from guestyard_api.web.links import Linked
from guestyard_api.web.services import Provided, Services
from guestyard_api.web.viewing import Viewed, ViewedJob

router = APIRouter()

Token = Annotated[str, Query()]


@router.get("/v1/jobs/{job_id}/files")
async def list_files(view: Viewed, services: Provided) -> JobFiles:
    """As of the job's last save."""
    job, links = await services.saves.opened(view.job), view.links
    now = await _entries(services, job.saved)
    before = now if job.base == job.saved else await _entries(services, job.base)
    files = {path: entry for path, entry in now.items() if entry.mode != FOLDER}
    urls = await links.sign_all("file", job, list(files))
    return JobFiles(
        files=[
            _described(each, before.get(each.path), url)
            for each, url in zip(files.values(), urls, strict=True)
        ],
        empty_folders=[path for path in now if path not in files],
        deleted=[path for path, entry in before.items() if entry.mode != FOLDER and path not in files],
        commit=job.saved and job.saved.commit,
        zip_url=(await links.fill(job)).files_url,
        note=job.files_note,
    )


@router.get("/v1/jobs/{job_id}/files.zip", response_class=ZipDownload)
async def get_zip(job: ViewedJob, services: Provided) -> ZipDownload:
    reader = services.saves.reader
    save = await in_thread(reader.snapshot, await _last_save(services, job))
    chunks = zip_chunks(reader, save.manifest, list(save.entries.values()))
    return ZipDownload(chunks, headers=headers_for(zip_name(job)))


@router.get("/v1/jobs/{job_id}/files/{path:path}", response_class=Download)
async def get_file(path: str, job: ViewedJob, services: Provided) -> Download:
    """A symlink gives its target as text."""
    reader = services.saves.reader
    manifest = await services.saves.stores.manifest(await _last_save(services, job))

    def find() -> tuple[Entry, Iterator[bytes]]:
        entry = reader.find(manifest, path) or reader.find(manifest, path.replace("\\", "/"))
        if entry is None or entry.mode == FOLDER:
            raise NotFoundError(
                f"The job has no file with this path. GET /v1/jobs/{job.id}/files lists them."
            )
        return entry, reader.blocks(entry.content)

    entry, blocks = await in_thread(find)
    return Download(blocks, headers=headers_for(entry.path, entry.content.size))


@router.get("/v1/jobs/{job_id}/diff", response_class=Download)
async def get_diff(job: OwnJob, services: Provided) -> Download:
    """From the job's start to its last save, less ignored files, as a patch for `git apply`."""
    job, reader = await services.saves.opened(job), services.saves.reader

    def write(folder: Path, output: IO[bytes]) -> None:
        # A job that has not started has a save before it has a base.
        if job.saved and job.saved != job.base and job.started_at:
            before = reader.snapshot(job.base.id) if job.base else None
            # The user has an ignored file only if they sent it.
            sent = before.entries if before and job.source else {file.name for file in job.files}
            write_diff(reader, before, sent, reader.snapshot(job.saved.id), folder, output)

    return await made_on_request(services, f"{job.id}.patch", write)


@router.get("/v1/jobs/{job_id}/bundle", response_class=Download)
async def get_bundle(job: OwnJob, services: Provided) -> Download:
    """For `git fetch` or `git clone`. Its HEAD is the commit of the job's last save."""
    write = partial(write_bundle, services.saves.reader, await _last_save(services, job))
    return await made_on_request(services, f"{job.id}.bundle", write)


@router.get(f"{PREFIX}/zip/{{job_id}}/{{name}}", response_class=ZipDownload)
async def follow_zip_link(
    job_id: str, name: str, services: Provided, links: Linked, token: Token = ""
) -> ZipDownload:
    await links.verify(token, "zip", job_id, name)
    return await get_zip(await services.store.jobs.get(job_id), services)


@router.get(f"{PREFIX}/file/{{job_id}}/{{path:path}}", response_class=Download)
async def follow_file_link(
    job_id: str, path: str, services: Provided, links: Linked, token: Token = ""
) -> Download:
    await links.verify(token, "file", job_id, path)
    return await get_file(path, await services.store.jobs.get(job_id), services)


async def _last_save(services: Services, job: Job) -> str:
    if (saved := (await services.saves.opened(job)).saved) is None:
        why = job.files_note or ("It left none." if job.state.is_final else "It has saved none yet.")
        raise NotFoundError(f"The job has no files. {why}")
    return saved.id


async def _entries(services: Services, save: Save | None) -> dict[str, Entry]:
    return (await in_thread(services.saves.reader.snapshot, save.id)).entries if save else {}


def _described(entry: Entry, before: Entry | None, url: str) -> JobFile:
    executable = entry.mode == EXECUTABLE
    return JobFile(
        path=entry.path,
        size=entry.content.size,
        executable=executable,
        url=url,
        link=entry.link and storable(entry.link),
        changed=before is None or (before.content.oid, before.link) != (entry.content.oid, entry.link),
        mode_changed=executable != (before is not None and before.mode == EXECUTABLE),
    )
