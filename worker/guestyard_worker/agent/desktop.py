"""A job's screen as the agent and people get it: scaled, stored, and referred to from the transcript."""

import asyncio
import time

import structlog
from PIL import Image

from guestyard.blobs import Blobs, BlobStoreError
from guestyard.transcript import Screenshot
from guestyard_vmpool.pool import Lease
from guestyard_vmpool.provider import GuestLostError
from guestyard_vmpool.screen.controls import Screen
from guestyard_vmpool.screen.pixels import Point, fitted, rescaled
from guestyard_vmpool.screen.reader import ScreenError
from guestyard_worker.agent.journal import Journal
from guestyard_worker.agent.pictures import MODEL_BOX, Pictures, Scaled

log = structlog.get_logger()

SHOW_SECONDS = 15
SHOW_AGAIN_SECONDS = 60


def _encode(picture: Image.Image, call_id: str | None) -> tuple[Screenshot, Scaled]:
    scaled = Scaled.of(picture)
    screenshot = Screenshot(
        screenshot_id=scaled.digest,
        call_id=call_id,
        width=scaled.size[0],
        height=scaled.size[1],
        screen_width=picture.width,
        screen_height=picture.height,
    )
    return screenshot, scaled


class Desktop:
    """Connects to nothing until it is used."""

    def __init__(self, lease: Lease, blobs: Blobs, journal: Journal) -> None:
        self.screen = Screen(lease)
        self._exists = lease.image.desktop
        self.pictures = Pictures(blobs, journal.attempt.job.id)
        self._journal = journal
        self._show_from = 0.0

    async def keep(self, picture: Image.Image, call_id: str) -> Screenshot:
        screenshot, scaled = await asyncio.to_thread(_encode, picture, call_id)
        await self.pictures.store(scaled)
        return screenshot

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
        screenshot, scaled = await asyncio.to_thread(_encode, await self.screen.picture(), None)
        earlier = self._journal.transcript.screenshots()
        if earlier and earlier[-1].screenshot_id == screenshot.screenshot_id:
            return None
        await self.pictures.store(scaled)
        return screenshot
