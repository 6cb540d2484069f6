"""Replaces the values of secrets with their marks in a stream of bytes, wherever its reads happen to end."""

from __future__ import annotations

from typing import Callable, Iterator, Mapping

# In place of the last bytes of a stream that was cut off, if they may be the start of a secret.
CUT = b"[...]"


class Masker:
    def __init__(self, texts: Mapping[str, str], *, has_marks: bool = False) -> None:
        """`texts` has the text that each mark stands for. A stream that `has_marks` was masked before."""
        # Some Windows programs write UTF-16. Without its last NUL, Latin text matches in either byte order.
        self._marks = {
            pattern: mark.encode()
            for mark, text in texts.items()
            for pattern in (text.encode(), text.encode("utf-16-le").rstrip(b"\0"))
        }
        if has_marks:
            # Each stays as it is, although its own letters may spell a secret.
            self._marks.update({mark.encode(): mark.encode() for mark in texts})
        self._held = b""
        # These count from the start of what is held: where the last mark ends, and each pattern's last match.
        self._covered = 0
        self._ends = dict.fromkeys(self._marks, 0)

    def feed(self, data: bytes) -> bytes:
        """What can be shown now. Bytes that may be the start of a secret are held back."""
        if not self._marks:
            return data
        self._held += data
        return self._release(min(map(self._start_of_unfinished, self._marks)))

    def show_if(self, is_harmless: Callable[[bytes], bool]) -> bytes:
        """Gives the held bytes early. If they do begin a secret, its mark takes the place of the rest."""
        shown = self._held[self._covered :]
        if not is_harmless(self._held):
            return b""
        self._covered = len(self._held)
        return shown

    def end(self) -> bytes:
        """The rest of a stream that is complete."""
        return self._release(len(self._held))

    def cut(self) -> bytes:
        """The rest of a stream whose writer may have been in the middle of a secret."""
        has_more = len(self._held) > self._covered
        self.end()
        return CUT if has_more else b""

    def _start_of_unfinished(self, pattern: bytes) -> int:
        held = self._held
        start = held.find(pattern[:1], max(len(held) - len(pattern) + 1, 0))
        while start >= 0 and not pattern.startswith(memoryview(held)[start:]):
            start = held.find(pattern[:1], start + 1)
        return len(held) if start < 0 else start

    def _matches(self, before: int) -> Iterator[tuple[int, int, bytes]]:
        for pattern, mark in self._marks.items():
            start = self._held.find(pattern, self._ends[pattern])
            while 0 <= start < before:
                self._ends[pattern] = end = start + len(pattern)
                yield start, end, mark
                start = self._held.find(pattern, end)

    def _release(self, count: int) -> bytes:
        """Of two secrets that overlap each gets its mark, and one inside another gets none."""
        shown = []
        for start, end, mark in sorted(self._matches(count), key=lambda match: (match[0], -match[1])):
            if end > self._covered:
                shown += [self._held[self._covered : start], mark]
                self._covered = end
        shown.append(self._held[self._covered : count])
        self._held, self._covered = self._held[count:], max(self._covered - count, 0)
        self._ends = {pattern: max(end - count, 0) for pattern, end in self._ends.items()}
        return b"".join(shown)
