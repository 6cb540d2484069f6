"""Passes the owner's messages, and the files that come with them, to the agent."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress

from guestyard.blobs import BlobMissingError, Blobs, BlobStoreError
from guestyard.store.attempt import Closing
from guestyard.types.jobs import Message
from guestyard.types.spec import InputFile
from guestyard.types.transcript import Prompt
from guestyard_vmpool.guest import Guest
from guestyard_vmpool.link.transfer import TransferError
from guestyard_worker.agent.model_calls import ModelCalls
from guestyard_worker.saves.inputs import place_inputs, read_input
from guestyard_worker.steps.journal import Journal
from guestyard_worker.steps.pictures import Pictures
from guestyard_worker.tools.images import MAX_IMAGE_BYTES, decode_image

MAX_IMAGES = 4


class Inbox:
    def __init__(self, journal: Journal, guest: Guest, models: ModelCalls, blobs: Blobs) -> None:
        self._journal = journal
        self._guest = guest
        self._models = models
        self._pictures = Pictures(blobs, journal.attempt.job.id)
        self._blobs = blobs

    async def read(self, close: Closing | None = None) -> bool:
        """Put new messages in the transcript. True if there were any."""
        journal = self._journal
        messages = await journal.attempt.messages(len(journal.said("message")), close)
        for message in messages:
            await journal.add(await self._prompt(message))
        return bool(messages)

    def has_news(self) -> bool:
        """As of the last write, which spares most steps a call to Redis."""
        return self._journal.attempt.messages_sent > len(self._journal.said("message"))

    async def close(self) -> None:
        """The store's report owns up to any message that is left."""
        await self._journal.attempt.messages(len(self._journal.said("message")), "now")

    async def images_among(self, files: Sequence[InputFile]) -> list[str]:
        """Digests of the pictures, if the model can see. Told by content, not by declared type."""
        models, digests = self._models, list[str]()
        for file in files if models.settings(models.current()).vision else ():
            if len(digests) < MAX_IMAGES and file.size <= MAX_IMAGE_BYTES:
                with suppress(BlobMissingError, BlobStoreError):
                    if picture := await asyncio.to_thread(decode_image, await read_input(self._blobs, file)):
                        digests.append(await self._pictures.keep(picture))
        return digests

    async def _prompt(self, message: Message) -> Prompt:
        text, names = message.text, ", ".join(file.name for file in message.files)
        if message.files:
            try:
                occasion = f"message {len(self._journal.said('message'))}"
                await place_inputs(self._guest, self._blobs, message.files, occasion)
                text += f"\n\n[Now in the project folder: {names}]"
            except (BlobMissingError, BlobStoreError, TransferError) as error:
                text += f"\n\n[These could not be delivered: {names}. {error}]"
        return Prompt(role="user", topic="message", text=text, images=await self.images_among(message.files))
