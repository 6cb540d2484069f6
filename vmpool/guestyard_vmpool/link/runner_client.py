"""The host's side of the resident runner: installs it, sends requests, and follows their results."""

import asyncio
import io
import secrets
import time
import zipfile
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import suppress
from functools import cache, partial
from importlib.resources import files
from typing import Annotated, TypeVar

import structlog
from pydantic import BaseModel, Field, ValidationError
from tenacity import retry_if_exception_type

from guestyard.common.retries import attempts_with_pauses
from guestyard_vmpool.link.output import RunResult
from guestyard_vmpool.providers.interface import Channel, ChannelError, GuestLostError
from guestyard_vmpool.runner.wire import BEAT_SECONDS, HEAD_BYTES, TAIL_BYTES, VERSION, seal, unseal

log = structlog.get_logger()

MAX_FILE_BYTES = 2 * (HEAD_BYTES + TAIL_BYTES)
SILENCE_SECONDS = 2 * BEAT_SECONDS
MAX_START_SECONDS = 20
RETRY_PAUSES = (0.1, 0.2, 0.5, 1, 2, 4, 8)
# The stock importer compiles each module twice, the first time only to learn its file's name.
_MAIN = b"""
import os, sys, zipimport

class Importer(zipimport.zipimporter):
    def get_filename(self, name):
        return os.path.join(self.archive, *name.split(".")) + ".py"

import runner
sys.path_hooks.insert(0, Importer)
runner.__path__ += [os.path.join(sys.path[0] + part, "runner") for part in (".1", ".2")]
from runner.serve import main
main()
"""

T = TypeVar("T")
M = TypeVar("M", bound=BaseModel)


class _Hello(BaseModel):
    generation: Annotated[str, Field(pattern=r"^[0-9a-f]{16}$")]
    version: int | None = None


def _zipped(sources: Mapping[str, bytes]) -> bytes:
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, source in sources.items():
            archive.writestr(zipfile.ZipInfo(name), source, zipfile.ZIP_DEFLATED)
    return buffer.getvalue()


@cache
def _program() -> dict[str, bytes]:
    """The runner's files by name. It is split in three, so that each fits in one write to any guest."""
    found = (each for each in files("guestyard_vmpool.runner").iterdir() if each.name.endswith(".py"))
    modules = sorted((f"runner/{each.name}", each.read_bytes()) for each in found)
    # The package's __init__.py sorts first, so it is in the file that Python is started with.
    return {
        "runner.pyz.1": _zipped(dict(modules[1::3])),
        "runner.pyz.2": _zipped(dict(modules[2::3])),
        "runner.pyz": _zipped({"__main__.py": _MAIN, **dict(modules[::3])}),
    }


async def insist(call: Callable[[], Awaitable[T]], pauses: Sequence[float] = RETRY_PAUSES) -> T:
    """Ride out a few faults of a channel call that is safe to repeat."""
    async for attempt in attempts_with_pauses(retry_if_exception_type(ChannelError), pauses):
        with attempt:
            result = await call()
    return result


