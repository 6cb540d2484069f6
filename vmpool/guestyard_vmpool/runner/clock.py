"""A VM's clock stands still while the VM is paused, and Proxmox has no call that sets it."""

from __future__ import annotations

import sys
import time
from contextlib import suppress

TOLERATED_SECONDS = 1


def catch_up(host_time: float) -> None:
    """Only ever forwards, so that a message which comes late does no harm."""
    if host_time - time.time() > TOLERATED_SECONDS:
        # A guest that may not set its clock is still worth talking to.
        with suppress(OSError):
            if sys.platform == "win32":
                from .win32 import set_clock

                set_clock(host_time)
            else:
                time.clock_settime(time.CLOCK_REALTIME, host_time)
