"""Pauses a leased VM, as a job that waits for an answer does, and reads its clock afterwards."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from contextlib import aclosing

from guestyard.settings.fields import OperatingSystem
from guestyard.types.text import one_line
from guestyard_vmpool.guest import Guest
from guestyard_vmpool.providers.interface import Finding, Provider

NAME = "clock after a pause"
PAUSE_SECONDS = 5
TOLERATED_SECONDS = 3
COMMAND_SECONDS = 120

_ASK: dict[OperatingSystem, str] = {
    "linux": "date +%s",
    "windows": "[DateTimeOffset]::UtcNow.ToUnixTimeSeconds()",
}
_BEHIND_FIX = "The runner must be allowed to set the clock: it needs root, or an administrator's account."
_AHEAD_FIX = (
    "Check this machine's clock and the hypervisor's. On Proxmox, a Windows template needs "
    "`qm set VMID --localtime 0`."
)


async def check_clock(guest: Guest, provider: Provider, attach: Callable[[], Awaitable[Guest]]) -> Finding:
    await guest.aclose()
    await provider.pause(guest.record)
    await asyncio.sleep(PAUSE_SECONDS)
    await provider.resume(guest.record)
    async with aclosing(await attach()) as resumed:
        # The first command may be slow, which would hide a clock that is behind.
        await resumed.run("exit 0", COMMAND_SECONDS)
        before = time.time()
        said = (await resumed.run(_ASK[guest.image.os], COMMAND_SECONDS)).text().strip()
        after = time.time()
    if not (said.isdecimal() and len(said) < 20):
        return Finding(NAME, f"Asked for the time, it said {one_line(said, 200)!r}.", "Mend its shell.")
    if (behind := before - int(said)) > TOLERATED_SECONDS:
        return Finding(NAME, f"It is {behind:.0f} s behind this machine's.", _BEHIND_FIX)
    if (ahead := int(said) - after) > TOLERATED_SECONDS:
        return Finding(NAME, f"It is {ahead:.0f} s ahead of this machine's.", _AHEAD_FIX)
    return Finding(NAME, f"It agrees with this machine's after a pause of {PAUSE_SECONDS:g} s.")