class RunnerClient:
    """`wake` is called when the guest falls silent, in case a late pause has landed on it."""

    def __init__(
        self, channel: Channel, wake: Callable[[], Awaitable[None]] | None = None, folder: str | None = None
    ) -> None:
        self.channel = channel
        self._wake = wake
        self.folder = folder or channel.paths.runner
        self._version: int | None = None
        self._beside: RunnerClient | None = None
        self._generation: str | None = None
        self._start_error = ""

    async def generation(self) -> str:
        """The name under which the runner takes new requests. Installs it if it is not there."""
        if self._generation is None:
            hello = await self._read("hello", _Hello)
            if hello is None:
                hello = await self._follow("hello", _Hello, self._start, _anything, await self._start())
            self._generation, self._version = hello.generation, hello.version
        return self._generation

    async def current(self) -> "RunnerClient":
        """This runner, or a second one beside it if another version started this one.

        That one cannot be replaced, because it may be in the middle of a command.
        """
        await self.generation()
        if self._beside is None and self._version != VERSION:
            self._beside = RunnerClient(self.channel, self._wake, f"{self.folder}/v{VERSION}")
        return self._beside or self

    async def run(
        self,
        call_id: str,
        generation: str,
        request: Mapping[str, object],
        on_progress: Callable[[RunResult], Awaitable[None]] | None = None,
    ) -> RunResult:
        """Run a request, or attach to it if this id has been sent before."""
        sealed = seal({**request, "id": call_id, "generation": generation})

        async def deliver() -> None:
            name, body = f"{call_id}-{secrets.token_hex(4)}", sealed
            if len(sealed) > self.channel.limits.write_bytes:
                body = seal({"in_parts": await self.write_parts(name, sealed)})
            await self.channel.write(f"{self.folder}/inbox/{name}", body)

        async def revive() -> float:
            log.warning("runner_silent", call=call_id)
            seconds = await self._start()
            with suppress(ChannelError):
                await deliver()
            return seconds

        async def is_over(result: RunResult) -> bool:
            if on_progress:
                await on_progress(result)
            return result.state != "running"

        with suppress(ChannelError):
            await insist(deliver, pauses=RETRY_PAUSES[:2])
        result = await self._follow(f"results/{call_id}", RunResult, revive, is_over, SILENCE_SECONDS)
        if result.state == "interrupted":
            self._generation = None
        return result

    async def write_parts(self, name: str, data: bytes) -> int:
        """Put data where the runner can join it. Returns the number of parts."""
        size = self.channel.limits.write_bytes
        starts = range(0, len(data), size)
        for number, start in enumerate(starts):
            write = partial(
                self.channel.write, f"{self.folder}/parts/{name}.{number}", data[start : start + size]
            )
            await insist(write)
        return len(starts)

    async def _start(self) -> float:
        """Start a runner, which is harmless beside a live one. Returns how long to wait before another."""
        program = f"{self.folder}/runner.pyz"
        try:
            for name, content in _program().items():
                await self.channel.write(f"{self.folder}/{name}", content)
            await self.channel.start_python([program, self.folder, self.channel.paths.project])
        except ChannelError as error:
            if str(error) != self._start_error:
                log.warning("runner_not_started", error=str(error))
            self._start_error = str(error)
            return SILENCE_SECONDS
        self._start_error = ""
        # A slow guest would never catch up if we kept starting more.
        return min(self.channel.limits.patience_seconds / 6, MAX_START_SECONDS)

    async def _read(self, name: str, shape: type[M]) -> M | None:
        with suppress(ChannelError, ValidationError):
            data = await self.channel.read(f"{self.folder}/{name}", MAX_FILE_BYTES)
            return shape.model_validate(unseal(data or b""))
        return None

    async def _follow(
        self,
        name: str,
        shape: type[M],
        revive: Callable[[], Awaitable[float]],
        is_over: Callable[[M], Awaitable[bool]],
        allowed: float,
    ) -> M:
        """Poll a file until it is final. If it stays the same for `allowed` seconds, the runner is gone."""
        started = heard = time.monotonic()
        last: M | None = None
        limits = self.channel.limits
        # Summed in bounded steps, so that a worker which was itself frozen does not give its guest up.
        silence = 0.0
        while True:
            await asyncio.sleep(
                min(limits.first_look_seconds + (time.monotonic() - started) / 8, limits.poll_seconds)
            )
            current = await self._read(name, shape)
            if current is not None and current != last:
                if await is_over(current):
                    return current
                last, heard, silence, allowed = current, time.monotonic(), 0.0, SILENCE_SECONDS
            elif time.monotonic() - heard > allowed:
                if silence >= limits.patience_seconds:
                    why = "its runner does not answer, and could not be started."
                    raise GuestLostError(f"{why} {self._start_error}".strip())
                if self._wake:
                    await self._wake()
                allowed = await revive()
                silence += min(time.monotonic() - heard, 2 * MAX_START_SECONDS)
                heard = time.monotonic()


async def _anything(_: object) -> bool:
    return True
