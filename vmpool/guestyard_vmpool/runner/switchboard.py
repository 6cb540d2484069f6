"""Serves all of the runner's links from one thread, so that a full process table locks no host out."""

from __future__ import annotations

import select
import socket
import threading
import time
from contextlib import suppress
from functools import partial
from typing import Any, Callable

from .connections import Connection, DirectConnection
from .wire import BEAT_SECONDS

# The links of workers that froze or vanished are pushed out by later ones.
MAX_CONNECTIONS = 8


class Switchboard:
    def __init__(self) -> None:
        # Held while any link or call is touched.
        self.lock = threading.RLock()
        # The one that was heard from last is last.
        self.connections: list[Connection] = []
        # What to do when a socket or a descriptor can be read.
        self.readers: dict[Any, Callable[[], object]] = {}
        self._next_beat = 0.0
        woken, self._waker = socket.socketpair()
        self._waker.setblocking(False)
        self.readers[woken] = lambda: woken.recv(4096)

    def add(self, connection: Connection) -> None:
        self.connections.append(connection)
        if isinstance(connection, DirectConnection):
            self.readers[connection.end] = lambda: self.serve(connection, connection.read)
        if len(self.connections) > MAX_CONNECTIONS:
            self._drop(self.connections[0])

    def serve(self, connection: Connection, receive: Callable[[], None]) -> None:
        """Let a connection take in what has come, and answer it."""
        self.connections.remove(connection)
        self.connections.append(connection)
        self._try(connection, receive)
        self._flush()

    def announce(self) -> None:
        """A call has a new result. Any thread that holds the lock may say so, and sends what fits at once."""
        self._flush()
        if self._blocked():
            with suppress(OSError):
                self._waker.send(b".")

    def turn(self, seconds: float) -> None:
        """Wait up to `seconds` for something to do, and do it."""
        with self.lock:
            readers, writers = list(self.readers), self._blocked()
            if any(each.frames.streams for each in self.connections):
                seconds = min(seconds, max(self._next_beat - time.monotonic(), 0))
            else:
                # A request that is answered quickly needs no beat.
                self._next_beat = float("inf")
            connecting: list[int] = []
            seconds = min(seconds, self._add_relays(readers, writers, connecting))
        try:
            readable, writable, refused = select.select(readers, writers, connecting, seconds)
        except (OSError, ValueError):
            # Another thread has just dropped one of them.
            return
        with self.lock:
            for each in readable:
                if each in self.readers:
                    self.readers[each]()
            for each in [each for each in self.connections if each.relays]:
                self._try(each, partial(each.serve_relays, readable, writable + refused))
            self._beat()
            self._flush()

    def _add_relays(self, readers: list[Any], writers: list[Any], connecting: list[int]) -> float:
        """Returns how long they can wait."""
        seconds = float("inf")
        for each in self.connections:
            pause = each.pace.pause() if each.relays else 0
            for relay in (relay for relay in each.relays.values() if not relay.is_over):
                seconds = min(seconds, relay.look_seconds, pause or seconds)
                readers += [relay.descriptor] * (relay.wants_to_read and not pause)
                writers += [relay.descriptor] * relay.wants_to_write
                # Windows reports a refused connection as an exception, and not as writable.
                connecting += [relay.descriptor] * relay.is_connecting
        return seconds

    def _beat(self) -> None:
        now = time.monotonic()
        if now >= self._next_beat:
            for each in self.connections:
                each.frames.wants_to_beat = bool(each.frames.streams)
        if not now < self._next_beat <= now + BEAT_SECONDS:
            self._next_beat = now + BEAT_SECONDS

    def _blocked(self) -> list[Any]:
        return [
            each.end for each in self.connections if isinstance(each, DirectConnection) and each.unwritten
        ]

    def _flush(self) -> None:
        for each in list(self.connections):
            self._try(each, each.flush)

    def _try(self, connection: Connection, step: Callable[[], None]) -> None:
        try:
            step()
        except (OSError, ValueError, LookupError):
            self._drop(connection)

    def _drop(self, connection: Connection) -> None:
        if connection in self.connections:
            self.connections.remove(connection)
            if isinstance(connection, DirectConnection):
                del self.readers[connection.end]
            for relay in connection.relays.values():
                relay.cut()
            with suppress(OSError):
                connection.close()
