"""A job's screenshots, for the agent and for people: scaled, stored, and referred to from the transcript."""

import asyncio
import time

import structlog
from PIL import Image

from guestyard.blobs import Blobs, BlobStoreError
from guestyard.types.transcript import Call, Screenshot, Transcript, Visit
from guestyard_vmpool.guest import Guest
from guestyard_vmpool.providers.interface import GuestLostError
from guestyard_vmpool.screen.reader import ScreenError
from guestyard_vmpool.screen.turns import ScreenTakenError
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


def is_outdated(seen: Screenshot | None, whole: Transcript) -> bool:
    """Whether a person has taken the screen since the start of the call that took this screenshot."""
    for entry in reversed(whole.entries):
        if isinstance(entry, Visit) and entry.way == "screen":
            return True
        if seen and isinstance(entry, Call) and entry.call_id == seen.call_id:
            break
    return False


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
            async with asyncio.timeout(min(SHOW_SECONDS, left)), self._guest.screen.turns.action(0):
                screenshot = await self._keep_if_changed()
        except ScreenTakenError:
            # The person may be typing a password, and a read-only link shows these pictures.
            return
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
