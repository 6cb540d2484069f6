"""Keeps the start and the end of a stream of any length. Secrets are masked before anything is cut."""

from __future__ import annotations

import base64
import threading
from typing import Any, Mapping

from .masking import Masker
from .wire import HEAD_BYTES, LIVE_BYTES, TAIL_BYTES


class Capture:
    def __init__(self, masks: Mapping[str, str] | None = None) -> None:
        self.total = 0
        self._masker = Masker(masks or {})
        self._is_cut = False
        self._head = b""
        self._tail = b""
        self._lock = threading.Lock()

    def add(self, data: bytes) -> None:
        with self._lock:
            if not self._is_cut:
                self._keep(self._masker.feed(data))

    def cut(self) -> None:
        """Take no more, although the writer was stopped or is still writing."""
        with self._lock:
            self._is_cut = True
            self._keep(self._masker.cut())

    def live(self) -> dict[str, Any]:
        with self._lock:
            return self._fields(b"", (self._head + self._tail)[-LIVE_BYTES:])

    def final(self) -> dict[str, Any]:
        with self._lock:
            self._keep(self._masker.end())
            return self._fields(self._head, self._tail)

    def _keep(self, data: bytes) -> None:
        self.total += len(data)
        room = HEAD_BYTES - len(self._head)
        self._head += data[:room]
        self._tail = (self._tail + data[room:])[-TAIL_BYTES:]

    def _fields(self, head: bytes, tail: bytes) -> dict[str, Any]:
        return {
            "total": self.total,
            "head": base64.b64encode(head).decode(),
            "tail": base64.b64encode(tail).decode(),
        }
