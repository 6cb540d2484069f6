"""What the witnesses of both kinds of guest have in common."""

import os
import signal
from contextlib import suppress
from pathlib import Path

from guestyard_vmpool.runner.processes import descendants
from tests.chaos.workload import MARKS


class Marks:
    """What commands have left in one guest. `folder` is the host's side of the folder that they write to."""

    def __init__(self, folder):
        self._file = folder / Path(MARKS).name

    def is_in_a_command(self):
        return any(kind == "began" for kind, *_ in self._read()[-1:])

    def note(self, history, vm):
        for kind, job, stamp, at in self._read():
            history.add(kind, at=float(at), job=int(job), stamp=stamp, vm=vm)

    def _read(self):
        try:
            return [line.split() for line in self._file.read_text().splitlines()]
        except FileNotFoundError:
            return []


def kill_runner(guest_pid):
    for pid in descendants(guest_pid):
        with suppress(OSError):
            if b"runner.pyz" in Path(f"/proc/{pid}/cmdline").read_bytes():
                os.kill(pid, signal.SIGKILL)
