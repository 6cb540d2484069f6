import os
import signal

from tests.rig.basics import processes_with, unique_sleep, until


class Gate:
    """A command that counts its runs, and ends when the test lets it."""

    def __init__(self):
        sleep, self.marker = unique_sleep()
        self.command = f"echo x >> runs; echo begun; ({sleep}; :) 2>/dev/null; echo runs: $(wc -l < runs)"

    async def open(self):
        (pid,) = await until(lambda: processes_with(self.marker))
        os.kill(pid, signal.SIGKILL)
