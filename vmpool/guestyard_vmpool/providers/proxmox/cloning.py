"""Makes a guest's VM exactly once, whichever replies are lost and whichever workers die.

Each clone request is recorded first and runs at most once. The next is sent only when the last is known
to have failed, so the record always names the one VM that the guest can have.
"""

import asyncio
import time
import zlib
from collections import deque
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from typing import Self

import structlog
from pydantic import BaseModel

from guestyard.settings.proxmox import ProxmoxImage
from guestyard.store.coordination import Coordination
from guestyard.types.guests import GuestRecord
from guestyard_vmpool.providers.interface import InstanceDownError, ProviderError, Remember
from guestyard_vmpool.providers.proxmox.api import Api
from guestyard_vmpool.providers.proxmox.cluster import is_free
from guestyard_vmpool.providers.proxmox.faults import CallError
from guestyard_vmpool.providers.proxmox.placement import Place, Placement
from guestyard_vmpool.providers.proxmox.tasks import failure_of, met_a_lock
from guestyard_vmpool.providers.proxmox.vm import BeforeStop, Vm

log = structlog.get_logger()

TRIES = 8
MAX_TAKEN_IDS = 1000
# The handle of a guest whose last clone request came to nothing.
NOTHING = "{}"

_UNANSWERED = "the request was lost"
# A backup has reached the template since it was chosen. The next choice waits for it.
_LOCKED = "VM is locked"


class Clone(BaseModel):
    """A guest's handle: the last clone request made for it."""

    vmid: int
    node: str
    source_node: str
    storages: list[str] = []
    upid: str | None = None
    landed: bool = False
    uuid: str | None = None

    @classmethod
    def of(cls, guest: GuestRecord) -> Self | None:
        return cls.model_validate_json(guest.handle) if guest.handle and guest.handle != NOTHING else None

    def vm(self, api: Api, name: str) -> Vm:
        return Vm(api, name, self.node, self.vmid)


