"""Keeps a sandbox from crowding out its host and its neighbours, with no privilege and no cgroup.

The kernel shares CPU among threads by their nice values, or, where it makes autogroups, equally among
sessions. So a guest could take nearly all of it with many threads, or with many sessions. A session with
too many busy threads is made nicer, and too many busy sessions take turns. An idle host still lends a guest
every core.

Load is counted in busy threads at nice 0.
"""

import math
import os
import signal
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress

from guestyard_vmpool.runner.processes import send

# For each core: the load at which a session is made nicer, and at which a guest's sessions take turns.
SESSION_LOAD, GUEST_LOAD = 2, 4
# A burst, as when a program starts, costs nothing. Without privilege a nice value cannot be taken back.
LOOKS_BEFORE_NICER = 3

# Each step of nice divides a thread's share by this.
_STEP = 1.25
_NICEST = 19


class _Session:
    # Not a dataclass, whose import would delay every guest's start.
    def __init__(self) -> None:
        # Parents come before their children.
        self.processes: list[int] = []
        self.nice_of_thread: dict[int, int] = {}
        self.load = 0.0


def _sessions(tree: Iterable[int]) -> dict[int, _Session]:
    found: dict[int, _Session] = defaultdict(_Session)
    for pid in tree:
        with suppress(OSError):
            session = found[os.getsid(pid)]
            session.processes.append(pid)
            for thread in os.listdir(f"/proc/{pid}/task"):
                with suppress(OSError, IndexError), open(f"/proc/{pid}/task/{thread}/stat", "rb", 0) as file:
                    fields = file.read().rpartition(b")")[2].split()
                    nice = session.nice_of_thread[int(thread)] = int(fields[16])
                    session.load += _STEP**-nice if fields[0] == b"R" else 0
    return found


def _busy_on_host() -> int:
    """Far cheaper than a look at the guest. It is 0 where there is no /proc."""
    with suppress(OSError), open("/proc/loadavg", "rb", 0) as file:
        return int(file.read().split()[3].partition(b"/")[0])
    return 0


class FairShare:
    def __init__(self) -> None:
        self._cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else 1
        # These are by session.
        self._crowded_looks: dict[int, int] = {}
        self._turns: dict[int, int] = {}
        self._held: set[int] = set()

    def balance(self, tree: Iterable[int]) -> None:
        """Call it a few times a second with the guest's processes, except while the guest is paused."""
        if not self._held and _busy_on_host() <= SESSION_LOAD * self._cores:
            self._crowded_looks = {}
            return
        sessions = _sessions(tree)
        self._make_crowds_nicer(sessions)
        self._take_turns({name: each for name, each in sessions.items() if each.load or name in self._held})

    def _make_crowds_nicer(self, sessions: dict[int, _Session]) -> None:
        crowded = [name for name, each in sessions.items() if each.load > SESSION_LOAD * self._cores]
        self._crowded_looks = {name: self._crowded_looks.get(name, 0) + 1 for name in crowded}
        for session in (
            sessions[name] for name in crowded if self._crowded_looks[name] >= LOOKS_BEFORE_NICER
        ):
            steps = round(math.log(session.load / self._cores, _STEP))
            for thread, nice in session.nice_of_thread.items():
                with suppress(OSError):
                    os.setpriority(os.PRIO_PROCESS, thread, min(nice + steps, _NICEST))

    def _take_turns(self, busy: dict[int, _Session]) -> None:
        # As an autogroup, even the nicest session counts as one.
        loads = {name: max(session.load, 1) for name, session in busy.items()}
        is_crowded = sum(loads.values()) > GUEST_LOAD * self._cores
        room = SESSION_LOAD * self._cores if is_crowded else math.inf
        self._turns = {name: self._turns.get(name, 0) for name in busy} if is_crowded else {}
        was_held, self._held = self._held, set()
        # A session that has only just become busy goes first, and the runner's is the oldest of those.
        for name in sorted(busy, key=lambda name: (self._turns.get(name, 0), name)):
            if room > 0:
                room -= loads[name]
                self._turns[name] = self._turns.get(name, 0) + 1
                # In this order no shell sees that its child was stopped.
                for pid in reversed(busy[name].processes) if name in was_held else ():
                    send(pid, signal.SIGCONT)
            else:
                self._held.add(name)
                for pid in busy[name].processes:
                    send(pid, signal.SIGSTOP)
