import asyncio
import inspect
import os
import shutil
import socket
import time
from contextlib import suppress
from pathlib import Path

import pytest

OPS_TOOLS = Path(__file__).parents[2] / ".venv/conda/ops/bin"


def need(program, folder=OPS_TOOLS):
    """A missing part skips the test on a laptop, and fails it in CI."""
    found = shutil.which(program, path=f"{os.environ['PATH']}:/usr/sbin:/sbin:{folder}")
    if found is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{program} is not installed")
    return found


_handed_out = set()


def free_port():
    """Below the ephemeral range and apart for each test process, so a restarted server gets it back."""
    block = 10_000 + os.getpid() % 100 * 200
    while True:
        for port in range(block, block + 200):
            with suppress(OSError), socket.socket() as probe:
                if port not in _handed_out:
                    probe.bind(("127.0.0.1", port))
                    _handed_out.add(port)
                    return port
        _handed_out.clear()


async def until(condition, seconds=40, what=None):
    """The first truthy value of a plain or async function."""
    deadline = time.monotonic() + seconds
    while True:
        value = condition()
        if inspect.isawaitable(value):
            value = await value
        if value:
            return value
        if time.monotonic() > deadline:
            raise AssertionError(f"Timed out waiting for {what or inspect.getsource(condition).strip()}")
        await asyncio.sleep(0.02)


def processes_with(marker):
    """Live processes whose command line holds the marker."""
    found = []
    for entry in Path("/proc").iterdir():
        with suppress(OSError):
            if entry.name.isdigit() and marker.encode() in (entry / "cmdline").read_bytes():
                found.append(int(entry.name))
    return found


def processes_in(folder):
    """Live processes that work in the folder or below: wardens, and private Redis servers."""
    found = []
    for entry in Path("/proc").iterdir():
        with suppress(OSError):
            if entry.name.isdigit() and os.readlink(entry / "cwd").startswith(f"{folder}/"):
                found.append(int(entry.name))
    return found


def unique_sleep():
    """A command that never ends, and that no other test's can be mistaken for, with its marker."""
    marker = f"9{int.from_bytes(os.urandom(4)):010d}"
    return f"sleep {marker}", marker
