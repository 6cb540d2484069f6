"""The service's own processes."""

import asyncio
import signal
from contextlib import asynccontextmanager

from tests.chaos.layout import PATIENCE_SECONDS
from tests.rig.basics import until


class Role:
    """An API or a worker, which is started again whenever it ends, as a supervisor would.

    `choose` gives the edition of the settings for each start. `options` are those of `Deployment.spawn`.
    """

    def __init__(self, yard, command, choose, **options):
        self.name = command
        self._yard, self._choose, self._options = yard, choose, options
        self._process = None

    async def start(self, edition=None):
        config = (edition or self._choose()).file

        async def is_up():
            # One that starts while Redis is away gives up.
            if self._process is None or self._process.popen.poll() is not None:
                self._process = self._yard.spawn(self.name, config=config, **self._options)
            await asyncio.sleep(0.1)
            return self._process.records(f"{self.name}_started")

        await until(is_up, PATIENCE_SECONDS, f"the {self.name} to start")

    async def end(self, number):
        assert self._process.popen.poll() is None, f"It ended by itself. See {self._process.log}."
        self._process.signal(number)
        await until(lambda: self._process.popen.poll() is not None, PATIENCE_SECONDS, f"{self._process.log}")

    @asynccontextmanager
    async def frozen(self):
        self._process.signal(signal.SIGSTOP)
        try:
            yield
        finally:
            self._process.signal(signal.SIGCONT)
