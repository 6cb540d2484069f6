"""Files that a job or a message can then name by id."""

import mimetypes
import re
import secrets
from collections.abc import AsyncIterator
from contextlib import suppress

from fastapi import APIRouter, HTTPException, Request

from guestyard.settings.files import FileSettings
from guestyard.types.errors import GuestyardError, InvalidRequestError, NotFoundError
from guestyard.types.paths import path_problem
from guestyard.types.spec import InputFile
from guestyard_api.web.auth import Owner
from guestyard_api.web.multipart import MAX_OVERHEAD_BYTES, FilePart
from guestyard_api.web.services import Provided, Services

router = APIRouter(prefix="/v1/uploads")

_ANY_TYPE = "application/octet-stream"
_SCHEMA = {
    "type": "object",
    "properties": {"file": {"type": "string", "format": "binary"}},
    "required": ["file"],
}
_BODY = {"requestBody": {"required": True, "content": {"multipart/form-data": {"schema": _SCHEMA}}}}


@router.post("", status_code=201, openapi_extra=_BODY)
async def upload_file(request: Request, services: Provided, caller: Owner) -> InputFile:
    """The `id` goes in a job's or a message's `files`."""
    part, upload_id, settings = FilePart(request), secrets.token_hex(16), services.settings.files
    most = settings.upload_mb << 20
    declared = int(request.headers.get("Content-Length", most))
    if declared > most + MAX_OVERHEAD_BYTES:
        raise _too_large(settings)
    room = await services.store.uploads.reserve(caller.owner, upload_id, min(declared, most))
    if room is None:
        raise _over_quota(settings)
    try:
        await _store(services, upload_id, part, room)
        file = _described(upload_id, part)
        await services.store.uploads.complete(caller.owner, file)
    except BaseException:
        with suppress(GuestyardError):
            await _remove(services, caller.owner, upload_id)
        raise
    return file


@router.delete("/{upload_id}", status_code=204)
async def delete_upload(upload_id: str, services: Provided, caller: Owner) -> None:
    """Frees its part of the owner's quota. A job that has not yet been given the file fails."""
    if not await _remove(services, caller.owner, upload_id):
        raise NotFoundError("You have no upload with this id. It may have expired.")


async def _remove(services: Services, owner: str, upload_id: str) -> bool:
    if found := await services.store.uploads.forget(owner, upload_id):
        await services.blobs.uploads.remove([upload_id])
    return found


async def _store(services: Services, upload_id: str, part: FilePart, room: int) -> None:
    settings = services.settings.files

    async def limited() -> AsyncIterator[bytes]:
        async for chunk in part.chunks():
            if part.size > room:
                raise _too_large(settings) if room == settings.upload_mb << 20 else _over_quota(settings)
            yield chunk

    await services.blobs.uploads.put(upload_id, limited())


def _described(upload_id: str, part: FilePart) -> InputFile:
    # Some clients send the whole path, and all of them escape a quotation mark like this.
    name = re.split(r"[/\\]", (part.name or "").replace("%22", '"'))[-1]
    if problem := path_problem(name):
        raise InvalidRequestError("file", f"its filename {problem}; send it under another name")
    given = (
        part.content_type
        if re.fullmatch(r"[\w.+-]{1,60}/[\w.+-]{1,120}", part.content_type or "", re.ASCII)
        else None
    )
    content_type = given if given != _ANY_TYPE else None
    content_type = content_type or mimetypes.guess_type(f"/{name}")[0] or _ANY_TYPE
    return InputFile(id=upload_id, name=name, size=part.size, content_type=content_type)


def _too_large(settings: FileSettings) -> HTTPException:
    return HTTPException(
        413, f"The file is over {settings.upload_mb} MiB (files.upload_mb). Send a smaller one."
    )


def _over_quota(settings: FileSettings) -> HTTPException:
    quota = f"{settings.uploads_per_owner} uploads and {settings.upload_mb_per_owner} MiB"
    fix = "Let some expire, or remove some with DELETE /v1/uploads/{id}."
    return HTTPException(413, f"This would take you over your quota of {quota}. {fix}")
