"""Files and programs in a VM, through its guest agent as Proxmox passes it on."""

import asyncio
import base64
import posixpath
import time
from collections.abc import Awaitable, Callable, Sequence
from contextlib import AbstractAsyncContextManager
from typing import Any

from tenacity import retry_if_exception_type

from guestyard.common.retries import attempts
from guestyard.settings.proxmox import ProxmoxImage, ProxmoxSettings
from guestyard.store.coordination import Coordination
from guestyard_vmpool.providers.interface import ChannelError, ChannelLimits, GuestLostError, ProviderError
from guestyard_vmpool.providers.proxmox.api import Method
from guestyard_vmpool.providers.proxmox.faults import CallError, for_the_job, plain
from guestyard_vmpool.providers.proxmox.firewall import need_firewall
from guestyard_vmpool.providers.proxmox.vm import Vm
from guestyard_vmpool.providers.systems import SYSTEMS

# As base64, this is the most that file-write takes.
WRITE_BYTES = 46080
READ_BYTES = 4 * 2**20
COMMAND_SECONDS = 60

_NO_SUCH_FILE = ("No such file or directory", "cannot find the")


class Agents:
    """What the channels of one instance share."""

    def __init__(self, settings: ProxmoxSettings, coordination: Coordination) -> None:
        self._settings = settings
        self._coordination = coordination
        # Before 9.1, file-read takes no `count`.
        self.reads_whole_files: set[str] = set()

    def turn(self, node: str) -> AbstractAsyncContextManager[None]:
        """Each call holds one of the node's few API workers."""
        name = f"agent:{self._settings.url}:{node}"
        return self._coordination.turn(name, self._settings.agent_calls_per_node)

    def boot_turn(self, node: str) -> AbstractAsyncContextManager[None]:
        """A call to a guest that is still booting holds its worker for 3 s."""
        return self._coordination.turn(f"boot:{self._settings.url}:{node}", 1)


