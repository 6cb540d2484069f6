"""The host's side of the resident runner: installs it, sends requests, and follows their results."""

import asyncio
import io
import secrets
import time
import zipfile
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from functools import cache
from importlib.resources import files
from typing import Annotated, TypeVar

import structlog
from pydantic import BaseModel, Field, ValidationError

from guestyard_vmpool.output import RunResult
from guestyard_vmpool.provider import Channel, ChannelError, GuestLostError
from guestyard_vmpool.runner.wire import BEAT_SECONDS, HEAD_BYTES, TAIL_BYTES, seal, unseal

log = structlog.get_logger()

MAX_FILE_BYTES = 2 * (HEAD_BYTES + TAIL_BYTES)
SILENCE_SECONDS = 2 * BEAT_SECONDS
# Counted, not timed, so that a worker which was itself frozen does not give its guest up.
MAX_REVIVALS = 10
MAX_POLL_SECONDS = 0.1

M = TypeVar("M", bound=BaseModel)


class _Hello(BaseModel):
    generation: Annotated[str, Field(pattern=r"^[0-9a-f]{16}$")]


@cache
def _program() -> bytes:
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("__main__.py", "from runner.serve import main\nmain()\n")
        for source in files("guestyard_vmpool.runner").iterdir():
            if source.name.endswith(".py"):
                archive.writestr(f"runner/{source.name}", source.read_bytes())
    return buffer.getvalue()


class RunnerClient:
    def __init__(self, channel: Channel) -> None:
        self._channel = channel
        self._folder = channel.paths.runner
        self._generation: str | None = None

    async def generation(self) -> str:
        """The name under which the runner takes new requests. Installs it if it is not there."""
        if self._generation is None:
            hello = await self._read("hello", _Hello)
            if hello is None:
                await self._start()
                hello = await self._follow("hello", _Hello, self._start, _anything)
            self._generation = hello.generation
        return self._generation

    async def run(
        self,
        call_id: str,
        generation: str,
        request: Mapping[str, object],
        on_progress: Callable[[RunResult], Awaitable[None]] | None = None,
    ) -> RunResult:
        """Run a request, or attach to it if this id has been sent before."""
        sealed = seal({**request, "id": call_id, "generation": generation})

        async def send() -> None:
            with suppress(ChannelError):
                await self._channel.write(f"{self._folder}/inbox/{call_id}-{secrets.token_hex(4)}", sealed)

        async def revive() -> None:
            log.warning("runner_silent", call=call_id)
            await self._start()
            await send()

        async def is_over(result: RunResult) -> bool:
            if on_progress:
                await on_progress(result)
            return result.state != "running"

        await send()
        result = await self._follow(f"results/{call_id}", RunResult, revive, is_over)
        if result.state == "interrupted":
            self._generation = None
        return result

    async def _start(self) -> None:
        # Harmless beside a live runner, which holds a lock.
        program = f"{self._folder}/runner.pyz"
        with suppress(ChannelError):
            await self._channel.write(program, _program())
            await self._channel.start_python([program, self._folder, self._channel.paths.project])

    async def _read(self, name: str, shape: type[M]) -> M | None:
        with suppress(ChannelError, ValidationError):
            data = await self._channel.read(f"{self._folder}/{name}", MAX_FILE_BYTES)
            return shape.model_validate(unseal(data or b""))
        return None

    async def _follow(
        self,
        name: str,
        shape: type[M],
        revive: Callable[[], Awaitable[None]],
        is_over: Callable[[M], Awaitable[bool]],
    ) -> M:
        """Poll a file until it is final. One that stops changing means that the runner is gone."""
        started = heard = time.monotonic()
        last: M | None = None
        revivals = 0
        while True:
            await asyncio.sleep(min(0.001 + (time.monotonic() - started) / 8, MAX_POLL_SECONDS))
            current = await self._read(name, shape)
            if current is not None and current != last:
                if await is_over(current):
                    return current
                last, heard, revivals = current, time.monotonic(), 0
            elif time.monotonic() - heard > SILENCE_SECONDS:
                if revivals == MAX_REVIVALS:
                    raise GuestLostError("its runner does not answer, and could not be started again.")
                await revive()
                heard, revivals = time.monotonic(), revivals + 1


async def _anything(_: object) -> bool:
    return True
