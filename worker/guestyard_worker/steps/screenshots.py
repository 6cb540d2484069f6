"""A job's screenshots, for the agent and for people: scaled, stored, and referred to from the transcript."""

import asyncio
import time

import structlog
from PIL import Image

from guestyard.blobs import Blobs, BlobStoreError
from guestyard.types.transcript import Screenshot
from guestyard_vmpool.guest import Guest
from guestyard_vmpool.providers.interface import GuestLostError
from guestyard_vmpool.screen.reader import ScreenError
from guestyard_worker.steps.journal import Journal
from guestyard_worker.steps.pictures import Pictures, Scaled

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


class Screenshots:
    def __init__(self, guest: Guest, blobs: Blobs, journal: Journal) -> None:
        self._guest = guest
        self.pictures = Pictures(blobs, journal.attempt.job.id)
        self._journal = journal
        self._show_from = 0.0

    async def keep(self, picture: Image.Image, call_id: str) -> Screenshot:
        screenshot, scaled = await asyncio.to_thread(_encode, picture, call_id)
        await self.pictures.store(scaled)
        return screenshot

    async def show(self) -> None:
        """After a step, show people the screen if it has changed. A failure never fails the job."""
        transcript, now = self._journal.transcript, time.monotonic()
        left = self._journal.attempt.seconds_left()
        if not (self._guest.image.desktop and transcript.replies() and self._show_from <= now and left > 0):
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

    async def _keep_if_changed(self) -> Screenshot | None:
        screenshot, scaled = await asyncio.to_thread(_encode, await self._guest.screen.picture(), None)
        earlier = self._journal.transcript.screenshots()
        if earlier and earlier[-1].screenshot_id == screenshot.screenshot_id:
            return None
        await self.pictures.store(scaled)
        return screenshot