class ProxmoxChannel:
    """Unless `vetted`, its first call checks the VM's owner and firewall: a guest may be hours old."""

    def __init__(self, vm: Vm, image: ProxmoxImage, agents: Agents, *, vetted: bool = False) -> None:
        self._vm = vm
        self._image = image
        self._vetted = vetted
        self._agents = agents
        self._system = SYSTEMS[image.os]
        # The agent serves one client at a time.
        self._lock = asyncio.Lock()
        self.paths = self._system.paths
        self.limits = ChannelLimits(
            WRITE_BYTES,
            READ_BYTES,
            poll_seconds=1,
            patience_seconds=image.boot_seconds,
            first_look_seconds=0.15,
        )

    async def read(self, path: str, limit: int) -> bytes | None:
        node = self._vm.node
        count = None if node in self._agents.reads_whole_files else min(max(limit, 1), 2**24)
        try:
            reply = await self._call("get", "file-read", file=_ascii(path), count=count)
        except _RefusedError as error:
            if error.status == 400 and count and "count" in str(error):
                self._agents.reads_whole_files.add(node)
                return await self.read(path, limit)
            if any(words in str(error) for words in _NO_SUCH_FILE):
                return None
            raise
        try:
            # Each byte arrives as one character.
            return str(reply.get("content", ""))[:limit].encode("latin-1")
        except (AttributeError, UnicodeError):
            raise ChannelError("The guest agent's answer makes no sense.") from None

    async def write(self, path: str, data: bytes) -> None:
        content = base64.b64encode(data).decode()
        try:
            await self._call("post", "file-write", file=_ascii(path), content=content, encode=0)
        except _RefusedError as error:
            if "failed to open file" not in str(error):
                raise
            await self._run(self._system.make_folder(posixpath.dirname(path)))
            await self._call("post", "file-write", file=path, content=content, encode=0)

    async def start_python(self, arguments: Sequence[str]) -> None:
        await self._run(self._system.start_python(arguments))

    async def wait_for_boot(self) -> None:
        """An agent answers pings before commands run, and runs commands before the desktop is up."""
        started = time.monotonic()
        fix = "Install qemu-guest-agent in the template"
        await self._wait(self._run_first_command, started, "ran no command", fix)
        if self._image.desktop:
            fix = "Make the template log on to its desktop by itself"
            await self._wait(lambda: self._run(self._system.need_desktop()), started, "had no desktop", fix)

    async def _run_first_command(self) -> None:
        async with self._agents.boot_turn(self._vm.node):
            await self._call("post", "ping")
        await self._run(self._system.make_folder(self.paths.runner))

    async def _wait(self, step: Callable[[], Awaitable[None]], started: float, lack: str, fix: str) -> None:
        seconds = self.limits.patience_seconds
        try:
            async for attempt in attempts(
                retry_if_exception_type(ChannelError),
                wait=lambda _: min(0.1 + (time.monotonic() - started) / 8, 3),
                stop=lambda _: time.monotonic() - started > seconds,
            ):
                with attempt:
                    await step()
        except ChannelError as error:
            raise ProviderError(
                f"VM {self._vm.vmid} {lack} within {seconds:g} s. {error} {fix}, or raise boot_seconds."
            ) from None

    async def _run(self, command: Sequence[str]) -> None:
        process = await self._call("post", "exec", once=True, command=[_ascii(word) for word in command])
        started = time.monotonic()
        while (waited := time.monotonic() - started) < COMMAND_SECONDS:
            await asyncio.sleep(min(0.01 + waited / 4, 1))
            # The ending is handed out once, so a lost reply cannot be asked for again.
            status = await self._call("get", "exec-status", once=True, pid=process.get("pid"))
            if status.get("exited"):
                if status.get("exitcode") != 0:
                    raise ChannelError(f"A command failed in the guest: {plain(status.get('err-data', ''))}.")
                return
        raise ChannelError(f"A command in the guest has not ended after {COMMAND_SECONDS} s.")

    async def _call(self, method: Method, action: str, *, once: bool = False, **parameters: object) -> Any:
        vm = self._vm

        async def ask() -> Any:
            async with self._lock, self._agents.turn(vm.node):
                return await vm.call(method, f"/agent/{action}", once=once, **parameters) or {}

        try:
            return await (ask() if self._vetted else self._vet_and(ask, is_read=method == "get"))
        except CallError as error:
            # From its start, because a guest's own words follow "Agent error".
            if error.reason.startswith(f"VM {vm.vmid} ") and error.reason.endswith("not running"):
                raise GuestLostError(f"VM {vm.vmid} has been powered off.") from None
            if error.is_missing:
                await self._see_that_it_exists()
            raise _RefusedError(for_the_job(error), error.status) from error

    async def _vet_and(self, ask: Callable[[], Awaitable[Any]], *, is_read: bool) -> Any:
        """A read changes nothing, so it runs beside the check, which then adds no time to a lease."""
        if not is_read:
            await self._vet()
            return await ask()
        outcomes = await asyncio.gather(self._vet(), ask(), return_exceptions=True)
        for outcome in outcomes:
            if isinstance(outcome, BaseException):
                raise outcome
        return outcomes[1]

    async def _vet(self) -> None:
        config = await self._vm.config()
        if not self._vm.is_shown_by(config):
            raise self._vm.lost()
        if self._image.require_firewall:
            await need_firewall(self._vm, config)
        self._vetted = True

    async def _see_that_it_exists(self) -> None:
        try:
            await self._vm.status()
        except ProviderError as error:
            raise ChannelError(for_the_job(error)) from error


class _RefusedError(ChannelError):
    def __init__(self, message: str, status: int) -> None:
        super().__init__(message)
        self.status = status


def _ascii(text: str) -> str:
    if not text.isascii():
        raise ChannelError(f"Proxmox cannot pass {text!a} to a guest agent: it would hang on non-ASCII text.")
    return text
