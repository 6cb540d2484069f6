"""Proxmox's background tasks, awaited to their real end."""

import asyncio
import time

from guestyard_vmpool.providers.interface import ProviderError
from guestyard_vmpool.providers.proxmox.api import Api
from guestyard_vmpool.providers.proxmox.faults import CallError, plain


def met_a_lock(failure: str) -> bool:
    """Whether a task only waited too long for a lock that someone else held."""
    return "can't lock file" in failure or "got lock request timeout" in failure


async def failure_of(api: Api, upid: str) -> str | None:
    """Waits for the task to end, and gives the reason if it failed."""
    _, node, _, _, _, kind, *_ = upid.split(":")
    started = time.monotonic()
    while (waited := time.monotonic() - started) < api.settings.task_seconds:
        await asyncio.sleep(min(0.02 + waited / 4, 2))
        try:
            task = await api.get(f"nodes/{node}/tasks/{upid}/status")
        except CallError as error:
            if "no such task" in error.reason:
                return "its node has no record of the task"
            raise
        if task["status"] == "stopped":
            ending = plain(task.get("exitstatus", "unexpected status"))
            return None if ending == "OK" or ending.startswith("WARNINGS:") else ending
    raise ProviderError(
        f"The task {kind} on {node} has not ended after {api.settings.task_seconds:g} s. "
        "See its log in Proxmox, or raise task_seconds."
    )
