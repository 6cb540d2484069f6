"""Clients of QEMU's monitor and of its guest agent, which both speak JSON a line at a time."""

import asyncio
import base64
import json
import os
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, Self

from tenacity import retry_if_exception_type, wait_fixed, wait_none

from guestyard.common.retries import attempts
from guestyard_vmpool.providers.local.sockets import connect

CALL_SECONDS = 15
MAX_READ_BYTES = 2**20
_MAX_LINE_BYTES = 2 * MAX_READ_BYTES


class PeerError(Exception):
    """The peer did not answer, or not in the way that it should."""


class RefusedError(PeerError):
    """The peer answered with an error."""


class MissingError(RefusedError):
    """The guest has no such file or folder."""


class Peer:
    """One call at a time."""

    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._reader = reader
        self._writer = writer

    @classmethod
    async def open(cls, path: Path) -> Self:
        """Waits for the socket to appear."""
        is_absent = retry_if_exception_type((FileNotFoundError, ConnectionRefusedError))
        async for attempt in attempts(is_absent, wait_fixed(0.005)):
            with attempt:
                streams = await asyncio.open_unix_connection(sock=connect(path), limit=_MAX_LINE_BYTES)
        return cls(*streams)

    def close(self) -> None:
        self._writer.transport.abort()

    async def call(self, command: str, arguments: dict[str, object] | None = None) -> Any:
        call_id = os.urandom(8).hex()
        request = {"execute": command, "arguments": arguments or {}, "id": call_id}
        self._writer.write(json.dumps(request).encode() + b"\n")
        try:
            async with asyncio.timeout(CALL_SECONDS):
                reply = await self._reply_to(call_id)
        except TimeoutError:
            raise PeerError(f"{command} got no answer in {CALL_SECONDS} s") from None
        if "return" not in reply:
            error = reply.get("error")
            raise RefusedError(str(error.get("desc") if isinstance(error, dict) else error)[:500])
        return reply["return"]

    async def _reply_to(self, call_id: str) -> dict[str, Any]:
        """Skips events, late replies, lines over the limit and noise."""
        while True:
            with suppress(ValueError, RecursionError):
                line = await self._reader.readline()
                if not line:
                    raise ConnectionResetError("QEMU has ended")
                if call_id.encode() in line and isinstance(reply := json.loads(line), dict):
                    return reply
            # A guest that floods us always has a line ready, and the time limit needs its turn.
            await asyncio.sleep(0)


class Monitor(Peer):
    async def greet(self) -> None:
        await self.call("qmp_capabilities")

    async def status(self) -> str:
        return str((await self.call("query-status"))["status"])

    async def start(self) -> None:
        """Let the guest run, as soon as its RAM is restored."""
        await self.greet()
        while await self.status() == "inmigrate":
            await asyncio.sleep(0.005)
        await self.call("cont")

    async def console(self) -> str:
        """The end of what the guest has written to its serial port."""
        arguments: dict[str, object] = {"device": "console", "size": 16384, "format": "base64"}
        return base64.b64decode(await self.call("ringbuf-read", arguments)).decode(errors="replace")


class Agent(Peer):
    _in_step = False

    async def call(self, command: str, arguments: dict[str, object] | None = None) -> Any:
        # What is sent to an absent agent is kept for its return, so until it answers it gets only pings.
        if not self._in_step:
            # This byte makes it drop what it has of a request that was cut off.
            self._writer.write(b"\xff")
            await super().call("guest-ping")
        self._in_step = False
        try:
            reply = await super().call(command, arguments)
        except RefusedError:
            self._in_step = True
            raise
        self._in_step = True
        return reply

    async def wait_until_it_answers(self) -> None:
        async for attempt in attempts(retry_if_exception_type(PeerError), wait_none()):
            with attempt:
                await self.call("guest-ping")

    async def set_clock(self) -> None:
        # First, or the time would be as old as the wait for the agent was long.
        await self.call("guest-ping")
        await self.call("guest-set-time", {"time": time.time_ns()})

    async def read(self, path: str, limit: int) -> bytes:
        handle = await self._open(path, "rb")
        count = min(limit, MAX_READ_BYTES)
        reply = await self._use_and_close("guest-file-read", {"handle": handle, "count": count})
        return base64.b64decode(reply["buf-b64"])[:limit]

    async def write(self, path: str, data: bytes) -> None:
        handle = await self._open(path, "wb")
        text = base64.b64encode(data).decode()
        reply = await self._use_and_close("guest-file-write", {"handle": handle, "buf-b64": text})
        if reply["count"] != len(data):
            raise RefusedError("only a part of the file was written")

    async def run(self, command: Sequence[str], seconds: float) -> int:
        """The exit code, or -1 for a program that was killed."""
        started = await self.call("guest-exec", {"path": command[0], "arg": list(command[1:])})
        deadline = time.monotonic() + seconds
        while time.monotonic() < deadline:
            await asyncio.sleep(0.01)
            status = await self.call("guest-exec-status", {"pid": started["pid"]})
            if status["exited"]:
                return int(status.get("exitcode", -1))
        raise PeerError(f"{command[0]} has not ended after {seconds} s")

    async def _open(self, path: str, mode: str) -> object:
        try:
            return await self.call("guest-file-open", {"path": path, "mode": mode})
        except RefusedError as error:
            raise MissingError(error) if str(error).endswith("No such file or directory") else error from None

    async def _use_and_close(self, command: str, arguments: dict[str, object]) -> Any:
        try:
            return await self.call(command, arguments)
        finally:
            if self._in_step:
                await self.call("guest-file-close", {"handle": arguments["handle"]})
