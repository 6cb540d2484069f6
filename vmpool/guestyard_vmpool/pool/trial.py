"""Leases one real guest, and tries on it what jobs rely on."""

import asyncio
import io
import secrets
import time
from collections.abc import AsyncGenerator, AsyncIterator
from dataclasses import dataclass

from guestyard.settings import Settings
from guestyard.settings.fields import OperatingSystem
from guestyard.settings.proxmox import ProxmoxSettings
from guestyard.store import Store
from guestyard.types.errors import GuestyardError
from guestyard.types.findings import Finding
from guestyard.types.guests import GuestRecord
from guestyard.types.spec import JobSpec, Limits
from guestyard.types.text import one_line
from guestyard_vmpool.guest import Guest
from guestyard_vmpool.link.transfer import OnProgress, TransferError
from guestyard_vmpool.pool.clock_trial import check_clock
from guestyard_vmpool.pool.desktop_trial import check_desktop
from guestyard_vmpool.pool.network_trial import check_network
from guestyard_vmpool.pool.pool import Pool
from guestyard_vmpool.pool.route_trial import check_routes, link_finding
from guestyard_vmpool.pool.survey import Survey
from guestyard_vmpool.providers.interface import ChannelError

COMMAND_SECONDS = 120
TREE_SECONDS = 8

_TEXT = "héllo € 日本語"
_RUNNER_FIX = "Check that the image has Python 3.8 or later on its PATH, as the template guide says."


@dataclass(frozen=True)
class FileTrial:
    """A random file to move in and out. Its progress counts both ways."""

    size: int
    on_progress: OnProgress


@dataclass(frozen=True)
class _Commands:
    # Starts a detached child whose command line holds MARK, says `started`, and waits.
    start_tree: str
    # Prints how many processes hold MARK.
    count_tree: str


_COMMANDS: dict[OperatingSystem, _Commands] = {
    "linux": _Commands(
        "(setsid sleep MARK >/dev/null 2>&1 &); echo started; sleep 999",
        "cat /proc/[0-9]*/cmdline 2>/dev/null | tr '\\0' '\\n' | grep -c '^MARK$'",
    ),
    "windows": _Commands(
        "Start-Process ping -WindowStyle Hidden -ArgumentList '-n MARK 127.0.0.1'; 'started'; sleep 999",
        "@(Get-CimInstance Win32_Process | Where-Object CommandLine -like '*-n MARK *').Count",
    ),
}


def alone(settings: Settings, instance: str, image: str) -> Settings:
    """The settings cut down to one image of one instance, with no warm guests."""
    whole = settings.instances[instance]
    images = {image: whole.images[image].model_copy(update={"warm": 0})}
    return settings.model_copy(update={"instances": {instance: whole.model_copy(update={"images": images})}})


async def try_guest(settings: Settings, store: Store, files: FileTrial) -> AsyncGenerator[Finding, None]:
    """`settings` have one image, and `store` is a new deployment's, so other guests count against the cap."""
    pool = Pool(settings, store, tethered=True)
    try:
        async for finding in _lease_and_try(settings, store, pool, files):
            yield finding
    except (GuestyardError, TimeoutError) as error:
        detail = str(error) or "The guest was not ready within limits.start_seconds."
        yield Finding("lease", detail, fix="Mend that, and any other failed check, then try again.")
    finally:
        # Also after Ctrl-C, when nobody reads the finding.
        findings = [await _destroy(pool, guest) for guest in (await store.guests.records())[1]]
        await pool.close()
    for finding in findings:
        yield finding


async def _lease_and_try(
    settings: Settings, store: Store, pool: Pool, files: FileTrial
) -> AsyncIterator[Finding]:
    ((instance, provider),) = pool.providers.items()
    (image,) = settings.instances[instance].images
    await store.configure()
    await Survey(instance, provider, store.guests).once()
    spec = JobSpec(kind="replay", image=image, limits=Limits(seconds=settings.limits.job_seconds, steps=1))
    if (await store.jobs.submit("doctor", spec)).guest is None:
        yield Finding("lease", "Every slot is taken.", fix="Try again when one is free, or raise max_guests.")
        return
    intake = store.intake("doctor")
    attempt = await intake.begin(*await intake.read(1, 1))
    async with asyncio.timeout(settings.limits.start_seconds):
        guest = await pool.attach(attempt.guest, attempt.token)
        await pool.open_network(guest, None)
    yield Finding("lease", f"{guest.record.name} started, and its runner answers.")

    yield _expect("UTF-8", (await guest.run(f"echo '{_TEXT}'", COMMAND_SECONDS)).text().strip(), _TEXT)
    yield _expect("exit codes", (await guest.run("exit 7", COMMAND_SECONDS)).exit_code, 7)
    yield await _tree_kill(guest)
    yield await _round_trip(guest, files)
    yield await check_network(guest, settings.instances[instance])
    if guest.image.os == "windows":
        result = await guest.run(f"set X={_TEXT}\necho %X%\nexit /b 3", COMMAND_SECONDS, shell="cmd")
        yield _expect("batch", (result.text().strip(), result.exit_code), (_TEXT, 3))
    for finding in await check_desktop(guest) if guest.image.desktop else ():
        yield finding
    if isinstance(proxmox := settings.instances[instance], ProxmoxSettings):
        for finding in await check_routes(guest, proxmox):
            yield finding
        (record,) = (await store.guests.records())[1]
        yield await check_clock(guest, provider, lambda: pool.attach(record, attempt.token))
        # Last, because a guest may have had no address yet when it was first reached.
        yield link_finding(guest, proxmox, (await store.guests.status()).instances[0])


def _expect(name: str, got: object, wanted: object) -> Finding:
    if got == wanted:
        return Finding(name, f"Got {got!r}.")
    return Finding(name, f"Wanted {wanted!r}, and got {one_line(repr(got), 200)}.", fix=_RUNNER_FIX)


async def _tree_kill(guest: Guest) -> Finding:
    commands, mark = _COMMANDS[guest.image.os], str(10**8 + secrets.randbelow(10**8))
    started = await guest.run(commands.start_tree.replace("MARK", mark), TREE_SECONDS)
    left = await guest.run(commands.count_tree.replace("MARK", mark), COMMAND_SECONDS)
    seen = f"{started.text().strip()}, {started.state}, {left.text().strip()} left"
    return _expect("tree kill", seen, "started, timeout, 0 left")


async def _round_trip(guest: Guest, trial: FileTrial) -> Finding:
    sent, received, size = secrets.token_bytes(trial.size), io.BytesIO(), trial.size
    began = time.monotonic()
    try:
        await guest.upload(io.BytesIO(sent), size, "trial", lambda done, _: trial.on_progress(done, 2 * size))
        turned = time.monotonic()
        await guest.download(
            "trial", received, size, lambda done, _: trial.on_progress(size + done, 2 * size)
        )
    except (TransferError, ChannelError) as error:
        return Finding("files", str(error), fix="Check that the guest has room on its disk.")
    if received.getvalue() != sent:
        return Finding("files", "The file came back changed.", fix=_RUNNER_FIX)
    rates = [size / 1000 / seconds for seconds in (turned - began, time.monotonic() - turned)]
    return Finding("files", f"{size} bytes went in at {rates[0]:.0f} kB/s, and out at {rates[1]:.0f} kB/s.")


async def _destroy(pool: Pool, guest: GuestRecord) -> Finding:
    try:
        await pool.provider(guest).destroy(guest.name, guest)
    except GuestyardError as error:
        return Finding("destroy", str(error), fix=f"Delete {guest.name} by hand.")
    return Finding("destroy", f"{guest.name} is gone.")
