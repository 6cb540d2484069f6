"""A link through files, for a host that can only read and write those.

The host's bytes come as pieces in the inbox, each with its offset. Ours wait in one file in the outbox,
until a piece says that the host has read them.
"""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any

from .connections import Accept, Connection
from .system import system
from .wire import seal


class Tunnel(Connection):
    """`room` is how much of our bytes the host can take in one read."""

    def __init__(self, accept: Accept, outbox: Path, room: int) -> None:
        super().__init__(accept)
        self.outbox = outbox
        self._room = room
        # A piece that comes late can open a tunnel of this name again. The host must not take it for this.
        self._life = os.urandom(4).hex()
        self._received = 0
        self._early: dict[int, bytes] = {}
        self._start, self._unread = 0, bytearray()
        self._published: object = None

    def take(self, piece: dict[str, Any]) -> None:
        if piece["read"] > self._start:
            del self._unread[: piece["read"] - self._start]
            self._start = piece["read"]
        if "data" in piece and piece["offset"] >= self._received:
            self._early[piece["offset"]] = piece["data"]
        while self._received in self._early:
            data = self._early.pop(self._received)
            self._received += len(data)
            self.feed(data)

    def close(self) -> None:
        self.outbox.unlink()

    def _write(self) -> None:
        if len(self._unread) < self._room:
            self._unread += self.frames.output(self._room - len(self._unread))
        shown = min(len(self._unread), self._room)
        if self._published != (self._start, shown, self._received):
            self._published = (self._start, shown, self._received)
            draft = self.outbox.with_suffix(".draft")
            fields = {"life": self._life, "start": self._start, "received": self._received}
            draft.write_bytes(seal(fields, bytes(self._unread[:shown])))
            system.replace(draft, self.outbox)
