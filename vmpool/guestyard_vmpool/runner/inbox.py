"""The runner's doorbell: sealed files, which any provider can write. `do` names what each asks for.

Each has a name of its own, so a half-written one spoils nothing.
"""

from __future__ import annotations

import os
import time
from contextlib import suppress
from pathlib import Path
from typing import Any, Callable

from .calls import Calls
from .clock import catch_up
from .connections import DirectConnection
from .local_links import Port
from .state import State, read_sealed
from .switchboard import Switchboard
from .tls_links import TlsListener
from .tunnel import Tunnel

# For a file that is not whole, or asks for what cannot be done yet.
KEEP_SECONDS = 30


class Inbox:
    def __init__(self, state: State, switchboard: Switchboard, calls: Calls) -> None:
        self._state, self._switchboard, self._calls = state, switchboard, calls
        # When each file that is still there was first seen.
        self.left: dict[str, float] = {}
        # One that raises OSError is tried again.
        self._actions: dict[str, Callable[[dict[str, Any]], object]] = {
            "port": self._open_port,
            "listen": TlsListener(state.folder, switchboard, calls.accept).listen,
            "tunnel": self._take_piece,
            "clock": lambda fields: catch_up(fields["time"]),
            # From a runner of another version: see other_runners.py.
            "request": lambda request: calls.accept(request, b""),
        }

    def empty(self) -> None:
        now, before, self.left = time.monotonic(), self.left, {}
        for name in sorted(os.listdir(self._state.inbox)):
            since = before.get(name, now)
            if self._try(self._state.inbox / name) or now - since > KEEP_SECONDS:
                with suppress(OSError):
                    (self._state.inbox / name).unlink()
            else:
                self.left[name] = since

    def _try(self, path: Path) -> bool:
        fields = read_sealed(path)
        if fields is None:
            return False
        try:
            self._actions[fields["do"]](fields)
        except OSError:
            return False
        except (LookupError, ValueError, TypeError):
            pass
        return True

    def _open_port(self, fields: dict[str, Any]) -> None:
        self._switchboard.add(DirectConnection(self._calls.accept, Port(fields["name"])))

    def _take_piece(self, piece: dict[str, Any]) -> None:
        outbox = self._state.folder / "outbox" / piece["tunnel"]
        tunnels = (each for each in self._switchboard.connections if isinstance(each, Tunnel))
        tunnel = next((each for each in tunnels if each.outbox == outbox), None)
        if tunnel is None:
            tunnel = Tunnel(self._calls.accept, outbox, piece["room"])
            self._switchboard.add(tunnel)
        self._switchboard.serve(tunnel, lambda: tunnel.take(piece))
