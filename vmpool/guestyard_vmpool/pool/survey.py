"""Compares one instance's guests with the ledger: counts strangers, reports the dead, reaps our strays."""

import asyncio
from typing import NoReturn

import structlog
from prometheus_client import Counter

from guestyard.common.tasks import repeat
from guestyard.store.guests import GuestStore
from guestyard.types.guests import parse_guest_name
from guestyard_vmpool.providers.interface import Provider, ProviderError

log = structlog.get_logger()

# Not `instance`: under honor_labels that would replace the address that tells the workers apart.
_REAPED = Counter("guestyard_guests_reaped", "Guests destroyed as strays, or in a purge.", ["guest_instance"])


class Survey:
    """A listing and the ledger are read at different moments, so a mismatch counts only when seen twice."""

    def __init__(self, instance: str, provider: Provider, store: GuestStore) -> None:
        self._instance = instance
        self._provider = provider
        self._store = store
        self._stray: set[str] = set()
        self._dead: set[str] = set()
        self._strangers = 0
        _REAPED.labels(instance)
        self._failed = False

    async def run(self, seconds: float) -> NoReturn:
        await repeat(f"survey:{self._instance}", self.once, seconds)

    async def once(self) -> None:
        deployment, earlier = await self._store.records()
        try:
            found = await self._provider.guests()
        except ProviderError as error:
            if self._failed:
                await self._store.surveyed(deployment, self._instance, problem=str(error))
            self._failed = True
            raise
        self._failed = False
        _, records = await self._store.records()

        running = {guest.name for guest in found if guest.running}
        # Of every instance, because two may share a cluster and so list each other's guests.
        recorded = {guest.name for guest in (*earlier, *records)}
        unrecorded = {guest.name for guest in found} - recorded
        makers = {name: ids[0] for name in unrecorded if (ids := parse_guest_name(name))}
        stray = {name for name, maker in makers.items() if maker == deployment}
        dead = {
            guest.id
            for guest in earlier
            if guest.instance == self._instance
            and guest.state in ("warm", "running", "paused")
            and guest.name not in running
        }
        reap, lost = stray & self._stray, dead & self._dead
        self._stray, self._dead = stray, dead

        strangers = len(unrecorded & (running - {guest.name for guest in found if guest.elsewhere}))
        if strangers > self._strangers:
            log.warning("foreign_guests", instance=self._instance, count=strangers)
        self._strangers = strangers
        foreign = sorted(set(makers.values()) - {deployment})
        purge = await self._store.surveyed(
            deployment, self._instance, strangers=strangers, dead=sorted(lost), foreign=foreign
        )
        reap |= {name for name, maker in makers.items() if maker in purge}
        await asyncio.gather(*map(self._reap, reap))

    async def _reap(self, name: str) -> None:
        await self._provider.destroy(name)
        _REAPED.labels(self._instance).inc()
        log.warning("guest_reaped", instance=self._instance, name=name)
