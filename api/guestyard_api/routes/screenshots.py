"""A job's screenshots."""

from typing import Annotated

from fastapi import APIRouter, HTTPException, Query, Response

from guestyard.blobs import BlobStoreError
from guestyard.types.transcript import screenshot_blob
from guestyard_api.web.services import Provided
from guestyard_api.web.viewing import ViewedJob

router = APIRouter(prefix="/v1/jobs")

_HEADERS = {"Cache-Control": "private, no-cache", "X-Content-Type-Options": "nosniff"}


class PngResponse(Response):
    media_type = "image/png"


def png_response(png: bytes) -> PngResponse:
    return PngResponse(png, headers=_HEADERS)


@router.get("/{job_id}/screenshot", response_class=PngResponse)
async def get_screenshot(
    job: ViewedJob,
    services: Provided,
    wanted: Annotated[str | None, Query(alias="id", pattern=r"^[0-9a-f]{32}$")] = None,
) -> PngResponse:
    """The newest screenshot, or with `id` the one that a `screenshot` event names."""
    taken = [each.screenshot_id for each in (await services.store.jobs.transcript(job.id)).screenshots()]
    if not taken:
        raise HTTPException(404, "This job has no screenshot. Only an image with desktop = true gives any.")
    if wanted and wanted not in taken:
        raise HTTPException(404, "This job has no screenshot with this id. Leave it out for the newest.")
    try:
        png = await services.blobs.get(job.id, screenshot_blob(wanted or taken[-1]))
    except BlobStoreError as error:
        raise HTTPException(503, str(error)) from None
    if png is None:
        raise HTTPException(
            404, "The blob store lacks this screenshot. The API and all workers must share one: see [blobs]."
        )
    return png_response(png)
