"""The fast path to one guest: finds its address, gives its runner keys, and dials it."""

import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from ipaddress import IPv4Address

import structlog
from pydantic import BaseModel, Field, ValidationError
from tenacity import retry_if_exception_type

from guestyard.common.retries import attempts
from guestyard.settings.proxmox import ProxmoxSettings
from guestyard.store.coordination import Coordination
from guestyard.types.errors import StoreUnavailableError
from guestyard.types.guests import GuestRecord
from guestyard_vmpool.providers.interface import ChannelError, Wire
from guestyard_vmpool.providers.proxmox.agent import Agent
from guestyard_vmpool.providers.proxmox.dialling import (
    DialError,
    HandshakeError,
    NobodyListensError,
    NoRouteError,
    dial,
)
from guestyard_vmpool.providers.proxmox.link_keys import LinkKeys
from guestyard_vmpool.runner.tls_links import PORT

log = structlog.get_logger()

# How long a runner gets to act on its keys.
LISTEN_SECONDS = 5.0

# Any caller can read these in the pool, so they name no address.
NO_SUBNETS = (
    "The instance has no guest_subnets. Set it to the guests' subnet, and give the workers a route there: "
    "prepare.sh prints both."
)
_NO_ADDRESS = "The guest has no address inside guest_subnets. Check that setting, and the guests' DHCP."
_ADVICE = {
    NoRouteError: f"The guest's port {PORT} does not answer. Give the workers a route to guest_subnets, and "
    "let their addresses in: prepare.sh prints the route, and adds the inbound rule.",
    NobodyListensError: f"The guest refuses connections to port {PORT}. Check that its Python has the ssl "
    "module, and that no firewall rejects them.",
    HandshakeError: "What answers at the guest's address is not its runner. Check that the workers' route to "
    "guest_subnets leads to this instance's guests, and that no other program has the port.",
}

# Leaves a sealed file in the inbox of the runner that has this folder.
Ring = Callable[[str, dict[str, object]], Awaitable[None]]


class _Address(BaseModel):
    text: str = Field("", alias="ip-address")


class _Interface(BaseModel):
    addresses: list[_Address] = Field([], alias="ip-addresses")


class _Interfaces(BaseModel):
    result: list[_Interface]


class DirectPath:
    """The guest's record remembers its address, so a worker that attaches needs no call to its agent."""

    def __init__(
        self,
        guest: GuestRecord,
        settings: ProxmoxSettings,
        coordination: Coordination,
        agent: Agent,
        ring: Ring,
    ) -> None:
        self._guest, self._settings, self._coordination = guest, settings, coordination
        self._agent, self._ring = agent, ring
        self._keys: dict[str, LinkKeys] = {}
        self._address = guest.address if self._is_allowed(guest.address) else None
        # Whether the last dial, by any worker, reached the runner.
        self.has_worked = bool(self._address) and guest.link == "direct"
        # So that a job does not wait for a dial that failed last time. Its link tries again soon.
        self._may_skip = bool(self._address) and guest.link == "agent"
        self._noted: object = (self._address, None) if self.has_worked else None

    async def hello(self, folder: str) -> bytes | None:
        with suppress(DialError, ChannelError):
            if dialled := await self._dial_again(folder):
                dialled[0].close()
                return dialled[1]
        return None

    async def connect(self, folder: str) -> Wire | None:
        if not self._settings.guest_subnets:
            await self._note(NO_SUBNETS)
            return None
        if self._may_skip:
            self._may_skip = False
            return None
        try:
            if dialled := await self._dial_again(folder):
                return dialled[0]
        except NobodyListensError:
            raise ChannelError("The runner has stopped listening.") from None
        except DialError:
            pass
        # If the guest agent is in trouble too, the slow path will say so.
        with suppress(ChannelError):
            return await self._set_up(folder)
        return None

    async def _dial_again(self, folder: str) -> tuple[Wire, bytes] | None:
        if not (self.has_worked and self._address):
            return None
        self.has_worked = False
        dialled = await dial(self._address, (await self._keys_for(folder)).context)
        self.has_worked = True
        return dialled

    async def _set_up(self, folder: str) -> Wire | None:
        """A guest may have a new address after a reboot or a pause, and a new runner has no keys."""
        self._address = address = await self._ask_for_address()
        if address is None:
            await self._note(_NO_ADDRESS)
            return None
        keys = await self._keys_for(folder)
        await self._ring(folder, {"do": "listen", **keys.for_guest})
        started = time.monotonic()
        try:
            async for attempt in attempts(
                retry_if_exception_type((NobodyListensError, HandshakeError)),
                wait=lambda _: 0.02 + (time.monotonic() - started) / 2,
                stop=lambda _: time.monotonic() - started > LISTEN_SECONDS,
            ):
                with attempt:
                    wire, _ = await dial(address, keys.context)
        except DialError as error:
            await self._note(_ADVICE[type(error)], str(error))
            return None
        self.has_worked = True
        try:
            await self._note(None)
        except BaseException:
            wire.close()
            raise
        return wire

    async def _ask_for_address(self) -> str | None:
        """It is only the guest's word, so any outside guest_subnets is ignored."""
        try:
            reply = _Interfaces.model_validate(await self._agent.call("get", "network-get-interfaces"))
        except ValidationError:
            return None
        claimed = (address.text for interface in reply.result for address in interface.addresses)
        return next(filter(self._is_allowed, claimed), None)

    def _is_allowed(self, address: str | None) -> bool:
        with suppress(ValueError):
            return any(IPv4Address(address) in subnet for subnet in self._settings.guest_subnets)
        return False

    async def _keys_for(self, folder: str) -> LinkKeys:
        if folder not in self._keys:
            try:
                shared = await self._coordination.secret("guest_links")
            except StoreUnavailableError as error:
                raise ChannelError(str(error)) from None
            # With the token's secret, so that reading Redis is not enough to enter a guest.
            secret = shared + self._settings.token_secret.get_secret_value()
            self._keys[folder] = LinkKeys(secret, f"{self._guest.name} {folder}")
        return self._keys[folder]

    async def _note(self, advice: str | None, error: str | None = None) -> None:
        """With `advice`, the guest is on the slow path."""
        if self._noted == (self._address, advice):
            return
        if advice and self._settings.guest_subnets:
            log.warning("slow_link", name=self._guest.name, address=self._address, why=advice, error=error)
        with suppress(StoreUnavailableError):
            await self._coordination.note_link(self._guest.id, self._address, advice)
            self._noted = (self._address, advice)
