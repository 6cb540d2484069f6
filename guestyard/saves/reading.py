"""Reads saves from the blob store. Every call blocks, so run it with `in_thread`."""

import zlib
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

from anyio import from_thread

from guestyard.blobs import CHUNK_BYTES
from guestyard.saves import index
from guestyard.saves.records import Details, Entry, Manifest, Snapshot, Stored
from guestyard.saves.stores import Stores
from guestyard.types.errors import GuestyardError

T = TypeVar("T")


class DamagedSaveError(GuestyardError):
    def __init__(self) -> None:
        super().__init__("A saved file is damaged in the blob store. Restore that from a backup.")


class Reader:
    def __init__(self, stores: Stores) -> None:
        self._stores = stores

    def manifest(self, save_id: str) -> Manifest:
        return from_thread.run(self._stores.manifest, save_id)

    def snapshot(self, save_id: str) -> Snapshot:
        manifest, entries = self.manifest(save_id), list[Entry]()
        for _, blocks in self._many([page for _, page in manifest.pages], lambda page: page):
            entries += index.entries_on(b"".join(blocks))
        details = Details.model_validate_json(b"".join(self.blocks(manifest.details)))
        return Snapshot(manifest, details, {entry.path: entry for entry in sorted(entries)})

    def find(self, manifest: Manifest, path: str) -> Entry | None:
        number = bisect_right(manifest.pages, path, key=lambda page: page[0])
        page = b"".join(self.blocks(manifest.pages[number - 1][1])) if number else b"[]"
        return next((entry for entry in index.entries_on(page) if entry.path == path), None)

    def blocks(self, content: Stored) -> Iterator[bytes]:
        """Raises BlobMissingError at once, and not at the first block."""
        return inflated(self.chunks(content.pack, (content.start, content.end)))

    def contents(self, entries: Iterable[Entry]) -> Iterator[tuple[Entry, Iterator[bytes]]]:
        """Of files and links, in the order in which they are stored. Read each before asking for the next."""
        return self._many([entry for entry in entries if entry.content.oid], lambda entry: entry.content)

    def chunks(self, pack: str, span: tuple[int, int] | None = None) -> Iterator[bytes]:
        return self._stores.shelf.chunks(pack, span)

    def _many(self, items: list[T], content_of: Callable[[T], Stored]) -> Iterator[tuple[T, Iterator[bytes]]]:
        """With one request for each run of neighbours in a pack."""
        packs: dict[str, dict[Stored, list[T]]] = defaultdict(lambda: defaultdict(list))
        for item in items:
            packs[content_of(item).pack][content_of(item)].append(item)
        for pack, sharers in packs.items():
            for run in _runs(sharers):
                cursor = _Cursor(self.chunks(pack, (run[0].start, run[-1].end)), run[0].start)
                for content in run:
                    deflated = cursor.take(content.start, content.end)
                    small = list(deflated) if content.end - content.start <= CHUNK_BYTES else None
                    for number, item in enumerate(sharers[content]):
                        yield (
                            item,
                            inflated(small or deflated) if small or not number else self.blocks(content),
                        )


def _runs(contents: Iterable[Stored]) -> list[list[Stored]]:
    runs: list[list[Stored]] = []
    for content in sorted(contents, key=lambda each: each.start):
        if not runs or content.start - runs[-1][-1].end > CHUNK_BYTES:
            runs.append([])
        runs[-1].append(content)
    return runs


class _Cursor:
    """Moves forward through a part of a pack."""

    def __init__(self, chunks: Iterator[bytes], offset: int) -> None:
        self._chunks, self._chunk, self._offset = chunks, b"", offset

    def take(self, start: int, end: int) -> Iterator[bytes]:
        while True:
            if piece := self._chunk[max(start - self._offset, 0) : end - self._offset]:
                yield piece
            if end <= self._offset + len(self._chunk):
                return
            self._offset += len(self._chunk)
            if not (chunk := next(self._chunks, None)):
                raise DamagedSaveError
            self._chunk = chunk


def inflated(deflated: Iterable[bytes]) -> Iterator[bytes]:
    inflater = zlib.decompressobj()
    try:
        for data in deflated:
            while data:
                if block := inflater.decompress(data, CHUNK_BYTES):
                    yield block
                data = inflater.unconsumed_tail
        if block := inflater.flush():
            yield block
    except zlib.error:
        raise DamagedSaveError from None
    if not inflater.eof:
        raise DamagedSaveError
