"""Looks for the values of secrets in files and in git's objects. Every call blocks."""

from collections.abc import Iterable, Iterator

from guestyard.blobs import CHUNK_BYTES
from guestyard.saves.git import Git
from guestyard.saves.pack import blocks_of
from guestyard.types.masks import long_lines, spellings

# A secret's name, and the text that was found.
Found = set[tuple[str, str]]


class _Sought:
    """One secret. It is found by a spelling of its whole value, or by its longest line.

    That line finds a key that has been indented. The others may be common ones, so they count only near it.
    """

    def __init__(self, name: str, value: str) -> None:
        self._name, self._value = name, value.strip()
        self._wholes = set(spellings(value).values())
        self._lines = list(long_lines(value).values())
        self.patterns = {text: _encoded(text) for text in (*self._wholes, *self._lines)}

    def texts_in(self, data: bytes) -> set[str]:
        encodings = 2 if b"\0" in data else 1

        def present(texts: Iterable[str]) -> set[str]:
            return {text for text in texts if any(each in data for each in self.patterns[text][:encodings])}

        found = present(self._wholes.union(self._lines[:1]))
        return found | present(self._lines[1:]) if found.intersection(self._lines[:1]) else found

    def found_as(self, texts: set[str]) -> Found:
        """Its lines become one text, so that a later job masks them all and searches for the longest."""
        found = texts & self._wholes
        if self._value not in found:
            lines = (line.strip() for line in self._value.split("\n"))
            found.add("\n".join(line for line in lines if line in texts))
        return {(self._name, text) for text in found if text}


def _encoded(text: str) -> tuple[bytes, bytes]:
    """In UTF-8 and UTF-16. Without its last NUL, Latin text matches in either byte order."""
    return text.encode(), text.encode("utf-16-le").rstrip(b"\0")


class Finder:
    def __init__(self, secrets: Iterable[tuple[str, str]]) -> None:
        self._sought = [_Sought(name, value) for name, value in secrets]
        patterns = (pattern for each in self._sought for both in each.patterns.values() for pattern in both)
        # Twice the longest, which leaves room for the indentation of a key's lines.
        self._overlap = 2 * max(map(len, patterns), default=0)

    def in_text(self, text: str) -> Found:
        return self.in_blocks([text.encode(errors="surrogateescape")])

    def in_blocks(self, blocks: Iterable[bytes]) -> Found:
        found, window = {each: set[str]() for each in self._sought}, b""
        for block in blocks:
            window = window[-self._overlap :] + block
            for each, texts in found.items():
                texts.update(each.texts_in(window))
        return {pair for each, texts in found.items() if texts for pair in each.found_as(texts)}

    def in_repository(self, git: Git) -> Found:
        """In any object, so also in messages and in the names of files."""
        with git.talk("cat-file", "--batch", "--batch-all-objects", "--unordered") as (_, objects):
            return self.in_blocks(iter(lambda: objects.read(CHUNK_BYTES), b""))

    def in_history(self, git: Git, commit: str, without: str | None = None) -> Found:
        """In all that leads to a commit, less what leads to the commit `without`."""
        listed = git.run(
            "rev-list", "--objects", "--no-object-names", commit, *([f"^{without}"] if without else [])
        )
        return self.in_blocks(_contents(git, listed.splitlines(keepends=True)))


def _contents(git: Git, ids: list[bytes]) -> Iterator[bytes]:
    with git.talk("cat-file", "--batch=%(objectsize)") as (requests, replies):
        for each in ids:
            requests.write(each)
            requests.flush()
            yield from blocks_of(replies, int(replies.readline()) + 1)
