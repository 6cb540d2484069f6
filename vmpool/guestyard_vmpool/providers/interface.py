"""What a source of guests must offer. The pool, the runner's client and the screen are written above this."""

from collections.abc import Awaitable, Callable, Container, Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from guestyard.store.coordination import Coordination
from guestyard.types.errors import GuestyardError
from guestyard.types.findings import Finding as Finding
from guestyard.types.guests import GuestRecord
from guestyard.types.network import NetworkRule, NetworkUse


class ProviderError(GuestyardError):
    """The provider could not do what was asked."""


class InstanceDownError(ProviderError):
    """The instance cannot be reached or cannot work for now, so a job may do better at another."""


class GuestLostError(GuestyardError):
    """The guest is dead, or will not answer again. The message completes "The guest was lost: "."""


class ChannelError(GuestyardError):
    """One call to a guest failed. It may or may not have taken effect, and the next may work."""


@dataclass(frozen=True)
class ProviderContext:
    """What a provider is built with, beside its own settings."""

    instance: str
    data_dir: Path
    coordination: Coordination
    # Local guests then die with this process instead of outliving it.
    tethered: bool = False


@dataclass(frozen=True)
class FoundGuest:
    name: str
    # A paused guest counts as running.
    running: bool
    # It is outside the instance's nodes, so it takes none of its capacity.
    elsewhere: bool = False


@dataclass(frozen=True)
class GuestPaths:
    """Absolute paths inside the guest, with forward slashes."""

    runner: str
    project: str


@dataclass(frozen=True)
class ChannelLimits:
    write_bytes: int
    read_bytes: int
    # The longest pause between two looks at a file that is awaited.
    poll_seconds: float
    # How long the guest may be silent, as in a reboot, before it counts as lost.
    patience_seconds: float
    # The shortest pause before a look. Where a look is dear, one that comes too early is a waste.
    first_look_seconds: float = 0.001
    # Whether its wire moves bytes faster than they can be compressed.
    outruns_zlib: bool = False
    # Whether the guest is on this host, so that a larger write costs little.
    is_local: bool = False
    # The ports on its loopback that belong to the service or to the host, and so are never forwarded.
    foreign_ports: Container[int] = ()


class Wire(Protocol):
    """The bytes of one link to a guest's runner. Raises ChannelError once it is broken."""

    @property
    def is_busy(self) -> bool:
        """Whether it is waiting for the provider, so that silence is not the guest's fault."""

    async def receive(self) -> bytes:
        """May be empty."""

    async def send(self, data: bytes) -> None: ...

    def close(self) -> None: ...


class Channel(Protocol):
    """Files, programs and links in one guest, which is hostile: nothing that it returns can be trusted.

    Calls raise ChannelError for a fault that may pass, and GuestLostError for a guest that is off or gone.
    """

    @property
    def paths(self) -> GuestPaths: ...

    @property
    def limits(self) -> ChannelLimits: ...

    async def read(self, path: str, limit: int) -> bytes | None:
        """At most `limit` bytes, or None if there is no such file."""

    async def write(self, path: str, data: bytes) -> None:
        """Write a file of at most `limits.write_bytes`, making its folder if need be."""

    async def post(self, path: str, data: bytes) -> None:
        """The same, but where that is quicker it does not wait to hear whether the file was written."""

    async def start_python(self, arguments: Sequence[str]) -> None:
        """Start the guest's Python, and do not wait for it."""

    async def connect(self, folder: str) -> Wire | None:
        """A wire to the runner whose folder this is. ChannelError means that it may have to be started.

        None if the guest cannot be connected to. The link then goes through `read` and `post`.
        """


class ScreenWire(Protocol):
    """The bytes of one RFB session, from the server's greeting on. Raises ChannelError once it is closed."""

    @property
    def password(self) -> str | None: ...

    async def receive(self) -> bytes:
        """At least one byte."""

    async def send(self, data: bytes) -> None: ...


# Records the provider's handle for a guest. Raises LeaseLostError if the guest is no longer the caller's.
Remember = Callable[[str], Awaitable[None]]


class Provider(Protocol):
    """Every call is safe to repeat, from any worker, after a call that was cut off at any point."""

    @property
    def is_local(self) -> bool:
        """Whether its guests can be reached from this host only."""

    async def check(self) -> None:
        """Raise SetupError, naming the fix, if this process can never make a guest here."""

    async def diagnose(self) -> list[Finding]:
        """Check the set-up in depth, changing nothing."""

    async def create(self, guest: GuestRecord, remember: Remember) -> None:
        """Make and start the guest, going on from `guest.handle` if there is one.

        `remember` comes before each call that could make something, so that `destroy` knows of it.
        """

    async def apply_network(self, guest: GuestRecord, rule: NetworkRule) -> NetworkRule:
        """Give a guest its job's rule, before the job's first command. No later call widens it.

        Returns the rule that it has, which is "none" if it was made with no network. Raises ProviderError for
        a rule that cannot be enforced.
        """

    async def network_use(self, guest: GuestRecord) -> NetworkUse:
        """The hosts that it has asked for so far. Empty where the provider cannot see them."""

    async def pause(self, guest: GuestRecord) -> None: ...

    async def resume(self, guest: GuestRecord) -> None: ...

    async def destroy(self, name: str, guest: GuestRecord | None = None) -> None:
        """Returns only when the guest's absence is confirmed and no `create` can still land.

        The reaper has only a name, from `guests`.
        """

    async def guests(self) -> list[FoundGuest]:
        """Every Guestyard guest at this instance, whichever deployment made it."""

    def channel(self, guest: GuestRecord) -> Channel: ...

    def screen(self, guest: GuestRecord) -> AbstractAsyncContextManager[ScreenWire]:
        """Raises ProviderError for a guest that has none."""

    async def close(self) -> None:
        """Let go of connections and threads. Guests stay."""
