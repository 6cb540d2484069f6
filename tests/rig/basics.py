import asyncio
import inspect
import os
import shutil
import socket
import time
from contextlib import suppress
from functools import cache
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
OPS_TOOLS = ROOT / ".venv/conda/ops/bin"


def need(program, folder=OPS_TOOLS):
    """A missing part skips the test on a laptop, and fails it in CI."""
    found = shutil.which(program, path=f"{os.environ['PATH']}:/usr/sbin:/sbin:{folder}")
    if found is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{program} is not installed")
    return found


_handed_out = set()


@cache
def own_ports():
    """A block below the ephemeral range. Its first port is a lock, bound until this process ends."""
    for step in range(100):
        # From the pid, so that a block is seldom taken again while its last owner's servers linger.
        first = 10_000 + (os.getpid() + step) % 100 * 200
        with suppress(OSError), socket.socket() as lock:
            lock.bind(("127.0.0.1", first))
            lock.detach()
            return range(first + 1, first + 200)
    raise AssertionError("Every block of ports is taken")


def free_port():
    """No other test process is given it, so a restarted server gets it back."""
    while True:
        for port in own_ports():
            with suppress(OSError), socket.socket() as probe:
                if port not in _handed_out:
                    probe.bind(("127.0.0.1", port))
                    _handed_out.add(port)
                    return port
        _handed_out.clear()


async def until(condition, seconds=40, what=None):
    """The first truthy value of a plain or async function."""
    started = time.monotonic()
    while True:
        value = condition()
        if inspect.isawaitable(value):
            value = await value
        if value:
            return value
        if (waited := time.monotonic() - started) > seconds:
            raise AssertionError(f"Timed out waiting for {what or inspect.getsource(condition).strip()}")
        # Less often as the wait grows, so that the looking does not starve what it waits for.
        await asyncio.sleep(min(0.02 + waited / 25, 0.1))


def processes_with(marker):
    """Live processes whose command line holds the marker."""
    found = []
    for pid in filter(str.isdigit, os.listdir("/proc")):
        with suppress(OSError), open(f"/proc/{pid}/cmdline", "rb", buffering=0) as file:
            if marker.encode() in file.read():
                found.append(int(pid))
    return found


def processes_in(folder):
    """Live processes that work in the folder or below: wardens, and private Redis servers."""
    found = []
    for pid in filter(str.isdigit, os.listdir("/proc")):
        with suppress(OSError):
            if os.readlink(f"/proc/{pid}/cwd").startswith(f"{folder}/"):
                found.append(int(pid))
    return found


def unique_sleep():
    """A command that never ends, and that no other test's can be mistaken for, with its marker."""
    marker = f"9{int.from_bytes(os.urandom(4)):010d}"
    return f"sleep {marker}", marker
