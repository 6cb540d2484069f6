"""Which addresses count as the public internet."""

from collections.abc import Iterable
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network, ip_network

import ifaddr

Address = IPv4Address | IPv6Address
Network = IPv4Network | IPv6Network

_NAT64 = IPv6Network("64:ff9b::/96")
_GLOBAL_IPV6 = IPv6Network("2000::/3")
# Some versions of Python call these global.
_NOT_PUBLIC = [
    ip_network(text)
    for text in (
        "192.0.0.0/24",  # protocol assignments, with one cloud's metadata service
        "168.63.129.16/32",  # Azure's services for its VMs
        "192.88.99.0/24",  # 6to4 relays
        "2002::/16",  # 6to4, which can lead to any IPv4 address
        "2001::/23",  # Teredo, which can too
        "3fff::/20",  # documentation
    )
]


def destination(address: Address) -> Address:
    """The IPv4 address that an IPv6 one stands for, or else itself."""
    if isinstance(address, IPv6Address) and (address.ipv4_mapped is not None or address in _NAT64):
        return IPv4Address(address.packed[-4:])
    return address


def is_public(address: Address, own_networks: Iterable[Network]) -> bool:
    address = destination(address)
    if isinstance(address, IPv6Address) and address not in _GLOBAL_IPV6:
        return False
    is_listed = any(address in network for network in (*_NOT_PUBLIC, *own_networks))
    return address.is_global and not address.is_multicast and not is_listed


def own_networks() -> list[Network]:
    """Those that this host is on. Its addresses and its neighbours' may look public, above all in IPv6."""
    found: list[Network] = []
    for own in (each for adapter in ifaddr.get_adapters() for each in adapter.ips):
        if isinstance(own.ip, str):
            found.append(IPv4Network((own.ip, own.network_prefix), strict=False))
        else:
            # DHCPv6 hands out single addresses, on a link that is a /64 all the same.
            found.append(IPv6Network((own.ip[0], min(own.network_prefix, 64)), strict=False))
    return found
