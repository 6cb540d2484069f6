"""Cuts the workers' links to their guests at random bytes. As a program, it is `guestyard` with such links.

A link is a pair of sockets or a series of files, which no relay outside the worker could stand between.
"""

import random
import runpy
import sys
from contextlib import asynccontextmanager
from pathlib import Path

from guestyard_cli.main import main
from guestyard_vmpool.link import dialler

# Of all reads and writes, while the fault lasts.
SHARE = 0.3


class LinkCutter:
    def __init__(self, folder):
        self._switch = folder / "cut-links"
        self.worker = [sys.executable, "-P", __file__, str(self._switch)]

    @asynccontextmanager
    async def cutting(self):
        self._switch.touch()
        try:
            yield
        finally:
            self._switch.unlink()


if __name__ == "__main__":
    # By its path, because the repository's root would hide a changed copy of the packages.
    cut_wire = runpy.run_path(str(Path(__file__).parents[1] / "rig" / "cut_wire.py"))["CutWire"]
    switch, link = Path(sys.argv.pop(1)), dialler.Link

    def passes(way, size):
        return random.randrange(size) if size and random.random() < SHARE and switch.exists() else size

    dialler.Link = lambda wire, *rest: link(cut_wire(wire, passes), *rest)
    main()
