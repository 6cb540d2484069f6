"""A job's files: by key, by its read-only link, or by a signed link to one download."""

import re
import zlib
from collections.abc import AsyncIterator
from typing import Annotated
from urllib.parse import quote

from fastapi import APIRouter, Query
from fastapi.responses import StreamingResponse

from guestyard.blobs import CHUNK_BYTES
from guestyard.errors import NotFoundError
from guestyard.files import ZIP_INDEX, JobFile, JobFiles, ZipMember
from guestyard.jobs import Job, Save
from guestyard.links import PREFIX, zip_name
from guestyard_api.links import Linked
from guestyard_api.services import Provided, Services
from guestyard_api.viewing import Viewed, ViewedJob

router = APIRouter()

Token = Annotated[str, Query()]
# A guest made these bytes, so no browser may show or run them as ours.
_HEADERS = {
    "X-Content-Type-Options": "nosniff",
    "Content-Security-Policy": "sandbox; default-src 'none'",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "private, no-cache",
}


class Download(StreamingResponse):
    media_type = "application/octet-stream"


class ZipDownload(StreamingResponse):
    media_type = "application/zip"


@router.get("/v1/jobs/{job_id}/files")
async def list_files(view: Viewed, services: Provided) -> JobFiles:
    """As of the job's last save."""
    job, links = view.job, view.links
    members = await _members(services, job)
    urls = await links.sign_all("file", job, [member.path for member in members])
    return JobFiles(
        files=[JobFile(**member.model_dump(), url=url) for member, url in zip(members, urls, strict=True)],
        commit=job.saved and job.saved.commit,
        zip_url=(await links.fill(job)).files_url,
        note=job.files_note,
    )


@router.get("/v1/jobs/{job_id}/files.zip", response_class=ZipDownload)
async def get_zip(job: ViewedJob, services: Provided) -> ZipDownload:
    saved = _saved(job)
    chunks = await services.blobs.of_job(job.id).open(saved.zip_blob)
    return ZipDownload(chunks, headers=_headers(zip_name(job)))


@router.get("/v1/jobs/{job_id}/files/{path:path}", response_class=Download)
async def get_file(path: str, job: ViewedJob, services: Provided) -> Download:
    saved, members = _saved(job), {member.path: member for member in await _members(services, job)}
    member = members.get(path) or members.get(path.replace("\\", "/"))
    if member is None:
        raise NotFoundError(f"The job has no file with this path. GET /v1/jobs/{job.id}/files lists them.")
    deflated = await services.blobs.of_job(job.id).open(saved.zip_blob, member.span)
    headers = _headers(member.path) | {"Content-Length": str(member.size)}
    return Download(_inflated(deflated), headers=headers)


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


def _saved(job: Job) -> Save:
    if job.saved is None:
        why = job.files_note or ("It left none." if job.state.is_final else "It has saved none yet.")
        raise NotFoundError(f"The job has no files. {why}")
    return job.saved


async def _members(services: Services, job: Job) -> list[ZipMember]:
    if job.saved is None:
        return []
    return ZIP_INDEX.validate_json(await services.blobs.of_job(job.id).read(job.saved.index_blob))


def _headers(path: str) -> dict[str, str]:
    name = re.split(r"[/\\]", path)[-1]
    plain = re.sub(r"[^A-Za-z0-9 ._-]", "_", name)
    disposition = f"attachment; filename=\"{plain}\"; filename*=UTF-8''{quote(name, safe='')}"
    return _HEADERS | {"Content-Disposition": disposition}


async def _inflated(deflated: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
    inflater = zlib.decompressobj(-zlib.MAX_WBITS)
    async for data in deflated:
        while data:
            yield inflater.decompress(data, CHUNK_BYTES)
            data = inflater.unconsumed_tail
    yield inflater.flush()
