"""Runs a role that gets SIGKILL just before its Nth write to the blob store, again and again.

python -m tests.system.upgrade.cut_off N,N,... ROLE OPTIONS
"""

import itertools
import os
import signal
import sys

from guestyard.blobs import Shelf
from guestyard_cli.main import main

# This also imports the API and the worker, once for all the runs.
from tests.rig.deployment import Process, clean_environment
from tests.system.upgrade.release import ROOT


class DoomedRole(Process):
    """Each run starts when the one before has been killed. It exits with 0 after the last."""

    def __init__(self, yard, role, writes):
        command = [sys.executable, "-m", __name__, ",".join(map(str, writes)), role, "--config", yard.config]
        log = yard.folder / f"doomed-{role}.log"
        super().__init__(command, log, env=clean_environment(), cwd=ROOT, start_new_session=True)
        yard.processes.append(self)

    def kill(self):
        if self.popen.poll() is None:
            os.killpg(self.popen.pid, signal.SIGKILL)
        self.popen.wait()


def _die_at(last):
    writes = itertools.count(1)

    def counted(method):
        async def write(*arguments, **options):
            if next(writes) == last:
                os.kill(os.getpid(), signal.SIGKILL)
            return await method(*arguments, **options)

        return write

    async def remove_one_by_one(shelf, names):
        for name in names:
            await remove(shelf, [name])

    remove = counted(Shelf.remove)
    Shelf.put, Shelf.create, Shelf.copy = map(counted, (Shelf.put, Shelf.create, Shelf.copy))
    Shelf.remove = remove_one_by_one


if __name__ == "__main__":
    for number in sys.argv.pop(1).split(","):
        if not (child := os.fork()):
            _die_at(int(number))
            sys.exit(main())
        assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == -signal.SIGKILL
