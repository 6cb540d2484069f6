"""The guests' network, with a likeness of the internet, inside this process's network namespace."""

import socket
import subprocess
import sys
from contextlib import ExitStack, contextmanager

from tests.rig.basics import need

GATEWAY, INTERNET = "10.77.0.1", "203.0.113.80"


def make_devices():
    assert [name for _, name in socket.if_nameindex()] == ["lo"], "Run this with `make test-ubuntu-template`."
    commands = f"""
        link set lo up
        address add {INTERNET} dev lo
        tuntap add gyard mode tap
        address add {GATEWAY}/20 dev gyard
        link set gyard up
    """
    subprocess.run([need("ip"), "-batch", "-"], input=commands.strip(), text=True, check=True)


@contextmanager
def _running(*command):
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as process:
        try:
            yield
        finally:
            process.terminate()


@contextmanager
def serving(mirror, *, dhcp=True, dns=True):
    """Every name leads to the one web server, which has the files in `mirror`."""
    options = ["--no-daemon", "--conf-file=/dev/null", "--no-resolv", "--no-hosts", "--leasefile-ro"]
    options += ["--interface=gyard", "--except-interface=lo", "--bind-dynamic"]
    options += ["--dhcp-range=10.77.0.2,10.77.15.254,255.255.240.0,infinite"] * dhcp
    options += [f"--address=/#/{INTERNET}"] * dns
    with ExitStack() as stack:
        stack.enter_context(_running(need("dnsmasq"), *options))
        stack.enter_context(_running(sys.executable, "-m", "http.server", "-b", INTERNET, "-d", mirror, "80"))
        stack.enter_context(socket.create_server((INTERNET, 443)))
        yield
