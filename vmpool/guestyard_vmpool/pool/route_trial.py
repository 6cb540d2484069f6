"""Tries, from inside a Proxmox guest, the network that its template gives it."""

import asyncio
import json
import socket
from contextlib import suppress
from ipaddress import ip_address
from urllib.parse import urlsplit

from pydantic import BaseModel, ValidationError

from guestyard.settings.fields import OperatingSystem
from guestyard.settings.proxmox import API_PORT, ProxmoxSettings
from guestyard.types.findings import Finding
from guestyard.types.guests import PoolInstance
from guestyard.types.text import one_line
from guestyard_vmpool.guest import Guest

# IANA keeps this name for examples and tests.
PUBLIC_HOST = "example.com"
ADDRESS_SECONDS = 30
CONNECT_SECONDS = 4
COMMAND_SECONDS = 180

_FILE = "guestyard_network.py"
_PYTHON: dict[OperatingSystem, str] = {"linux": "python3", "windows": "python"}
# A guest with no default route contacts nothing. The others open connections, and send no data on them.
_PROBE = r"""
import json, re, socket, subprocess, sys, time
from concurrent.futures import ThreadPoolExecutor

def gateway():
    if sys.platform == "win32":
        table = subprocess.run(["route", "print", "-4"], capture_output=True).stdout.decode("latin-1")
        found = re.search(r"0\.0\.0\.0 +0\.0\.0\.0 +([0-9.]+)", table)
        return found and found[1]
    for fields in map(str.split, open("/proc/net/route")):
        if fields[1] == "00000000":
            return socket.inet_ntoa(int(fields[2], 16).to_bytes(4, sys.byteorder))

def failure(address, port):
    try:
        socket.create_connection((address, port), given["connect_seconds"]).close()
    except OSError as error:
        return str(error)

def probe():
    give_up = time.monotonic() + given["address_seconds"]
    while not gateway():
        if time.monotonic() > give_up:
            return
        time.sleep(0.5)
    with socket.socket(type=socket.SOCK_DGRAM) as unsent:
        unsent.connect((gateway(), 9))
        seen.update(address=unsent.getsockname()[0], gateway=gateway())
    closed = [(host, port) for host in sorted({seen["gateway"], *given["node"]}) for port in given["ports"]]
    with ThreadPoolExecutor(len(closed)) as threads:
        failures = list(threads.map(failure, *zip(*closed)))
    seen["reached"] = ["%s:%d" % place for place, why in zip(closed, failures) if why is None]
    try:
        address = socket.gethostbyname(given["host"])
    except OSError as error:
        seen["dns_error"] = str(error)
    else:
        seen["internet_error"] = failure(address, 443)

seen = {}
probe()
print(json.dumps(seen))
"""
_ADDRESS_FIX = (
    "Its bridge needs DHCP, and a node that serves DHCP must let UDP port 67 in: prepare.sh sets both up. "
    'If it should have no network, set network = "none" on the image.'
)
_DNS_FIX = (
    "The resolver that DHCP hands out must be one that the security group allows. Run prepare.sh again."
)
_INTERNET_FIX = "Check that the guests' subnet has SNAT, or that their gateway leads to the internet."
_NODE_FIX = "Add a rule to the security group that drops all traffic to that address."


class _Seen(BaseModel):
    address: str | None = None
    gateway: str = ""
    reached: list[str] = []
    dns_error: str | None = None
    internet_error: str | None = None


def link_finding(guest: Guest, settings: ProxmoxSettings, instance: PoolInstance) -> Finding:
    """The slow path is a fault only where the settings ask for the fast one."""
    if instance.link == "direct":
        return Finding("link", "This machine connects to it directly, under TLS.")
    slow = "It is reached through the guest agent, which is slow."
    if guest.network == "none":
        return Finding("link", f"{slow} A guest with no network has no other path.")
    if settings.guest_subnets:
        return Finding("link", slow, instance.link_advice or "Try again: its guest agent did not answer.")
    return Finding("link", f"{slow} {instance.link_advice}")


async def check_routes(guest: Guest, settings: ProxmoxSettings) -> list[Finding]:
    if guest.network == "none":
        return []
    url = urlsplit(settings.url)
    given = {
        "host": PUBLIC_HOST,
        "node": await _addresses_of(url.hostname),
        "ports": sorted({22, API_PORT, url.port or API_PORT}),
        "address_seconds": ADDRESS_SECONDS,
        "connect_seconds": CONNECT_SECONDS,
    }
    await guest.write_file(_FILE, f"given = {json.dumps(given)}{_PROBE}")
    said = (await guest.run(f"{_PYTHON[guest.image.os]} {_FILE}", COMMAND_SECONDS)).text()
    try:
        seen = _Seen.model_validate_json(said)
    except ValidationError:
        return [Finding("address", f"The check said: {one_line(said[-300:], 300)}", "Mend its Python.")]
    if seen.address is None:
        return [Finding("address", f"It has no default route after {ADDRESS_SECONDS:g} s.", _ADDRESS_FIX)]
    address = Finding("address", one_line(f"It has {seen.address}, and the gateway {seen.gateway}.", 100))
    must_be_closed = settings.images[guest.record.image].require_firewall
    return [address, *_outside_findings(seen), _node_finding(seen, must_be_closed)]


def _outside_findings(seen: _Seen) -> list[Finding]:
    if seen.dns_error:
        return [Finding("DNS", f"It cannot resolve {PUBLIC_HOST}: {one_line(seen.dns_error, 200)}", _DNS_FIX)]
    dns = Finding("DNS", f"It resolves {PUBLIC_HOST}.")
    if seen.internet_error:
        detail = f"It cannot connect to {PUBLIC_HOST}:443: {one_line(seen.internet_error, 200)}"
        return [dns, Finding("internet", detail, _INTERNET_FIX)]
    return [dns, Finding("internet", f"It connects to {PUBLIC_HOST}:443.")]


def _node_finding(seen: _Seen, must_be_closed: bool) -> Finding:
    name = "the node is out of reach"
    if not seen.reached:
        return Finding(name, "It cannot connect to SSH or Proxmox's API, at the node or at its gateway.")
    detail = f"It can connect to {one_line(', '.join(seen.reached), 200)}"
    if must_be_closed:
        return Finding(name, f"{detail}.", _NODE_FIX)
    return Finding(name, f"{detail}, which require_firewall = false allows.")


async def _addresses_of(host: str | None) -> list[str]:
    """In the guest, a loopback address would mean the guest itself."""
    with suppress(OSError):
        found = await asyncio.get_running_loop().getaddrinfo(host, None, type=socket.SOCK_STREAM)
        return sorted({str(each[4][0]) for each in found if not ip_address(each[4][0]).is_loopback})
    return []
