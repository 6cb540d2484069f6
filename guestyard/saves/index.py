"""A save's list of files, cut into pages. A change rewrites one page, and a lookup reads one."""

import json
import zlib
from collections.abc import Iterable, Iterator

from guestyard.saves.records import Entry, Stored

_USUAL_LENGTH = 128
_LONGEST = 4 * _USUAL_LENGTH


def pages(entries: Iterable[Entry]) -> Iterator[tuple[str, bytes]]:
    """Each with its first path. The paths decide where pages end, so a new file shifts no other page."""
    page: list[Entry] = []
    for entry in sorted(entries):
        page.append(entry)
        if zlib.crc32(entry.path.encode()) % _USUAL_LENGTH == 0 or len(page) == _LONGEST:
            yield page[0].path, json.dumps(page).encode()
            page = []
    if page:
        yield page[0].path, json.dumps(page).encode()


def entries_on(page: bytes) -> Iterator[Entry]:
    for path, mode, content, ignored, link in json.loads(page):
        yield Entry(path, mode, Stored(*content), ignored, link)
