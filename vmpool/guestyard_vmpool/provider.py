"""What a source of guests must offer. The pool and the runner's client are written once, above this."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from guestyard.errors import GuestyardError
from guestyard.guests import GuestRecord


class ProviderError(GuestyardError):
    """The provider could not do what was asked."""


class GuestLostError(GuestyardError):
    """The guest is dead, or will not answer again."""


class ChannelError(GuestyardError):
    """One call to a guest failed. It may or may not have taken effect, and the next may work."""


@dataclass(frozen=True)
class FoundGuest:
    name: str
    running: bool


@dataclass(frozen=True)
class GuestPaths:
    """Absolute paths inside the guest."""

    runner: str
    project: str


class Channel(Protocol):
    """Files and programs in one guest, which is hostile: nothing that it returns can be trusted."""

    @property
    def paths(self) -> GuestPaths: ...

    async def read(self, path: str, limit: int) -> bytes | None:
        """At most `limit` bytes, or None if there is no such file."""

    async def write(self, path: str, data: bytes) -> None:
        """Write a file, making its folder if need be."""

    async def start_python(self, arguments: Sequence[str]) -> None:
        """Start the guest's Python, and do not wait for it."""


class Provider(Protocol):
    async def check(self) -> None:
        """Raise SetupError, naming the fix, if this process can never make a guest here."""

    async def reserve(self, guest: GuestRecord) -> str:
        """Choose the guest's handle, which is recorded before `create`. Starts nothing."""

    async def create(self, guest: GuestRecord) -> None:
        """Safe to repeat. Once `destroy` has returned, a call that is still under way makes nothing."""

    async def destroy(self, name: str) -> None:
        """Returns only when the guest's absence is confirmed. Safe to repeat."""

    async def guests(self) -> list[FoundGuest]:
        """Every Guestyard guest at this instance, whichever deployment made it."""

    def channel(self, guest: GuestRecord) -> Channel: ...
