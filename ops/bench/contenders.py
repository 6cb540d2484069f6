"""Starts and drives the programs in `queues`: ours, the floor, and each peer in an environment of its own."""

import asyncio
import secrets
import subprocess
import sys
from asyncio.subprocess import PIPE, Process
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from ops.bench.site import Site
from tests.rig.deployment import clean_environment, sandboxes

ENVIRONMENTS = Path(sys.prefix, "peers")


@dataclass(frozen=True)
class Contender:
    name: str
    program: str
    variant: str = "default"

    @property
    def pins(self) -> Path:
        return Path(__file__).with_name("queues") / f"{self.program}.txt"

    @property
    def is_peer(self) -> bool:
        return self.pins.exists()

    def python(self) -> Path:
        """Installs a peer, if that has not been done with these pins."""
        if not self.is_peer:
            return Path(sys.executable)
        folder, uv = ENVIRONMENTS / self.program, Path(sys.executable).with_name("uv")
        python, installed = folder / "bin/python", folder / "installed"
        if not (installed.exists() and installed.read_text() == self.pins.read_text()):
            subprocess.run([uv, "venv", "--quiet", "--clear", "--python", sys.executable, folder], check=True)
            install = [uv, "pip", "sync", "--quiet", "--compile-bytecode", "--python", python, self.pins]
            subprocess.run(install, check=True)
            installed.write_text(self.pins.read_text())
        return python


def taking_part(site: Site, *contenders: Contender) -> list[Contender]:
    chosen = [each for each in contenders if not (site.is_tiny and each.is_peer)]
    for each in chosen:
        each.python()
    return chosen


class Queue:
    """One queue of a contender's, with a process that enqueues. Times are those of `time.monotonic`."""

    def __init__(self, command: list[str], log: Path, stack: AsyncExitStack) -> None:
        self._command = command
        self._log = log
        self._stack = stack
        self._sender: Process | None = None

    async def start_sender(self) -> None:
        self._sender = await self._start("send")

    async def start_worker(self) -> Process:
        return await self._start("work")

    async def enqueue(self, seconds: int) -> float:
        """Returns when the call began, for a job that takes so long."""
        return await self.ask_sender(seconds)

    async def ask_sender(self, number: int = 0) -> float:
        self._sender.stdin.write(b"%d\n" % number)
        return float(await self._line(self._sender))

    async def next_start(self, worker: Process, seconds: int, after: float = 0) -> float:
        """Passes over starts before `after`, since a queue may run an earlier job twice."""
        while True:
            length, at = (await self._line(worker)).split()
            if int(length) == seconds and float(at) > after:
                return float(at)

    async def _start(self, role: str) -> Process:
        with self._log.open("ab") as log:
            process = await asyncio.create_subprocess_exec(
                *self._command, role, stdin=PIPE, stdout=PIPE, stderr=log, env=clean_environment()
            )
        self._stack.push_async_callback(_end, process)
        await self._line(process)
        return process

    async def _line(self, process: Process) -> bytes:
        if not (line := await asyncio.wait_for(process.stdout.readline(), 120)):
            raise RuntimeError(f"{' '.join(self._command)} has ended:\n{self._log.read_text()[-2000:]}")
        return line


async def _end(process: Process) -> None:
    with suppress(ProcessLookupError):
        process.kill()
    await process.wait()


@asynccontextmanager
async def open_queue(
    site: Site, contender: Contender, address: str = "", name: str = ""
) -> AsyncIterator[Queue]:
    """By default it is on the run's Redis, under a new name."""
    token = secrets.token_hex(4)
    name, address = name or token, address or site.redis.url
    async with AsyncExitStack() as stack:
        if contender.program == "guestyard":
            lease = site.size({}, {"lease_seconds": 1})
            deployment = site.deployment(instances={"local": sandboxes(8)}, worker=lease)
            address = str((await stack.enter_async_context(deployment)).config)
        program = [str(contender.python()), "-m", f"ops.bench.queues.{contender.program}"]
        queue = Queue([*program, address, name, contender.variant], site.folder / f"{token}.log", stack)
        await queue.start_sender()
        yield queue
