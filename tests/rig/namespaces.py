"""Private network namespaces with no route out, so that tests can have "public" addresses of their own.

with Namespace() as host, Namespace(beside=host) as world:
    host.connect(world, "10.9.0.1/30", "10.9.0.2/30")
    world.run("ip", "address", "add", "93.184.216.34/32", "dev", "lo")
    host.run("ip", "route", "add", "default", "via", "10.9.0.2")
    listener = world.listen("93.184.216.34", 80)     # served by the test's own process
    yard.spawn("worker", under=host.under)           # it reaches Redis through a Unix socket
"""

import os
import socket
import subprocess
import sys

import pytest

from tests.rig.basics import need

_HAND_OUT_SOCKETS = """
import socket
parent = socket.socket(fileno=0)
parent.send(b".")
while asked := parent.recv(2):
    with socket.socket(*asked) as made:
        socket.send_fds(parent, [b"."], [made.fileno()])
"""
_IS_ROOT = os.geteuid() == 0


class Namespace:
    """A network that has only its loopback, and a private view of the mounts. It ends with this process.

    Namespaces that are to be connected must be made `beside` one another.
    """

    def __init__(self, beside=None):
        unshare, self._devices = need("unshare"), 0
        user = () if _IS_ROOT or beside else ("--user", "--map-root-user")
        self._line, theirs = socket.socketpair()
        with theirs:
            self._holder = subprocess.Popen(
                [
                    *(beside.as_root if beside else ()),
                    *(unshare, *user, "--net", "--mount", sys.executable, "-IS", "-c", _HAND_OUT_SOCKETS),
                ],
                stdin=theirs,
                stderr=subprocess.PIPE,
                text=True,
            )
        if not self._line.recv(1):
            why = self._holder.communicate()[1]
            (pytest.fail if os.environ.get("CI") else pytest.skip)(f"No namespace can be made: {why}")
        self.pid = self._holder.pid
        enter = [need("nsenter"), f"--target={self.pid}", "--net", "--mount", f"--wd={os.getcwd()}"]
        # Words to put before a command. With these it may change the namespace.
        self.as_root = enter if _IS_ROOT else [*enter, "--user", "--preserve-credentials"]
        # With these it runs as the test's own user.
        own = () if _IS_ROOT else (unshare, f"--map-user={os.getuid()}", f"--map-group={os.getgid()}")
        self.under = [*self.as_root, *own]
        self.run("ip", "link", "set", "lo", "up")

    def run(self, program, *arguments, input=None):
        """The output of a command that must succeed, run as the namespace's root."""
        command = [*self.as_root, need(program), *map(str, arguments)]
        done = subprocess.run(command, input=input, capture_output=True, text=True)
        assert done.returncode == 0, f"{program} {arguments}: {done.stderr}"
        return done.stdout

    def connect(self, other, address=None, other_address=None):
        """Joins the two with a cable, and returns the names of its ends. Addresses have a prefix length."""
        ends = self._new_device(), other._new_device()
        self.run("ip", "link", "add", ends[0], "type", "veth", "peer", "name", ends[1], "netns", other.pid)
        for namespace, device, own in zip((self, other), ends, (address, other_address), strict=True):
            if own:
                namespace.run("ip", "address", "add", own, "dev", device)
            namespace.run("ip", "link", "set", device, "up")
        return ends

    def show(self, file, at):
        """Processes in the namespace see `file` in place of `at`, such as /etc/resolv.conf."""
        self.run("mount", "--bind", file, at)

    def socket(self, family=socket.AF_INET, kind=socket.SOCK_STREAM):
        """A socket of the namespace's, for this process to use."""
        self._line.send(bytes([family, kind]))
        return socket.socket(fileno=socket.recv_fds(self._line, 1, 1)[1][0])

    def listen(self, address, port=0):
        listener = self.socket(socket.AF_INET6 if ":" in address else socket.AF_INET)
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        listener.bind((address, port))
        listener.listen(512)
        return listener

    def close(self):
        self._line.close()
        self._holder.kill()
        self._holder.communicate()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    def _new_device(self):
        self._devices += 1
        return f"cable{self._devices}"
