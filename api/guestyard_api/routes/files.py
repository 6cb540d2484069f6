"""A job's files: by key, by its read-only link, or by a signed link to one download."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import IO, Annotated

from fastapi import APIRouter, Query

from guestyard.links import PREFIX, zip_name
from guestyard.saves.exports import write_bundle, write_diff, zip_chunks
from guestyard.saves.records import EXECUTABLE, FOLDER, Entry, Snapshot
from guestyard.saves.workspace import in_thread
from guestyard.types.errors import ForbiddenError, NotFoundError
from guestyard.types.files import JobFile, JobFiles
from guestyard.types.jobs import Job
from guestyard.types.spec import Save
from guestyard.types.text import storable
from guestyard_api.web.auth import Owner, OwnJob
from guestyard_api.web.downloads import Download, ZipDownload, headers_for, made_on_request
from guestyard_api.web.links import Linked
from guestyard_api.web.services import Provided, Services
from guestyard_api.web.viewing import Viewed

router = APIRouter()

Token = Annotated[str, Query()]
_ONLY_THE_OWNER = "downloading it needs the key of whoever gave that secret"


@router.get("/v1/jobs/{job_id}/files")
async def list_files(view: Viewed, services: Provided) -> JobFiles:
    """As of the job's last save."""
    job, links = await services.saves.opened(view.job), view.links
    save = await _snapshot(services, job.saved)
    base = save if job.base == job.saved else await _snapshot(services, job.base)
    now, before = (_as_seen(each, job, view.viewer).entries if each else {} for each in (save, base))
    withheld = save.details.withheld if save else set()
    files = {path: entry for path, entry in now.items() if entry.mode != FOLDER}
    urls = await links.sign_all("file", job, list(files))
    return JobFiles(
        files=[
            _described(each, before.get(each.path), url, each.path in withheld)
            for each, url in zip(files.values(), urls, strict=True)
        ],
        empty_folders=[path for path in now if path not in files],
        deleted=[
            path
            for path, entry in before.items()
            if entry.mode != FOLDER and path not in files and path not in withheld
        ],
        commit=job.saved and job.saved.commit,
        zip_url=(await links.fill(job)).files_url,
        note=job.files_note,
    )


@router.get("/v1/jobs/{job_id}/files.zip", response_class=ZipDownload)
async def get_zip(view: Viewed, services: Provided) -> ZipDownload:
    return await _zip(services, view.job, view.viewer)


async def _zip(services: Services, job: Job, viewer: str | None) -> ZipDownload:
    reader = services.saves.reader
    save = _as_seen(await in_thread(reader.snapshot, await _last_save(services, job)), job, viewer)
    chunks = zip_chunks(reader, save.manifest, list(save.entries.values()))
    return ZipDownload(chunks, headers=headers_for(zip_name(job)))


@router.get("/v1/jobs/{job_id}/files/{path:path}", response_class=Download)
async def get_file(path: str, view: Viewed, services: Provided) -> Download:
    """A symlink gives its target as text."""
    return await _file(services, view.job, view.viewer, path)


async def _file(services: Services, job: Job, viewer: str | None, path: str) -> Download:
    reader = services.saves.reader
    manifest = await services.saves.stores.manifest(await _last_save(services, job))

    def find() -> tuple[Entry, Iterator[bytes]]:
        entry = reader.find(manifest, path) or reader.find(manifest, path.replace("\\", "/"))
        if entry is None or entry.mode == FOLDER:
            raise NotFoundError(
                f"The job has no file with this path. GET /v1/jobs/{job.id}/files lists them."
            )
        is_limited = manifest.holds_secrets and not _gets_secrets(job, viewer)
        if is_limited and entry.path in reader.snapshot(manifest.id).details.withheld:
            raise ForbiddenError(f"This file holds a secret, so {_ONLY_THE_OWNER}.")
        return entry, reader.blocks(entry.content)

    entry, blocks = await in_thread(find)
    return Download(blocks, headers=headers_for(entry.path, entry.content.size))


@router.get("/v1/jobs/{job_id}/diff", response_class=Download)
async def get_diff(job: OwnJob, services: Provided, caller: Owner) -> Download:
    """From the job's start to its last save, less ignored files, as a patch for `git apply`."""
    job, reader = await services.saves.opened(job), services.saves.reader

    def write(folder: Path, output: IO[bytes]) -> None:
        # A job that has not started has a save before it has a base.
        has_started = job.base if job.source and job.source.git else job.started_at
        if job.saved and job.saved != job.base and has_started:
            before = _as_seen(reader.snapshot(job.base.id), job, caller.owner) if job.base else None
            # The user has an ignored file only if they sent it.
            sent = before.entries if before and job.source else {file.name for file in job.files}
            after = reader.snapshot(job.saved.id)
            # For anyone else those files stay ignored, so that the patch does not delete them.
            after = after.shown(with_secrets=True) if _gets_secrets(job, caller.owner) else after
            write_diff(reader, before, sent, after, folder, output)

    return await made_on_request(services, f"{job.id}.patch", write)


@router.get("/v1/jobs/{job_id}/bundle", response_class=Download)
async def get_bundle(job: OwnJob, services: Provided, caller: Owner) -> Download:
    """For `git fetch` or `git clone`. Its HEAD is the commit of the job's last save."""
    if job.saved and job.saved.holds_secrets and not _gets_secrets(job, caller.owner):
        raise ForbiddenError(f"This job's commits may hold a secret, so {_ONLY_THE_OWNER}.")
    write = partial(write_bundle, services.saves.reader, await _last_save(services, job))
    return await made_on_request(services, f"{job.id}.bundle", write)


@router.get(f"{PREFIX}/zip/{{job_id}}/{{name}}", response_class=ZipDownload)
async def follow_zip_link(
    job_id: str, name: str, services: Provided, links: Linked, token: Token = ""
) -> ZipDownload:
    await links.verify(token, "zip", job_id, name)
    return await _zip(services, await services.store.jobs.get(job_id), None)


@router.get(f"{PREFIX}/file/{{job_id}}/{{path:path}}", response_class=Download)
async def follow_file_link(
    job_id: str, path: str, services: Provided, links: Linked, token: Token = ""
) -> Download:
    await links.verify(token, "file", job_id, path)
    return await _file(services, await services.store.jobs.get(job_id), None, path)


async def _last_save(services: Services, job: Job) -> str:
    if (saved := (await services.saves.opened(job)).saved) is None:
        why = job.files_note or ("It left none." if job.outcome else "It has saved none yet.")
        raise NotFoundError(f"The job has no files. {why}")
    return saved.id


async def _snapshot(services: Services, save: Save | None) -> Snapshot | None:
    return await in_thread(services.saves.reader.snapshot, save.id) if save else None


def _gets_secrets(job: Job, viewer: str | None) -> bool:
    """A link does not, and neither does the caller of an agent that runs as its author."""
    return viewer is not None and job.run_as in (None, viewer)


def _as_seen(save: Snapshot, job: Job, viewer: str | None) -> Snapshot:
    return save.shown(with_secrets=_gets_secrets(job, viewer))


def _described(entry: Entry, before: Entry | None, url: str, holds_secret: bool) -> JobFile:
    executable = entry.mode == EXECUTABLE
    return JobFile(
        path=entry.path,
        size=entry.content.size,
        executable=executable,
        url=url,
        link=entry.link and storable(entry.link),
        changed=before is None or (before.content.oid, before.link) != (entry.content.oid, entry.link),
        holds_secret=holds_secret,
        mode_changed=executable != (before is not None and before.mode == EXECUTABLE),
    )
