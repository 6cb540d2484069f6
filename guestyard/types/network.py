"""What a guest may reach (the internet, a list of hosts, or nothing), and what it did reach."""

import ipaddress
import re
from collections.abc import Iterable
from contextlib import suppress
from typing import Annotated, Literal

import idna
from pydantic import BaseModel, BeforeValidator, Field

from guestyard.types.text import one_line, printable
from guestyard.types.tolerance import Open

MAX_HOSTS = 100

_WORDS = ("internet", "none")
_EXAMPLES = "example.org, *.example.org or example.org:8443"
_HOST_AND_PORT = re.compile(r"(\[.*\]|[^:]*)(?::([0-9]{1,5}))?", re.DOTALL)
# A resolver would read a name that ends in a number, such as 0x7f.1, as an address.
_NAME = re.compile(r"(\*\.)?([a-z0-9_-]{1,63}\.)*(?!([0-9]+|0x[0-9a-f]*)$)[a-z0-9_-]{1,63}")


def _normal_name(host: str) -> str | None:
    with suppress(ValueError):
        if host.startswith("[") and "%" not in host:
            return f"[{ipaddress.IPv6Address(host[1:-1])}]"
        return str(ipaddress.IPv4Address(host))
    wildcard = "*." if host.startswith("*.") else ""
    name = host.removeprefix(wildcard)
    try:
        name = name.lower() if name.isascii() else idna.encode(name, uts46=True).decode()
    except UnicodeError:
        return None
    name = wildcard + name.removesuffix(".")
    return name if len(name) <= 253 and _NAME.fullmatch(name) else None


def _normal_host(entry: object) -> str:
    if not isinstance(entry, str):
        raise ValueError(f"each host must be a string, such as {_EXAMPLES}")
    if entry.strip().lower() in _WORDS:
        raise ValueError(f'"{entry.strip().lower()}" is a rule of its own, and cannot be in a list of hosts')
    if "/" in entry or "@" in entry:
        # It is not repeated, because a URL may hold a password.
        raise ValueError(f"give each host with no scheme, login or path, such as {_EXAMPLES}")
    parts = _HOST_AND_PORT.fullmatch(entry.strip()) if len(entry) <= 300 else None
    name = parts and _normal_name(parts[1])
    if not parts or not name or not 0 < int(parts[2] or 1) < 2**16:
        raise ValueError(f'"{one_line(printable(entry), 60)}" is not a host, such as {_EXAMPLES}')
    return f"{name}:{int(parts[2])}" if parts[2] else name


def _normal_hosts(entries: object) -> list[str]:
    if not isinstance(entries, list):
        raise ValueError('must be a list of hosts, such as ["example.org", "*.example.net"]')
    if len(entries) > MAX_HOSTS:
        raise ValueError(f"must not list more than {MAX_HOSTS} hosts")
    return list(dict.fromkeys(map(_normal_host, entries)))


def _normal_rule(rule: object) -> object:
    if rule in _WORDS:
        return rule
    if not isinstance(rule, list):
        raise ValueError('must be "internet", "none" or a list of hosts, such as ["example.org"]')
    if not rule:
        raise ValueError('must list at least one host; for no network, give "none"')
    return _normal_hosts(rule)


# Names, `*.` and a name for all below it, or addresses. Each may end in a port, and otherwise means any.
Hosts = Annotated[list[str], BeforeValidator(_normal_hosts)]
NetworkRule = Annotated[
    Literal["internet", "none"] | Annotated[list[str], Field(min_length=1, max_length=MAX_HOSTS)],
    BeforeValidator(_normal_rule),
]


def rule_from_text(text: str) -> NetworkRule:
    """From a command line or a variable: a word, or hosts with commas between them. It is not checked."""
    if text == "internet":
        return "internet"
    return "none" if text == "none" else [part.strip() for part in text.split(",")]


def _split(entry: str) -> tuple[str, str]:
    """The port is empty where any will do."""
    name, colon, port = entry.rpartition(":")
    return (name, port) if colon and port.isdigit() else (entry, "")


def hosts_pattern(hosts: Iterable[str]) -> str:
    """A regular expression that matches all of `name:port` if these hosts include it."""
    return "|".join(
        f"{re.escape(name).replace(re.escape('*'), '.+')}:{port or '[0-9]*'}"
        for name, port in map(_split, hosts)
    )


def _includes(hosts: Iterable[str], name: str, port: str) -> bool:
    return re.fullmatch(hosts_pattern(hosts), f"{name}:{port}") is not None


def fits_within(rule: NetworkRule, widest: NetworkRule) -> bool:
    """Whether `widest` allows all that `rule` does."""
    if rule == "none" or widest == "internet":
        return True
    if isinstance(rule, list) and isinstance(widest, list):
        return all(_includes(widest, *_split(entry)) for entry in rule)
    return False


def narrowed(rule: NetworkRule, widest: NetworkRule) -> NetworkRule:
    """Allows nothing that either of the two forbids."""
    if fits_within(rule, widest):
        return rule
    if rule == "internet":
        return widest
    if isinstance(rule, list) and isinstance(widest, list):
        both = [entry for entry in rule + widest if all(fits_within([entry], x) for x in (rule, widest))]
        return list(dict.fromkeys(both)) or "none"
    return "none"


def rule_in_words(rule: NetworkRule) -> str:
    """To follow "The guest can reach"."""
    if isinstance(rule, list):
        return f"only these hosts: {', '.join(rule)}"
    if rule == "internet":
        return "the public internet, but no private address or local network"
    return "nothing outside itself: it has no network"


# `failed` means that the rule allowed it, and that it had no address or did not answer.
HostOutcome = Literal["reached", "refused", "failed"]


class HostUse(BaseModel):
    # With its port.
    host: str
    outcome: Open[HostOutcome]
    connections: int
    # Why it was not reached, as the guest was told.
    reason: str | None = None


class NetworkUse(BaseModel):
    """What a guest asked its proxy for. Only the first hosts of each outcome are listed."""

    hosts: list[HostUse] = []
    # By outcome, those to hosts that are not listed included.
    connections: dict[str, int] = {}
