"""One guest's VM: proving that it is ours, its power, and its removal."""

import asyncio
import re
from collections.abc import Awaitable, Callable, Mapping
from typing import Any

import structlog

from guestyard_vmpool.providers.interface import GuestLostError, ProviderError
from guestyard_vmpool.providers.proxmox.api import Api, Method
from guestyard_vmpool.providers.proxmox.cluster import is_free, need_sight_of_pool, read_cluster
from guestyard_vmpool.providers.proxmox.faults import CallError
from guestyard_vmpool.providers.proxmox.tasks import failure_of, met_a_lock

log = structlog.get_logger()

TRIES = 4

# Gets a VM that is provably ours, and its configuration.
BeforeStop = Callable[["Vm", Mapping[str, Any]], Awaitable[None]]


class Vm:
    def __init__(self, api: Api, name: str, node: str, vmid: int) -> None:
        self.api = api
        self.name = name
        self.node = node
        self.vmid = vmid

    @property
    def path(self) -> str:
        return f"nodes/{self.node}/qemu/{self.vmid}"

    @property
    def mark(self) -> str:
        """Goes in the description. It holds the VMID, so that someone's copy of a guest is not ours."""
        return f"Guestyard made VM {self.vmid} as {self.name} and will delete it."

    async def call(self, method: Method, path: str, *, once: bool = False, **parameters: object) -> Any:
        """Follows a VM that has been moved to another node."""
        try:
            return await self.api.call(method, self.path + path, parameters, once=once)
        except CallError as error:
            if error.status != 500 or not error.is_missing or not await self._has_moved():
                raise
        return await self.api.call(method, self.path + path, parameters, once=once)

    async def is_ours(self) -> bool:
        """Whether it is in sight, and provably the guest of this name."""
        return self.is_shown_by(await self.config())

    async def config(self) -> Mapping[str, Any]:
        """Empty if it is out of sight."""
        return await self._look("/config")

    def is_shown_by(self, config: Mapping[str, Any]) -> bool:
        return (
            config.get("name") == self.name
            and self.mark in config.get("description", "")
            and not config.get("template")
        )

    async def status(self) -> Mapping[str, Any]:
        """Live, unlike the cluster's listing."""
        status = await self._look("/status/current")
        if status.get("name") != self.name:
            raise self.lost()
        return status

    def lost(self) -> GuestLostError:
        return GuestLostError(f"VM {self.vmid} has been deleted, renamed or taken out of the pool.")

    async def start(self) -> None:
        failure = None
        for _ in range(TRIES):
            if (await self.status())["status"] == "running":
                return
            if failure and not met_a_lock(failure):
                break
            failure = await self._task("post", "/status/start")
        raise ProviderError(f"VM {self.vmid} did not start: {failure or 'it stopped again at once'}.")

    async def set_paused(self, paused: bool) -> None:
        action = "suspend" if paused else "resume"
        for _ in range(TRIES):
            status = await self.status()
            if status["status"] != "running" or (status.get("qmpstatus") == "paused") == paused:
                return
            if (failure := await self._task("post", f"/status/{action}")) is None:
                return
        raise ProviderError(f"VM {self.vmid} did not {action}: {failure}.")

    async def remove(self, before_stop: BeforeStop) -> bool:
        """Stop, delete, and see that it is gone. Each round begins with the proof that it is ours.

        False if the id is held by a VM that was left alone, which may or may not be the guest.
        """
        failure, rounds = None, 0
        while self.is_shown_by(config := await self.config()):
            if rounds == 0:
                await before_stop(self, config)
            if rounds == TRIES:
                raise ProviderError(f"VM {self.vmid} could not be deleted: {failure or 'it is still there'}.")
            await asyncio.sleep(rounds / 4)
            rounds += 1
            failure = await self._task("post", "/status/stop") or await self._task("delete", "", purge=1)
        # Whoever has the id after our own delete is a stranger.
        if (rounds and failure is None) or await is_free(self.api, self.vmid):
            return True
        await need_sight_of_pool(self.api)
        log.warning("vm_left_alone", vmid=self.vmid, name=self.name, why="it is not provably ours")
        return False

    async def uuid(self) -> str | None:
        """Each clone gets its own, and keeps it under any name. None if it is out of sight."""
        found = re.search(r"\buuid=([^,]+)", (await self.config()).get("smbios1", ""))
        return found[1] if found else None

    async def _task(self, method: Method, path: str, **parameters: object) -> str | None:
        """Why it failed, whether at once or in the task. For calls that do no harm when repeated."""
        try:
            upid = await self.call(method, path, once=False, **parameters)
        except CallError as error:
            if type(error) is not CallError:
                raise
            return error.reason
        return await failure_of(self.api, upid)

    async def _look(self, path: str) -> Mapping[str, Any]:
        try:
            found: Mapping[str, Any] = await self.call("get", path)
        except CallError as error:
            if error.is_missing:
                return {}
            raise
        return found

    async def _has_moved(self) -> bool:
        listed = (await read_cluster(self.api)).vms.get(self.vmid)
        if listed is None or listed.node == self.node:
            return False
        self.node = listed.node
        return True
