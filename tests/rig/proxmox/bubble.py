"""The fast kind of machine: the real qemu-ga inside bubblewrap. Its screen only echoes."""

import asyncio
import os
import shutil
import signal
import subprocess
from contextlib import suppress
from functools import cache

from guestyard_vmpool.runner.processes import descendants
from tests.rig.basics import need

GREETING = b"RFB 003.008\n"
_ALLOWED = ("guest-sync", "guest-ping", "guest-info", "guest-exec", "guest-file-", "guest-network-")
_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"


@cache
def _agent():
    program = need("qemu-ga")
    commands = subprocess.run([program, "-b", "help"], capture_output=True, text=True).stdout.split()
    # Such as guest-shutdown and guest-set-time, which must never reach the host.
    blocked = ",".join(name for name in commands if not name.startswith(_ALLOWED))
    assert "guest-shutdown" in blocked
    return [
        program,
        "-m",
        "unix-listen",
        "-p",
        "/agent/socket",
        "-t",
        "/run",
        "-f",
        "/run/ga.pid",
        "-b",
        blocked,
    ]


class Bubble:
    """Its project folder survives a restart, like a disk. The rest does not."""

    # Words before bwrap, and more options for it.
    under = options = ()

    @staticmethod
    def check():
        need("bwrap")
        _agent()

    def __init__(self, folder):
        self.folder = folder
        self.agent_socket = folder / "agent" / "socket"
        self.vnc_socket = folder / "vnc"
        self.vnc_password = None
        self._process = self._screen = None
        for name in ("agent", "project"):
            (folder / name).mkdir(parents=True)

    def is_alive(self):
        return self._process is not None and self._process.poll() is None

    async def start(self):
        system = []
        for path in filter(os.path.exists, ("/usr", "/bin", "/sbin", "/lib", "/lib64", "/etc/alternatives")):
            system += (
                ["--symlink", os.readlink(path), path] if os.path.islink(path) else ["--ro-bind", path, path]
            )
        command = [
            *(*self.under, need("bwrap")),
            *("--unshare-all", "--unshare-user", "--cap-drop", "ALL", "--die-with-parent", "--new-session"),
            *("--as-pid-1", *system, "--ro-bind-try", "/etc/ld.so.cache", "/etc/ld.so.cache"),
            *("--proc", "/proc", "--dev", "/dev", "--tmpfs", "/run", "--tmpfs", "/tmp", "--dir", "/root"),
            *("--bind", self.folder / "agent", "/agent", "--bind", self.folder / "project", "/project"),
            *self.options,
            *("/bin/sh", "-c", 'while :; do "$@"; sleep 0.05; done', "init", *_agent()),
        ]
        quiet = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
        self._process = subprocess.Popen(command, env={"PATH": _PATH}, **quiet)

    async def stop(self):
        while self.is_alive():
            # From the inside: the outer process ends once the rest is gone.
            self._signal(signal.SIGKILL)
            await asyncio.sleep(0.01)

    async def reboot(self):
        """As from inside: Proxmox sees it running throughout."""
        old = self._process
        family = descendants(old.pid)
        await self.start()
        for pid in family[:1]:
            os.kill(pid, signal.SIGKILL)
        await asyncio.to_thread(old.wait)

    async def pause(self):
        self._signal(signal.SIGSTOP)

    async def resume(self):
        self._signal(signal.SIGCONT)

    async def set_vnc_password(self, password):
        self.vnc_password = password
        self._screen = self._screen or await asyncio.start_unix_server(_echo, self.vnc_socket)

    async def discard(self):
        await self.stop()
        if self._screen:
            self._screen.close()
        shutil.rmtree(self.folder, ignore_errors=True)

    def _signal(self, number):
        for pid in descendants(self._process.pid):
            with suppress(ProcessLookupError):
                os.kill(pid, number)


async def _echo(reader, writer):
    writer.write(GREETING)
    with suppress(OSError, asyncio.CancelledError):
        while data := await reader.read(2**16):
            writer.write(data)
    writer.close()
