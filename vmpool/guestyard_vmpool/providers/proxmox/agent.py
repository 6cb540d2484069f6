"""Calls to a VM's guest agent, as Proxmox passes them on."""

import asyncio
import math
import time
from collections.abc import Awaitable, Callable, Sequence
from contextlib import AbstractAsyncContextManager
from typing import Any, TypeVar

from guestyard.settings.proxmox import ProxmoxSettings
from guestyard.store.coordination import Coordination
from guestyard_vmpool.providers.interface import ChannelError, GuestLostError, ProviderError
from guestyard_vmpool.providers.proxmox.api import Method
from guestyard_vmpool.providers.proxmox.faults import CallError, for_the_job, plain
from guestyard_vmpool.providers.proxmox.vm import Vm

COMMAND_SECONDS = 60
SMALL_BODY_SECONDS = 600
# The agent keeps a command's ending until someone asks for it, under a process id that the guest will use
# again. So a command that nobody waits for always ends with this code, and is not mistaken for a later one.
UNAWAITED = 75

T = TypeVar("T")


class RefusedError(ChannelError):
    def __init__(self, message: str, status: int) -> None:
        super().__init__(message)
        self.status = status


class Agents:
    """What the guest agents of one instance share."""

    def __init__(self, settings: ProxmoxSettings, coordination: Coordination) -> None:
        self._settings = settings
        self.coordination = coordination
        # Before 9.1, file-read takes no `count`.
        self.reads_whole_files: set[str] = set()
        self._large_body_failed: dict[str, float] = {}

    def turn(self, node: str) -> AbstractAsyncContextManager[None]:
        """Each call holds one of the node's few API workers."""
        name = f"agent:{self._settings.url}:{node}"
        return self.coordination.turn(name, self._settings.agent_calls_per_node)

    def boot_turn(self, node: str) -> AbstractAsyncContextManager[None]:
        """A call to a guest that is still booting holds its worker for 3 s."""
        return self.coordination.turn(f"boot:{self._settings.url}:{node}", 1)

    def takes_large_bodies(self, node: str) -> bool:
        """A request may have 512 KiB since 8.4, and 64 KiB before. A refusal can look like an outage."""
        return time.monotonic() - self._large_body_failed.get(node, -math.inf) > SMALL_BODY_SECONDS

    def note_failed_large_body(self, node: str) -> None:
        self._large_body_failed[node] = time.monotonic()


class Agent:
    """Until `check` has passed once, no call changes anything and no answer is given."""

    def __init__(self, vm: Vm, agents: Agents, check: Callable[[], Awaitable[None]] | None = None) -> None:
        self._vm = vm
        self._agents = agents
        self._check = check
        # The agent serves one client at a time.
        self._lock = asyncio.Lock()

    async def call(self, method: Method, action: str, *, once: bool = False, **parameters: object) -> Any:
        async def ask() -> Any:
            async with self._lock, self._agents.turn(self._vm.node):
                return await self._vm.call(method, f"/agent/{action}", once=once, **parameters) or {}

        if method == "get":
            return await self.beside_the_check(self._translated(ask()))
        await self.check()
        return await self._translated(ask())

    async def check(self) -> None:
        if self._check:
            await self._translated(self._check())
            self._check = None

    async def beside_the_check(self, harmless: Awaitable[T]) -> T:
        """For work that changes nothing, so that the check adds no time to a lease."""
        if self._check is None:
            return await harmless
        checked, outcome = await asyncio.gather(self.check(), harmless, return_exceptions=True)
        if checked is not None:
            raise checked
        if isinstance(outcome, BaseException):
            raise outcome
        return outcome

    async def start(self, command: Sequence[str], text: str | None = None, *, once: bool = True) -> object:
        """Gives `text` to its input, and returns its process id."""
        parameters = {"command": [only_ascii(word) for word in command], "input-data": text}
        return (await self.call("post", "exec", once=once, **parameters)).get("pid")

    async def wait(self, process: object) -> None:
        """Raises unless it ends well."""
        started = time.monotonic()
        while (waited := time.monotonic() - started) < COMMAND_SECONDS:
            await asyncio.sleep(min(0.01 + waited / 4, 1))
            # The ending is handed out once, so a lost reply cannot be asked for again.
            status = await self.call("get", "exec-status", once=True, pid=process)
            if status.get("exited") and status.get("exitcode") != UNAWAITED:
                if status.get("exitcode") != 0:
                    raise ChannelError(f"A command failed in the guest: {plain(status.get('err-data', ''))}.")
                return
        raise ChannelError(f"A command in the guest has not ended after {COMMAND_SECONDS} s.")

    async def run(self, command: Sequence[str]) -> None:
        await self.wait(await self.start(command))

    async def _translated(self, work: Awaitable[T]) -> T:
        vm = self._vm
        try:
            return await work
        except CallError as error:
            # From its start, because a guest's own words follow "Agent error".
            if error.reason.startswith(f"VM {vm.vmid} ") and error.reason.endswith("not running"):
                raise GuestLostError(f"VM {vm.vmid} has been powered off.") from None
            if error.is_missing:
                await self._see_that_it_exists()
            raise RefusedError(for_the_job(error), error.status) from error

    async def _see_that_it_exists(self) -> None:
        try:
            await self._vm.status()
        except ProviderError as error:
            raise ChannelError(for_the_job(error)) from error


def only_ascii(text: str) -> str:
    if not text.isascii():
        raise ChannelError(f"Proxmox cannot pass {text!a} to a guest agent: it would hang on non-ASCII text.")
    return text
