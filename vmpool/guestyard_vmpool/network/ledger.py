"""The proxy's record of the hosts that its guest has asked for, in the shape of `NetworkUse`."""

import json
import threading
from contextlib import suppress
from pathlib import Path
from typing import Any

HOSTS_PER_OUTCOME = 50


class Ledger:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._lock = threading.Lock()
        self._use: dict[str, Any] = {"hosts": [], "connections": {}}
        # An earlier proxy of this guest's has ended, or died.
        with suppress(FileNotFoundError):
            self._use = json.loads(path.read_bytes())

    def add(self, host: str, outcome: str, reason: str | None = None) -> None:
        """Call it before the guest is answered, so that a command's hosts are all there when it ends."""
        with self._lock:
            hosts, totals = self._use["hosts"], self._use["connections"]
            totals[outcome] = totals.get(outcome, 0) + 1
            alike = [entry for entry in hosts if entry["outcome"] == outcome]
            if known := next((entry for entry in alike if entry["host"] == host), None):
                known.update(connections=known["connections"] + 1, reason=reason)
            elif len(alike) < HOSTS_PER_OUTCOME:
                hosts.append({"host": host, "outcome": outcome, "connections": 1, "reason": reason})
            # A full disk delays the record, and does not cut the guest off.
            with suppress(OSError):
                draft = self._path.with_suffix(".new")
                draft.write_text(json.dumps(self._use))
                draft.replace(self._path)
