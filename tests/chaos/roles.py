"""The service's own processes."""

import asyncio
import math
import signal
import time
from contextlib import asynccontextmanager

from tests.chaos.layout import PATIENCE_SECONDS
from tests.rig.basics import until


class Role:
    """An API or a worker, which is started again whenever it ends, as a supervisor would.

    `choose` gives the edition of the settings for each start. `options` are those of `Deployment.spawn`.
    """

    def __init__(self, yard, history, command, choose, **options):
        self.name = command
        self._yard, self._choose, self._options = yard, choose, options
        self._history = history
        self._process = self._edition = self._span = None

    async def start(self, edition=None):
        self._edition = edition or self._choose()

        async def is_up():
            # One that starts while Redis is away gives up.
            if self._process is None or self._process.popen.poll() is not None:
                self._process = self._yard.spawn(self.name, config=self._edition.file, **self._options)
            await asyncio.sleep(0.1)
            return self._process.records(f"{self.name}_started")

        await until(is_up, PATIENCE_SECONDS, f"the {self.name} to start")
        self._note_up()

    async def end(self, number):
        assert self._process.popen.poll() is None, f"It ended by itself. See {self._process.log}."
        self._span.until = time.time()
        self._process.signal(number)
        await until(lambda: self._process.popen.poll() is not None, PATIENCE_SECONDS, f"{self._process.log}")

    @asynccontextmanager
    async def frozen(self):
        self._span.until = time.time()
        self._process.signal(signal.SIGSTOP)
        try:
            yield
        finally:
            self._process.signal(signal.SIGCONT)
            self._note_up()

    def _note_up(self):
        # One with an address of its own for Redis is behind a relay, which may cut it off.
        can_be_cut_off = "GUESTYARD_REDIS_URL" in self._options
        self._span = self._history.add(
            "up", edition=self._edition.number, can_be_cut_off=can_be_cut_off, until=math.inf
        )
