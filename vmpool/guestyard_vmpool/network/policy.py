"""Decides whether a guest may reach a host, and connects to an address that it has checked."""

import json
import re
import socket
from contextlib import suppress
from dataclasses import dataclass
from ipaddress import IPv4Address, IPv6Address, ip_address
from pathlib import Path
from typing import Literal, Self

from guestyard_vmpool.network.addresses import Address, destination, is_public, own_networks

CONNECT_SECONDS = 10
ADDRESSES_TRIED = 4

_AUTHORITY = re.compile(r"(\[[0-9a-f:.]+\]|[a-z0-9_.-]{1,254})(?::([0-9]{1,5}))?")
_NAME = re.compile(r"([a-z0-9_-]{1,63}\.)*(?!([0-9]+|0x[0-9a-f]*)$)[a-z0-9_-]{1,63}")


class NotReachedError(Exception):
    """`reason` follows the host's name in a sentence, and holds nothing that the guest wrote."""

    def __init__(self, outcome: Literal["refused", "failed"], reason: str) -> None:
        super().__init__(reason)
        self.outcome, self.reason = outcome, reason


@dataclass(frozen=True)
class Target:
    """In the one spelling that rules use. `address` is there if the guest gave one in place of a name."""

    host: str
    port: int
    address: Address | None = None

    @classmethod
    def at(cls, address: Address, port: int) -> Self:
        return cls(f"[{address}]" if address.version == 6 else str(address), port, address)

    @classmethod
    def parse(cls, authority: str, default_port: int = 0) -> Self:
        """Other spellings of an address, such as 0x7f.1, are refused: programs disagree on what they mean."""
        parts = _AUTHORITY.fullmatch(authority.lower())
        if parts and 0 < (port := int(parts[2] or default_port)) < 2**16:
            host = parts[1].removesuffix(".")
            if _NAME.fullmatch(host):
                return cls(host, port)
            with suppress(ValueError):
                return cls.at(IPv6Address(host[1:-1]) if host.startswith("[") else IPv4Address(host), port)
        raise NotReachedError("refused", "is not a host and a port in their usual spelling")

    def __str__(self) -> str:
        return f"{self.host}:{self.port}"


@dataclass(frozen=True)
class Policy:
    """`allowed` and `private` are regular expressions for `host:port`. By default nothing is allowed."""

    allowed: str = ""
    private: str = ""
    # Says what the guest can reach, for the end of a refusal.
    advice: str = "This guest has no job yet."

    @classmethod
    def load(cls, path: Path) -> Self:
        try:
            return cls(**json.loads(path.read_bytes())["policy"])
        except FileNotFoundError:
            return cls()

    def addresses(self, target: Target) -> list[Address]:
        """Those of the target's that the guest may reach."""
        # First, because to look a name up would already send it out.
        if not re.fullmatch(self.allowed, str(target)):
            raise NotReachedError("refused", "is not allowed by this job's network rule")
        found = _look_up(target.host) if target.address is None else [target.address]
        if self._is_opened(target):
            return found
        own = own_networks()
        usable = [
            address
            for address in found
            if is_public(address, own) or self._is_opened(Target.at(destination(address), target.port))
        ]
        if not usable:
            raise NotReachedError(
                "refused", "is a private or local address, and not in the image's private_hosts"
            )
        return usable

    def connect(self, target: Target) -> socket.socket:
        problem = OSError()
        for address in self.addresses(target)[:ADDRESSES_TRIED]:
            try:
                return socket.create_connection((str(address), target.port), CONNECT_SECONDS)
            except OSError as error:
                problem = error
        raise NotReachedError("failed", f"did not take the connection ({problem.strerror or 'timed out'})")

    def _is_opened(self, target: Target) -> bool:
        return re.fullmatch(self.private, str(target)) is not None


def _look_up(name: str) -> list[Address]:
    try:
        found = socket.getaddrinfo(name.encode(), None, type=socket.SOCK_STREAM)
    except OSError:
        raise NotReachedError("failed", "was not found in the DNS") from None
    return list(dict.fromkeys(ip_address(entry[4][0]) for entry in found))
