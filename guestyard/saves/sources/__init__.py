"""Reads a job's `source`: an uploaded zip, tar or git bundle, which may be hostile. Every call blocks."""

from guestyard.saves.sources.errors import SourceError
from guestyard.saves.sources.repositories import SourceRepository
from guestyard.saves.sources.source import Member, OpenSource, check_source, open_source

__all__ = ["Member", "OpenSource", "SourceError", "SourceRepository", "check_source", "open_source"]