class Cloner:
    def __init__(self, api: Api, coordination: Coordination) -> None:
        self._api = api
        self._settings = api.settings
        self._coordination = coordination
        self._placement = Placement(api)
        # For a removal that is repeated after a stranger has taken the id.
        self._removed: deque[str] = deque(maxlen=1000)

    async def make(self, guest: GuestRecord, image: ProxmoxImage, remember: Remember) -> Vm:
        clone, failure = Clone.of(guest), None
        if clone:
            failure = await self._take_over(guest, clone)
        tries = 0
        while clone is None or failure:
            if failure:
                log.warning("clone_failed", name=guest.name, vmid=clone and clone.vmid, why=failure)
                await remember(NOTHING)
                if not _may_pass(failure):
                    raise ProviderError(f"Proxmox could not clone the image {guest.image}: {failure}.")
                if tries >= TRIES:
                    raise InstanceDownError(f"Proxmox failed {tries} clones in a row: {failure}.")
            tries += 1
            place = await self._placement.choose(guest.image, image)
            with self._placement.arriving(place.node):
                clone, failure = await self._clone(guest.name, image, place, remember)
        vm = clone.vm(self._api, guest.name)
        if not clone.landed:
            clone.landed, clone.uuid = True, await vm.uuid()
            await remember(clone.model_dump_json())
        return vm

    async def remove(self, guest: GuestRecord, clone: Clone, before_stop: BeforeStop) -> None:
        """Raises unless the VM is known to be gone, or never to have been made."""
        if guest.name in self._removed:
            return
        was_made = await self._take_over(guest, clone) is None
        vm = clone.vm(self._api, guest.name)
        if not await vm.remove(before_stop) and was_made and not await _is_another(vm, clone):
            raise ProviderError(
                f"VM {vm.vmid} may still be running: it has been renamed, changed or taken out of the pool. "
                f"Undo that or delete it, or free its slot with `guestyard pool release {guest.id}`."
            )
        self._removed.append(guest.name)

    async def _take_over(self, guest: GuestRecord, clone: Clone) -> str | None:
        """Settles a request whose sender has gone. It may still be using its storages."""
        if clone.landed:
            return None
        async with self._turns(clone.storages):
            return await self._settle(guest.name, clone, guest.handle_age_seconds)

    @asynccontextmanager
    async def _turns(self, storages: list[str]) -> AsyncIterator[None]:
        async with AsyncExitStack() as turns:
            for storage in sorted(storages):
                name = f"clone:{self._settings.url}:{storage}"
                await turns.enter_async_context(
                    self._coordination.turn(name, self._settings.clones_per_storage)
                )
            yield

    async def _settle(self, name: str, clone: Clone, age_seconds: float) -> str | None:
        """Waits until the request can do nothing more. Gives the reason if it made no VM."""
        vm = clone.vm(self._api, name)
        if clone.upid:
            failure = await failure_of(self._api, clone.upid)
        else:
            failure = await self._outwait(vm, clone, age_seconds)
        return failure if failure and not await vm.is_ours() else None

    async def _outwait(self, vm: Vm, clone: Clone, age_seconds: float) -> str | None:
        """Nobody heard the answer, so the request may be on its way, at work, done, or lost."""
        started = time.monotonic()
        while (waited := time.monotonic() - started) + age_seconds < 2 * self._settings.request_seconds:
            if await vm.is_ours() and not await self._is_locked(vm):
                return None
            await asyncio.sleep(min(0.05 + waited / 4, 2))
        # A task's id names the template and not the clone, so any of those running may be ours.
        running = await self._api.get(
            f"nodes/{clone.source_node}/tasks", source="active", typefilter="qmclone", limit=1000
        )
        for task in running:
            await failure_of(self._api, task["upid"])
        return _UNANSWERED

    async def _is_locked(self, vm: Vm) -> bool:
        # A token with more than its pool in sight sees the clone before it is whole.
        return bool((await vm.status()).get("lock"))

    async def _clone(
        self, name: str, image: ProxmoxImage, place: Place, remember: Remember
    ) -> tuple[Clone, str | None]:
        async with self._turns(place.storages):
            vmid = await self._free_id(name)
            clone = Clone(
                vmid=vmid, node=place.node, source_node=place.template.node, storages=place.storages
            )
            recorded = time.monotonic()
            await remember(clone.model_dump_json())
            try:
                clone.upid = await self._request(name, image, place, clone, recorded)
                await remember(clone.model_dump_json())
            except CallError as error:
                if not error.may_have_run:
                    if "already exists" in error.reason or _LOCKED in error.reason:
                        return clone, error.reason
                    await remember(NOTHING)
                    raise
            return clone, await self._settle(name, clone, time.monotonic() - recorded)

    async def _request(
        self, name: str, image: ProxmoxImage, place: Place, clone: Clone, recorded: float
    ) -> str:
        parameters = {
            "newid": clone.vmid,
            "name": name,
            "description": clone.vm(self._api, name).mark,
            "pool": self._settings.pool,
            "full": int(image.full_clone),
            "storage": image.storage,
            "target": place.node if place.node != place.template.node else None,
        }
        # A worker that stalled must not send what the next one has given up for lost.
        send_by = recorded + self._settings.request_seconds
        path = f"{place.template.path}/clone"
        return str(await self._api.call("post", path, parameters, once=True, send_by=send_by))

    async def _free_id(self, name: str) -> int:
        """Goes round the range, so that an id rests for as long as it can."""
        first, last = self._settings.vmids
        size = last - first + 1
        # Deployments that share a range start at different places in it.
        start = zlib.crc32(name.rpartition("-")[0].encode())
        for _ in range(min(2 * size, MAX_TAKEN_IDS)):
            vmid = first + (start + await self._coordination.count(f"vmid:{first}-{last}")) % size
            if await is_free(self._api, vmid):
                return vmid
        raise InstanceDownError(f"No VMID from {first} to {last} is free. Widen vmids.")


async def _is_another(vm: Vm, clone: Clone) -> bool:
    return clone.uuid is not None and await vm.uuid() not in (None, clone.uuid)


def _may_pass(failure: str) -> bool:
    signs = (_UNANSWERED, "already exists", "File exists", "no quorum", "unexpected status", "no record")
    return met_a_lock(failure) or any(sign in failure for sign in (*signs, _LOCKED))
