"""Creates, lists and destroys sandboxes, from any process on their host."""

import asyncio
import dataclasses
import fcntl
import json
import os
import secrets
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import AbstractAsyncContextManager, contextmanager, suppress
from pathlib import Path

from guestyard.errors import SetupError
from guestyard.guests import GuestRecord, parse_guest_name
from guestyard.settings.sandbox import SandboxImage, SandboxSettings
from guestyard.text import one_line
from guestyard_vmpool.provider import (
    Channel,
    ChannelError,
    Finding,
    FoundGuest,
    GuestLostError,
    ProviderContext,
    ProviderError,
    Remember,
    ScreenWire,
)
from guestyard_vmpool.sandbox import launch
from guestyard_vmpool.sandbox.channel import SandboxChannel
from guestyard_vmpool.sandbox.warden import PAUSE, RESUME, STOP

START_SECONDS = 30
STOP_SECONDS = 5

_DYING = ".dying"
_NAMESPACE_HELP = (
    "It needs bubblewrap 0.8 or later and unprivileged user namespaces, which some containers and "
    "Ubuntu's AppArmor policy forbid. See docs/sandbox.md, or pass --no-isolation."
)


@contextmanager
def _translated() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise ProviderError(f"The sandbox provider failed: {error}") from None


def _order(folder: Path, order: bytes) -> None:
    with suppress(OSError), open(os.open(folder / "orders", os.O_WRONLY | os.O_NONBLOCK), "wb") as orders:
        orders.write(order)


def _is_running(folder: Path) -> bool:
    try:
        with (folder / "lock").open() as lock:
            fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    except FileNotFoundError:
        pass
    return False


class SandboxProvider:
    is_local = True

    def __init__(self, settings: SandboxSettings, context: ProviderContext) -> None:
        self._name = context.instance
        self._settings = settings
        self._data_dir = context.data_dir
        self._root = context.data_dir / "sandboxes" / context.instance
        self._tether = os.getpid() if context.tethered else None

    async def check(self) -> None:
        # Under a name that is not a guest's, so that no survey counts it.
        name = f"probe-{secrets.token_hex(6)}"
        image = next(iter(self._settings.images.values()))
        try:
            self._make_folder(name)
            await self._start(self._root / name, image, tether=os.getpid())
        except ProviderError as error:
            advice = _NAMESPACE_HELP if "bwrap" in str(error) else ""
            raise SetupError(f"instances.{self._name}: {error} {advice}".strip()) from None
        finally:
            with suppress(ProviderError):
                await self.destroy(name)

    async def diagnose(self) -> list[Finding]:
        try:
            await self.check()
        except SetupError as error:
            return [Finding("sandbox", "A sandbox cannot be started.", fix=str(error))]
        return [Finding("sandbox", "A sandbox starts and stops.")]

    async def create(self, guest: GuestRecord, remember: Remember) -> None:
        # The folder comes before the record, so a caller that stalls finds it gone and starts nothing.
        if guest.handle is None:
            self._make_folder(guest.name)
            await remember(guest.name)
        await self._start(self._root / guest.name, self._settings.images[guest.image], self._tether)

    async def pause(self, guest: GuestRecord) -> None:
        _order(self._root / guest.name, PAUSE)

    async def resume(self, guest: GuestRecord) -> None:
        _order(self._root / guest.name, RESUME)

    async def destroy(self, name: str, guest: GuestRecord | None = None) -> None:
        dying = self._root / f"{name}{_DYING}"
        deadline = time.monotonic() + STOP_SECONDS
        with _translated():
            # A warden that starts after this finds no folder, and one that started before holds the lock.
            with suppress(FileNotFoundError):
                (self._root / name).rename(dying)
            _order(dying, STOP)
            while _is_running(dying):
                if time.monotonic() > deadline:
                    raise ProviderError(f"The sandbox {name} has not stopped after {STOP_SECONDS} s.")
                await asyncio.sleep(0.002)
        await asyncio.to_thread(shutil.rmtree, dying, ignore_errors=True)

    async def guests(self) -> list[FoundGuest]:
        with _translated():
            folders = list(self._root.iterdir()) if self._root.exists() else []
            named = ((folder.name.removesuffix(_DYING), folder) for folder in folders)
            return [FoundGuest(name, _is_running(folder)) for name, folder in named if parse_guest_name(name)]

    def channel(self, guest: GuestRecord) -> Channel:
        return self._channel(self._root / guest.name)

    def screen(self, guest: GuestRecord) -> AbstractAsyncContextManager[ScreenWire]:
        raise ProviderError("A sandbox has no screen.")

    async def close(self) -> None:
        """Nothing stays open between calls."""

    def _channel(self, folder: Path) -> Channel:
        # The folder decides, not the settings, which may have changed since the guest was made.
        is_open = (folder / "project").exists()
        return SandboxChannel(folder, launch.unisolated_paths(folder) if is_open else launch.SANDBOX_PATHS)

    def _make_folder(self, name: str) -> None:
        with _translated():
            (self._root / name).mkdir(mode=0o700, parents=True, exist_ok=True)
            (self._root / name / "lock").touch()
            if not self._settings.isolation:
                (self._root / name / "project").mkdir(exist_ok=True)

    async def _start(self, folder: Path, image: SandboxImage, tether: int | None) -> None:
        if self._settings.isolation:
            what = launch.isolated(image, hidden=[self._data_dir, Path.home()])
        else:
            what = launch.unisolated(folder)
        limits = {"folder": str(folder), "tether": tether, "memory_bytes": image.memory_mb * 2**20}
        with _translated():
            await asyncio.to_thread(_start_warden, folder, dataclasses.asdict(what) | limits)
            await self._wait_until_it_answers(folder)

    async def _wait_until_it_answers(self, folder: Path) -> None:
        channel = self._channel(folder)
        deadline = time.monotonic() + START_SECONDS
        while _is_running(folder) and time.monotonic() < deadline:
            with suppress(ChannelError, GuestLostError):
                await channel.read(f"{channel.paths.runner}/hello", 1)
                return
            await asyncio.sleep(0.005)
        why = one_line((folder / "log").read_text(errors="replace"), 500) or "it gave no reason"
        raise ProviderError(f"The sandbox did not start: {why.rstrip('.')}.")


def _start_warden(folder: Path, plan: dict[str, object]) -> None:
    passed_on = ("PATH", "HOME", "PYTHONPATH", "PYTHONHOME", "LD_LIBRARY_PATH")
    with (folder / "log").open("ab") as log:
        subprocess.run(
            [sys.executable, "-P", "-m", f"{__package__}.warden"],
            input=json.dumps(plan).encode(),
            stdout=subprocess.PIPE,
            stderr=log,
            env={name: os.environ[name] for name in passed_on if name in os.environ},
            start_new_session=True,
            check=False,
        )
