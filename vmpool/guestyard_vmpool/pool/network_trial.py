"""Checks from inside a guest that it has its image's network rule. Nothing is sent beyond this host."""

import socket

from guestyard.settings.instances import InstanceSettings, LocalImage
from guestyard.settings.sandbox import SandboxSettings
from guestyard.types.findings import Finding
from guestyard.types.network import fits_within, rule_in_words
from guestyard.types.text import one_line
from guestyard_vmpool.guest import Guest

COMMAND_SECONDS = 120

# Says whether the guest has a way around its proxy, and then asks the proxy for the address in its argument.
_PROBE = """
import os, socket, sys
routes = [line.split()[1] for line in open("/proc/net/route")]
print("A default route." if "00000000" in routes else "No default route.")
if "https_proxy" not in os.environ:
    sys.exit("No proxy.")
host, port = os.environ["https_proxy"].partition("://")[2].split(":")
with socket.create_connection((host, int(port)), 60) as proxy:
    proxy.sendall(f"CONNECT {sys.argv[1]} HTTP/1.0\\r\\n\\r\\n".encode())
    print(proxy.makefile().readline().strip())
"""
_FIX = 'See "When a guest has no network" in docs/reference/network.md.'


async def check_network(guest: Guest, instance: InstanceSettings) -> Finding:
    """The guest must have been given its image's rule."""
    image, has = guest.image, f"It can reach {one_line(rule_in_words(guest.network), 200)}."
    if isinstance(instance, SandboxSettings) and not instance.isolation:
        return Finding("network", "Without isolation, it has all of this host's network.")
    if guest.network != image.widest_network:
        wanted = one_line(rule_in_words(image.widest_network), 200)
        return Finding("network", f"{has} It should reach {wanted}.", fix=_FIX)
    # Elsewhere the provider has just checked the guest's firewall.
    if not isinstance(image, LocalImage):
        return Finding("network", has)
    with socket.create_server(("127.0.0.1", 0)) as ours:
        address = f"127.0.0.1:{ours.getsockname()[1]}"
        ran = await guest.run("", COMMAND_SECONDS, program=["python3", "-I", "-S", "-c", _PROBE, address])
    if guest.network == "none" and ran.exit_code:
        answer, seen = "", "It has no proxy"
    elif not fits_within([address], guest.network):
        answer, seen = "is not allowed by", "Its proxy refuses a host outside that rule"
    elif fits_within([address], image.private_hosts):
        answer, seen = " 200 ", "Its proxy lets it reach this host's loopback, as private_hosts says"
    else:
        answer, seen = "is a private or local address", "Its proxy refuses this host's loopback"
    if answer in ran.text() and "No default route." in ran.text():
        return Finding("network", f"{has} {seen}, and it has no route.")
    said = one_line(ran.text()[-300:], 300)
    return Finding("network", f"It asked for this host's loopback, and got: {said}", fix=_FIX)
