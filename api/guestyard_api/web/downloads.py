"""Responses whose bytes a guest made, so that no browser may show or run them as ours."""

import re
from collections.abc import Callable, Iterator
from contextlib import closing
from pathlib import Path
from typing import IO
from urllib.parse import quote

from fastapi.responses import StreamingResponse

from guestyard.blobs import CHUNK_BYTES
from guestyard.saves.workspace import Workspace, in_thread
from guestyard_api.web.services import Services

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


def headers_for(path: str, size: int | None = None) -> dict[str, str]:
    name = re.split(r"[/\\]", path)[-1]
    plain = re.sub(r"[^A-Za-z0-9 ._-]", "_", name)
    disposition = f"attachment; filename=\"{plain}\"; filename*=UTF-8''{quote(name, safe='')}"
    return (
        _HEADERS
        | {"Content-Disposition": disposition}
        | ({} if size is None else {"Content-Length": str(size)})
    )


async def made_on_request(
    services: Services, name: str, write: Callable[[Path, IO[bytes]], None]
) -> Download:
    """`write` gets a folder to work in, and the file to fill. A failure never sends half a file."""
    async with services.heavy_work:
        with closing(Workspace(services.settings)) as workspace:
            path = workspace.folder / "download"
            with path.open("wb") as output:
                await in_thread(write, workspace.folder, output)
            # It stays readable once its folder is gone.
            return Download(_chunks(path.open("rb")), headers=headers_for(name, path.stat().st_size))


def _chunks(file: IO[bytes]) -> Iterator[bytes]:
    with file:
        yield from iter(lambda: file.read(CHUNK_BYTES), b"")
