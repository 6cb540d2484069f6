"""Settings of the blob store."""

from guestyard.settings.fields import Section


class BlobSettings(Section):
    url: str | None = None
