"""Pictures as a model gets them: scaled, and kept in the blob store under their digest."""

import asyncio
import hashlib
from contextlib import suppress
from dataclasses import dataclass
from typing import Self

from PIL import Image

from guestyard.blobs import Blobs, BlobStoreError
from guestyard.types.transcript import screenshot_blob
from guestyard_vmpool.screen.pixels import fitted, to_png
from guestyard_worker.tools.screen import SCREENSHOT_BOX


def _digest(png: bytes) -> str:
    return hashlib.sha256(png).hexdigest()[:32]


@dataclass(frozen=True)
class Scaled:
    digest: str
    size: tuple[int, int]
    png: bytes

    @classmethod
    def of(cls, picture: Image.Image) -> Self:
        size = fitted(picture.size, SCREENSHOT_BOX)
        png = to_png(picture, size)
        return cls(_digest(png), size, png)


class Pictures:
    def __init__(self, blobs: Blobs, job_id: str) -> None:
        self._blobs = blobs
        self._job_id = job_id

    async def store(self, picture: Scaled) -> None:
        await self._blobs.put(self._job_id, screenshot_blob(picture.digest), picture.png)

    async def keep(self, picture: Image.Image) -> str:
        """Scales and stores it. Returns its digest."""
        scaled = await asyncio.to_thread(Scaled.of, picture)
        await self.store(scaled)
        return scaled.digest

    async def load(self, digest: str) -> bytes | None:
        """None if it is missing or damaged. A model server would refuse every request that held it."""
        with suppress(BlobStoreError):
            png = await self._blobs.get(self._job_id, screenshot_blob(digest))
            if png and _digest(png) == digest:
                return png
        return None
