"""A witness of each sandbox's life, and of the marks that commands leave in it.

Workers find a script of ours under the name `bwrap`. It tells the witness its process id, gets a folder for
the marks, and then becomes the real bubblewrap with that folder added. A sandbox counts only for as long as
it was seen alive, so a slow witness can miss a breach but cannot invent one.
"""

import os
import re
import select
import shutil
import signal
import socket
import tempfile
import threading
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from guestyard.types.guests import parse_guest_name
from tests.chaos.guests import Marks, kill_runner
from tests.chaos.workload import MARKS
from tests.rig.basics import need

_LOOK_SECONDS = 0.02
# Each image has another limit on processes, by which the witness knows it.
_FIRST_LIMIT = 200
_SCRIPT = """#!{bash}
exec {{witness}}<>/dev/tcp/127.0.0.1/{port} && echo $$ $PPID >&$witness && read -r marks <&$witness || exit
exec {{witness}}>&-
words=()
for word; do
    [[ $word == --proc ]] && words+=(--bind "$marks" {inside})
    words+=("$word")
done
exec {bwrap} "${{words[@]}}"
"""


@dataclass
class _Sandbox:
    folder: Path
    pid: int
    # These descriptors become readable when bubblewrap, and its warden, have ended.
    process: int
    warden: int
    seen_at: float
    name: str | None = None
    is_on: bool = True

    @property
    def vm(self):
        return self.folder.name


class Sandboxes:
    def __init__(self, history, data_dir):
        self._history, self._root = history, data_dir / "sandboxes"
        self._images, self._watched, self._is_closed = [], [], False
        self._listener = socket.create_server(("127.0.0.1", 0), backlog=128)
        # A root worker's sandboxes run as nobody, who cannot enter pytest's folders.
        self.folder = Path(tempfile.mkdtemp(prefix="guestyard-sandboxes-"))
        self.folder.chmod(0o755)
        words = {"bash": need("bash"), "bwrap": need("bwrap"), "port": self._listener.getsockname()[1]}
        (self.folder / "bwrap").write_text(_SCRIPT.format(inside=Path(MARKS).parent, **words))
        (self.folder / "bwrap").chmod(0o755)
        self._thread = threading.Thread(target=self._watch, daemon=True)
        self._thread.start()

    def table(self, max_guests, images):
        """An instance's table in the settings."""
        self._images += [name for name in images if name not in self._images]
        limits = {name: {"processes": _FIRST_LIMIT + self._images.index(name)} for name in images}
        tables = {name: image | limits[name] for name, image in images.items()}
        return {"provider": "sandbox", "max_guests": max_guests, "images": tables}

    def names(self):
        """Of the sandboxes that run, or that have left their folder behind."""
        return [each.name for each in self._running()] + [path.name for path in self._root.glob("*/gy-*")]

    async def harm(self, how):
        """False if no guest is in mid-command."""
        for sandbox in self._running():
            if Marks(sandbox.folder).is_in_a_command():
                self._history.add("harmed", vm=sandbox.vm, how=how)
                if how == "kill_runner":
                    kill_runner(sandbox.pid)
                else:
                    with suppress(ProcessLookupError):
                        os.kill(sandbox.pid, signal.SIGKILL)
                return True
        return False

    def close(self):
        self._is_closed = True
        self._thread.join()
        self._listener.close()
        for sandbox in list(self._watched):
            self._forget(sandbox)
        shutil.rmtree(self.folder, ignore_errors=True)

    def _running(self):
        return [each for each in list(self._watched) if each.is_on and each.name]

    def _watch(self):
        while not self._is_closed:
            poll, before = select.poll(), time.time()
            poll.register(self._listener, select.POLLIN)
            for sandbox in self._watched:
                poll.register(sandbox.process if sandbox.is_on else sandbox.warden, select.POLLIN)
            ready = dict(poll.poll(_LOOK_SECONDS * 1000))
            for sandbox in list(self._watched):
                if sandbox.warden in ready:
                    self._forget(sandbox)
                elif sandbox.process in ready:
                    self._note_off(sandbox)
                else:
                    sandbox.seen_at = before
            if self._listener.fileno() in ready:
                # It may have been killed already. Then it gets no answer, and runs nothing.
                with suppress(OSError, ValueError), self._listener.accept()[0] as connection:
                    with connection.makefile("rb") as lines:
                        pid, warden = map(int, lines.readline().split())
                    connection.sendall(f"{self._admit(pid, warden).folder}\n".encode())

    def _admit(self, pid, warden):
        now, folder = time.time(), Path(tempfile.mkdtemp(dir=self.folder))
        folder.chmod(0o777)
        self._watched.append(sandbox := _Sandbox(folder, pid, os.pidfd_open(pid), os.pidfd_open(warden), now))
        home = Path(f"/proc/{warden}/cwd").readlink()
        limit = re.search(rb"--nproc=(\d+)", Path(f"/proc/{pid}/cmdline").read_bytes())
        # A worker also tries a sandbox when it starts, which is no guest.
        if limit and parse_guest_name(name := home.name.removesuffix(".dying")):
            where = {"instance": home.parent.name, "image": self._images[int(limit[1]) - _FIRST_LIMIT]}
            self._history.add("made", at=now, vm=sandbox.vm, name=name, **where)
            self._history.add("on", at=now, vm=sandbox.vm)
            sandbox.name = name
        return sandbox

    def _note_off(self, sandbox):
        sandbox.is_on = False
        for kind in ("off", "gone") if sandbox.name else ():
            self._history.add(kind, at=sandbox.seen_at, vm=sandbox.vm)

    def _forget(self, sandbox):
        """A warden outlives all of its guest's processes, so the marks are complete."""
        Marks(sandbox.folder).note(self._history, sandbox.vm)
        self._watched.remove(sandbox)
        os.close(sandbox.process)
        os.close(sandbox.warden)
        shutil.rmtree(sandbox.folder, ignore_errors=True)
