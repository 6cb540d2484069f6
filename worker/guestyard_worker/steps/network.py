"""Records which hosts a job's guest asks for, and words the refusals for whoever ran the command."""

import asyncio
import re
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import replace
from typing import get_args

from prometheus_client import Counter

from guestyard.common.tasks import background
from guestyard.store.attempt import Attempt
from guestyard.types.errors import LeaseLostError
from guestyard.types.network import HostOutcome, NetworkUse, rule_in_words
from guestyard.types.text import one_line
from guestyard_vmpool.guest import Guest
from guestyard_worker.tools.guest_tool import ToolResult

RECORD_SECONDS = 1
HOSTS_NAMED = 5

_CONNECTIONS = Counter(
    "guestyard_guest_connections", "Connections that guests asked their proxy for.", ["outcome"]
)

# From zero, or a rate would miss each first connection.
for _outcome in get_args(HostOutcome):
    _CONNECTIONS.labels(_outcome)


async def network_use(guest: Guest) -> NetworkUse:
    """With the job's secrets masked: a guest chooses the names, and the proxy puts them in lower case."""
    use = await guest.network_use()
    if use.hosts and (values := sorted(filter(None, guest.masks.texts.values()), key=len, reverse=True)):
        secret = re.compile("|".join(map(re.escape, values)), re.IGNORECASE)
        for entry in use.hosts:
            entry.host = secret.sub("[secret]", entry.host)
    return use


def _refusals(guest: Guest, before: NetworkUse, after: NetworkUse) -> str:
    grown = {
        outcome for outcome, count in after.connections.items() if count > before.connections.get(outcome, 0)
    }
    if not grown - {"reached"}:
        return ""
    fresh = [entry for entry in after.hosts if entry.outcome != "reached" and entry not in before.hosts]
    sentences = [f"{entry.host} {entry.reason}." for entry in fresh[:HOSTS_NAMED]]
    if not 0 < len(fresh) <= HOSTS_NAMED:
        sentences.append("More hosts were not reached.")
    if "refused" in grown:
        rule = one_line(rule_in_words(guest.network), 500)
        sentences.append(f"This guest can reach {rule}. Nothing inside it can change that, so do not retry.")
    return f"[Network: {' '.join(sentences)}]"


async def with_refusals(result: ToolResult, guest: Guest, before: NetworkUse) -> ToolResult:
    """Adds a line on what was not reached since `before`. Most programs show only a status code for it."""
    if note := _refusals(guest, before, await network_use(guest)):
        return replace(result, output=f"{result.output.rstrip()}\n{note}".lstrip("\n"))
    return result


@asynccontextmanager
async def recording_hosts(attempt: Attempt, guest: Guest) -> AsyncIterator[None]:
    """Keeps the job's record up to date. The guest must have the job's secrets already, to mask them."""
    recorded = attempt.job.network_use or NetworkUse()

    async def record() -> None:
        nonlocal recorded
        # A guest that is being destroyed has no record any more.
        if not (use := await network_use(guest)).connections or use == recorded:
            return
        await attempt.record_network_use(use)
        for outcome, count in use.connections.items():
            _CONNECTIONS.labels(outcome).inc(max(count - recorded.connections.get(outcome, 0), 0))
        recorded = use

    async def record_often() -> None:
        with suppress(LeaseLostError):
            while True:
                await asyncio.sleep(RECORD_SECONDS)
                await record()

    async with background(record_often()):
        yield
    await record()
