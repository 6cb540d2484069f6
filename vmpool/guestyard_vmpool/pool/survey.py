"""Compares one instance's guests with the ledger: counts strangers, reports the dead, reaps our strays."""

import asyncio
import secrets
from typing import NoReturn

import structlog
from prometheus_client import Counter

from guestyard.common.tasks import repeat
from guestyard.store.guests import GuestStore, Ledger, SurveyClaim
from guestyard.types.guests import guest_name, parse_guest_name
from guestyard_vmpool.providers.interface import FoundGuest, Provider, ProviderError

log = structlog.get_logger()

# Not `instance`: under honor_labels that would replace the address that tells the workers apart.
_REAPED = Counter("guestyard_guests_reaped", "Guests destroyed as strays, or in a purge.", ["guest_instance"])


class Survey:
    """A listing and the ledger are read at different moments, so a mismatch counts only when seen twice.

    Every worker that has the instance runs one of these, and the store lets one of them do the work.
    """

    def __init__(self, instance: str, provider: Provider, store: GuestStore) -> None:
        self._instance = instance
        self._provider = provider
        self._store = store
        self._name = secrets.token_hex(8)
        self._is_new = True
        self._stray: set[str] = set()
        self._dead: set[str] = set()
        self._strangers = 0
        _REAPED.labels(instance)
        self._failed = False

    async def run(self, seconds: float) -> NoReturn:
        await repeat(f"survey:{self._instance}", self.once, seconds)

    async def once(self) -> None:
        ledger = await self._store.begin_survey(self._instance, self._name, self._claim())
        self._is_new = False
        if ledger is None:
            self._failed, self._stray, self._dead = False, set(), set()
            return
        try:
            found = await self._provider.guests()
        except ProviderError as error:
            if self._failed:
                await self._store.surveyed(ledger.deployment, self._instance, problem=str(error))
            self._failed = True
            raise
        self._failed = False
        await self._compare(found, ledger)

    def _claim(self) -> SurveyClaim:
        if self._failed:
            return "none"
        # A new worker may have replaced the surveyor, and a mismatch needs its second look from the same one.
        return "always" if self._is_new or self._stray or self._dead else "if_free"

    async def _compare(self, found: list[FoundGuest], ledger: Ledger) -> None:
        """The ledger is from before the listing."""
        deployment = ledger.deployment
        # Of every instance, because two may share a cluster and so list each other's guests.
        unrecorded = {guest.name for guest in found} - _names(deployment, ledger.recorded)
        if unrecorded:
            # They may have been made since the ledger was read.
            unrecorded -= _names(deployment, await self._store.ids())

        running = {guest.name for guest in found if guest.running}
        makers = {name: ids[0] for name in unrecorded if (ids := parse_guest_name(name))}
        stray = {name for name, maker in makers.items() if maker == deployment}
        dead = {each for each in ledger.made if guest_name(deployment, each) not in running}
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


def _names(deployment: str, ids: set[str]) -> set[str]:
    return {guest_name(deployment, each) for each in ids}
