"""The nearest things to Windows that run on Linux: PowerShell 7, and Windows's own Python under Wine."""

import asyncio
import os
import shutil
import subprocess
import sys
from pathlib import Path

from guestyard_vmpool.providers.interface import ChannelLimits
from guestyard_vmpool.providers.systems import SYSTEMS
from tests.rig.basics import need

QUIET = {"POWERSHELL_TELEMETRY_OPTOUT": "1", "POWERSHELL_UPDATECHECK": "Off", "NO_COLOR": "1", "TERM": "dumb"}


def pwsh():
    return need(shutil.which("pwsh") or f"{sys.prefix}/conda/powershell/bin/pwsh")


def run_pwsh(*arguments, **environment):
    return subprocess.run(
        [pwsh(), *arguments],
        env=os.environ | QUIET | environment,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
    )


class Wine:
    """One Wine prefix, and a channel into it."""

    # Words to put before Wine's command.
    under = ()
    paths = SYSTEMS["windows"].paths
    # As a local one it is sent bytecode too, which its older Python must pass over.
    limits = ChannelLimits(
        write_bytes=40_000, read_bytes=2**20, poll_seconds=0.05, patience_seconds=90, is_local=True
    )

    def __init__(self, prefix):
        self._wine, self._server = need("wine"), need("wineserver")
        self.python = Path(sys.prefix, "conda", "windows-python")
        if not (self.python / "python.exe").exists():
            need(str(self.python / "python.exe"))
        self.prefix = prefix
        self._started, self.runners = [], []
        # Without the overrides, Wine offers to download Mono and Gecko.
        self._environment = {
            "PATH": os.environ["PATH"],
            "HOME": str(prefix),
            "LANG": "C.UTF-8",
            "WINEPREFIX": str(prefix),
            "WINEDEBUG": "-all",
            "WINEDLLOVERRIDES": "mscoree,mshtml,winemenubuilder.exe=",
            "WINEPATH": f"Z:{self.python}".replace("/", "\\"),
        }
        self.start("winecfg", "-v", "win10").wait()
        assert self.start(str(self.python / "python.exe"), "-c", "import ctypes").wait() == 0

    def start(self, *command, stdin=subprocess.DEVNULL):
        pipes = {"stdin": stdin, "stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        self._started.append(
            subprocess.Popen([*self.under, self._wine, *command], env=self._environment, **pipes)
        )
        return self._started[-1]

    def power_off(self):
        """Ends the processes of this prefix, and with them its volatile registry keys."""
        for option in ("-k", "-w"):
            subprocess.run([self._server, option], env=self._environment)
        while self._started:
            self._started.pop().wait()

    def local(self, path):
        return self.prefix / "drive_c" / path.removeprefix("C:/")

    async def read(self, path, limit):
        await asyncio.sleep(0)
        try:
            return self.local(path).read_bytes()[:limit]
        except FileNotFoundError:
            return None

    async def write(self, path, data):
        self.local(path).parent.mkdir(parents=True, exist_ok=True)
        self.local(path).write_bytes(data)

    post = write

    async def connect(self, folder):
        return None

    async def start_python(self, arguments):
        self.runners.append(self.start(str(self.python / "pythonw.exe"), "-I", "-S", *arguments))
