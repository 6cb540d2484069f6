"""Looks for the values of secrets in files and in git's objects. Every call blocks."""

from collections.abc import Iterable, Iterator
from itertools import islice

from guestyard.blobs import CHUNK_BYTES
from guestyard.saves.git import Git
from guestyard.saves.pack import blocks_of
from guestyard.types.masks import long_lines, spellings

# A secret's name, and the text that was found.
Found = set[tuple[str, str]]


class Finder:
    def __init__(self, secrets: Iterable[tuple[str, str]]) -> None:
        # The longest line finds a key that has been indented. Its other lines may be common ones.
        self._texts = {
            text: name
            for name, value in secrets
            for text in (*spellings(value).values(), *islice(long_lines(value).values(), 1))
        }
        self._narrow = {text.encode(): text for text in self._texts}
        # UTF-16. Without its last NUL, Latin text matches in either byte order.
        self._all = self._narrow | {text.encode("utf-16-le").rstrip(b"\0"): text for text in self._texts}
        self._overlap = max(map(len, self._all), default=0)

    def in_text(self, text: str) -> Found:
        return {(name, each) for each, name in self._texts.items() if each in text}

    def in_blocks(self, blocks: Iterable[bytes]) -> Found:
        found, window = set[str](), b""
        for block in blocks:
            window = window[-self._overlap :] + block
            patterns = self._all if b"\0" in window else self._narrow
            found.update(
                text for pattern, text in patterns.items() if text not in found and pattern in window
            )
        return {(self._texts[text], text) for text in found}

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
