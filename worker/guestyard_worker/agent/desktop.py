"""A job's screen as the agent and people get it: scaled, stored, and referred to from the transcript."""

import asyncio
import hashlib
import time
from contextlib import suppress

import structlog
from PIL import Image

from guestyard.blobs import Blobs, BlobStoreError
from guestyard.transcript import Screenshot, screenshot_blob
from guestyard_vmpool.pool import Lease
from guestyard_vmpool.provider import GuestLostError
from guestyard_vmpool.screen.controls import Screen
from guestyard_vmpool.screen.pixels import Point, fitted, rescaled, to_png
from guestyard_vmpool.screen.reader import ScreenError
from guestyard_worker.agent.journal import Journal

log = structlog.get_logger()

# A model server that shrinks a picture does not say so, and the model's clicks would then miss.
MODEL_BOX = (1280, 768)
SHOW_SECONDS = 15
SHOW_AGAIN_SECONDS = 60


def _digest(png: bytes) -> str:
    return hashlib.sha256(png).hexdigest()[:32]


def _encode(picture: Image.Image, call_id: str | None) -> tuple[Screenshot, bytes]:
    width, height = fitted(picture.size, MODEL_BOX)
    png = to_png(picture, (width, height))
    screenshot = Screenshot(
        screenshot_id=_digest(png),
        call_id=call_id,
        width=width,
        height=height,
        screen_width=picture.width,
        screen_height=picture.height,
    )
    return screenshot, png


class Desktop:
    """Connects to nothing until it is used."""

    def __init__(self, lease: Lease, blobs: Blobs, journal: Journal) -> None:
        self.screen = Screen(lease)
        self._exists = lease.image.desktop
        self._blobs = blobs
        self._journal = journal
        self._job_id = journal.attempt.job.id
        self._show_from = 0.0

    async def keep(self, picture: Image.Image, call_id: str) -> Screenshot:
        screenshot, png = await asyncio.to_thread(_encode, picture, call_id)
        await self._store(screenshot, png)
        return screenshot

    async def load(self, screenshot: Screenshot) -> bytes | None:
        """None if it is missing or damaged. A model server would refuse every request that held it."""
        with suppress(BlobStoreError):
            png = await self._blobs.get(self._job_id, screenshot_blob(screenshot.screenshot_id))
            if png and _digest(png) == screenshot.screenshot_id:
                return png
        return None

    async def locate(self, *points: Point) -> list[Point]:
        """From the pixels of the screenshot that the model has seen to the screen's own."""
        size, seen = (await self.screen.picture()).size, self._journal.transcript.last_seen()
        if seen and (seen.screen_width, seen.screen_height) != size:
            raise ScreenError("Nothing was done, because the screen's size has changed. Take a screenshot.")
        width, height = (seen.width, seen.height) if seen else fitted(size, MODEL_BOX)
        for x, y in points:
            if not (0 <= x < width and 0 <= y < height):
                raise ScreenError(f"Nothing was done: {x},{y} is outside the {width}x{height} screenshot.")
        return [rescaled(point, (width, height), size) for point in points]

    async def show(self) -> None:
        """After a step, show people the screen if it has changed. A failure never fails the job."""
        transcript, now = self._journal.transcript, time.monotonic()
        left = self._journal.attempt.seconds_left()
        if not (self._exists and transcript.replies() and self._show_from <= now and left > 0):
            return
        if isinstance(transcript.entries[-1], Screenshot):
            return
        try:
            async with asyncio.timeout(min(SHOW_SECONDS, left)):
                screenshot = await self._keep_if_changed()
        except (ScreenError, BlobStoreError, GuestLostError, TimeoutError) as error:
            log.warning("screenshot_failed", error=str(error) or "It took too long.")
            self._show_from = time.monotonic() + SHOW_AGAIN_SECONDS
            return
        if screenshot:
            await self._journal.add(screenshot)

    async def aclose(self) -> None:
        await self.screen.aclose()

    async def _keep_if_changed(self) -> Screenshot | None:
        screenshot, png = await asyncio.to_thread(_encode, await self.screen.picture(), None)
        earlier = self._journal.transcript.screenshots()
        if earlier and earlier[-1].screenshot_id == screenshot.screenshot_id:
            return None
        await self._store(screenshot, png)
        return screenshot

    async def _store(self, screenshot: Screenshot, png: bytes) -> None:
        await self._blobs.put(self._job_id, screenshot_blob(screenshot.screenshot_id), png)
