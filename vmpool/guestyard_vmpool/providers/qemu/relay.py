"""Runs one QEMU under a warden, and serves the guest's folder's socket, which is its standard input.

The guest agent and the monitor each take one client. This process is that client, so that a worker which is
frozen in mid-call locks nobody out. It imports little, because every guest waits for it to start.
"""

import asyncio
import ctypes
import json
import os
import signal
import socket
import subprocess
import sys
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

from guestyard_vmpool.providers.qemu.peers import (
    CALL_SECONDS,
    Agent,
    MissingError,
    Monitor,
    PeerError,
    RefusedError,
)
from guestyard_vmpool.providers.qemu.ports import SOCKETS, Ports

RUN_SECONDS = 20
_CLIENT_SECONDS = 120
_PR_SET_PDEATHSIG = 1
_libc = ctypes.CDLL(None)


class Relay:
    def __init__(self, monitor: Monitor, agent: Agent) -> None:
        self._monitor, self._monitor_lock = monitor, asyncio.Lock()
        self._agent, self._agent_lock = agent, asyncio.Lock()
        self._ports = Ports(monitor)
        self._is_paused = False
        self._clock_is_behind = True

    async def serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with suppress(OSError, ValueError):
            async with asyncio.timeout(_CLIENT_SECONDS):
                request, data = json.loads(await reader.readline()), await reader.read()
                writer.write(await self._reply(request, data))
                writer.close()
                await writer.wait_closed()
        writer.transport.abort()

    async def _reply(self, request: dict[str, Any], data: bytes) -> bytes:
        try:
            if request["do"] in ("pause", "resume"):
                await self._set_paused(request["do"] == "pause")
            elif request["do"] == "plug":
                async with self._monitor_lock:
                    return b"+" + (await self._ports.plug()).encode()
            elif request["do"] != "probe":
                return b"+" + await self._ask_agent(request, data)
        except MissingError:
            return b"-missing"
        except (PeerError, OSError) as error:
            return b"-" + (str(error) or "its guest agent is busy").encode(errors="replace")
        except (TypeError, ValueError, LookupError, ArithmeticError):
            return b"-the answer of its guest agent makes no sense"
        return b"+"

    async def _set_paused(self, paused: bool) -> None:
        async with self._monitor_lock:
            await self._monitor.call("stop" if paused else "cont")
            self._clock_is_behind |= self._is_paused
            self._is_paused = paused
        # Now, because a link that is already open brings the relay no further call.
        if self._clock_is_behind and not paused:
            with suppress(PeerError, OSError):
                await self._ask_agent({"do": "set_clock"}, b"")

    async def _ask_agent(self, request: dict[str, Any], data: bytes) -> bytes:
        if self._is_paused:
            raise PeerError("it is paused")
        await asyncio.wait_for(self._agent_lock.acquire(), CALL_SECONDS)
        try:
            await self._correct_clock()
            if request["do"] == "read":
                return await self._agent.read(request["path"], request["limit"])
            if request["do"] == "write":
                await self._agent.write(request["path"], data)
            elif request["do"] == "run" and (code := await self._agent.run(request["command"], RUN_SECONDS)):
                raise PeerError(f"a command ended with exit code {code}")
            return b""
        finally:
            self._agent_lock.release()

    async def _correct_clock(self) -> None:
        if self._clock_is_behind:
            # A guest that has broken its own clock is still worth talking to.
            with suppress(RefusedError):
                await self._agent.set_clock()
            self._clock_is_behind = False


async def _relay(listener: socket.socket) -> None:
    with (
        closing(await Monitor.open(Path("monitor"))) as monitor,
        closing(await Agent.open(Path("agent"))) as agent,
    ):
        await monitor.start()
        await agent.wait_until_it_answers()
        # Until now, callers have waited in the socket's queue.
        server = await asyncio.start_unix_server(Relay(monitor, agent).serve, sock=listener)
        await server.serve_forever()


async def _last_words(stream: asyncio.StreamReader) -> str:
    """Reads to the end, because QEMU would stop at a full pipe."""
    tail = b""
    while part := await stream.read(2**16):
        tail = (tail + part)[-1000:]
    return tail.decode(errors="replace")


def _die_with_parent() -> None:
    _libc.prctl(_PR_SET_PDEATHSIG, signal.SIGKILL, 0, 0, 0)


async def _run(command: list[str]) -> str:
    """Returns why it ended."""
    qemu = await asyncio.create_subprocess_exec(
        *command, stdin=subprocess.DEVNULL, stderr=subprocess.PIPE, preexec_fn=_die_with_parent
    )
    assert qemu.stderr
    relaying = asyncio.create_task(_relay(socket.socket(fileno=0)))
    ending = asyncio.create_task(_last_words(qemu.stderr))
    await asyncio.wait([relaying, ending], return_when=asyncio.FIRST_COMPLETED)
    # If both have failed, QEMU's reason is the better one.
    await asyncio.wait([ending], timeout=2)
    ours = relaying.exception() if relaying.done() else None
    return (ending.result() if ending.done() else "") or str(ours or "QEMU ended")


def main() -> None:
    # Without its warden the VM would run on, counted by nobody.
    _die_with_parent()
    plan = json.loads(sys.argv[1])
    try:
        os.chdir(plan["folder"])
        os.makedirs(SOCKETS, exist_ok=True)
        if subprocess.run(plan["clone"], stdin=subprocess.DEVNULL, check=False).returncode == 0:
            print(asyncio.new_event_loop().run_until_complete(_run(plan["qemu"])), file=sys.stderr)
    except OSError as error:
        print(error, file=sys.stderr)


if __name__ == "__main__":
    main()
    os._exit(0)
