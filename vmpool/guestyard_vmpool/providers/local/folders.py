"""Starts, lists and destroys one instance's guests through their folders, from any process on the host."""

import asyncio
import fcntl
import json
import os
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

from guestyard.settings.instances import LocalImage
from guestyard.types.guests import parse_guest_name
from guestyard.types.network import NetworkRule, NetworkUse
from guestyard.types.text import one_line
from guestyard_vmpool.network.guest_folder import fix_rule, read_use
from guestyard_vmpool.providers.interface import ChannelError, FoundGuest, GuestLostError, ProviderError
from guestyard_vmpool.providers.local.channel import LocalChannel
from guestyard_vmpool.providers.local.warden import STOP

STOP_SECONDS = 5

_DYING = ".dying"


def python_environment() -> dict[str, str]:
    """What another process needs to import Guestyard, and none of the worker's secrets."""
    passed_on = ("PATH", "HOME", "PYTHONPATH", "PYTHONHOME", "LD_LIBRARY_PATH")
    return {name: os.environ[name] for name in passed_on if name in os.environ}


def order(folder: Path, what: bytes) -> None:
    with suppress(OSError), open(os.open(folder / "orders", os.O_WRONLY | os.O_NONBLOCK), "wb") as orders:
        orders.write(what)


def _is_running(folder: Path) -> bool:
    try:
        with (folder / "lock").open() as lock:
            fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    except FileNotFoundError:
        pass
    return False


def _start_warden(folder: Path, plan: Mapping[str, object]) -> None:
    with (folder / "log").open("ab") as log:
        subprocess.run(
            [sys.executable, "-P", "-m", f"{__package__}.warden"],
            input=json.dumps({**plan, "folder": str(folder)}).encode(),
            stdout=subprocess.PIPE,
            stderr=log,
            env=python_environment(),
            start_new_session=True,
            check=False,
        )


class GuestFolders:
    """`noun` is what messages call a guest."""

    def __init__(self, root: Path, noun: str, start_seconds: float) -> None:
        self.root = root
        self._noun = noun
        self._start_seconds = start_seconds

    def make(self, name: str, *subfolders: str) -> None:
        """Must come before the guest is recorded, so that a caller that stalls finds the folder gone."""
        with self._translated():
            (self.root / name).mkdir(mode=0o700, parents=True, exist_ok=True)
            (self.root / name / "lock").touch()
            for subfolder in subfolders:
                (self.root / name / subfolder).mkdir(exist_ok=True)

    async def start(self, name: str, plan: Mapping[str, object], channel: LocalChannel) -> None:
        """Give the guest a warden with this plan, unless it has one, and wait until it answers."""
        folder = self.root / name
        with self._translated():
            await asyncio.to_thread(_start_warden, folder, plan)
            deadline = time.monotonic() + self._start_seconds
            while _is_running(folder) and time.monotonic() < deadline:
                with suppress(ChannelError, GuestLostError):
                    await channel.probe()
                    return
                await asyncio.sleep(0.005)
            why = one_line((folder / "log").read_text(errors="replace"), 500) or "it gave no reason"
        raise ProviderError(f"The {self._noun} did not start: {why.rstrip('.')}.")

    def apply_network(self, name: str, rule: NetworkRule, image: LocalImage | None) -> NetworkRule:
        with self._translated():
            return fix_rule(self.root / name, rule, image.private_hosts if image else [])

    def network_use(self, name: str) -> NetworkUse:
        with self._translated():
            return read_use(self.root / name)

    async def destroy(self, name: str) -> None:
        dying = self.root / f"{name}{_DYING}"
        deadline = time.monotonic() + STOP_SECONDS
        with self._translated():
            # A warden that starts after this finds no folder, and one that started before holds the lock.
            with suppress(FileNotFoundError):
                (self.root / name).rename(dying)
            order(dying, STOP)
            while _is_running(dying):
                if time.monotonic() > deadline:
                    raise ProviderError(f"The {self._noun} {name} has not stopped after {STOP_SECONDS} s.")
                await asyncio.sleep(0.002)
        await asyncio.to_thread(shutil.rmtree, dying, ignore_errors=True)

    def guests(self) -> list[FoundGuest]:
        with self._translated():
            folders = list(self.root.iterdir()) if self.root.exists() else []
            named = ((folder.name.removesuffix(_DYING), folder) for folder in folders)
            return [FoundGuest(name, _is_running(folder)) for name, folder in named if parse_guest_name(name)]

    @contextmanager
    def _translated(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise ProviderError(f"The {self._noun} provider failed: {error}") from None
