"""Boots a new image once, and saves its RAM."""

import asyncio
import subprocess
import tempfile
from contextlib import closing
from pathlib import Path

from guestyard.types.errors import SetupError
from guestyard.types.text import one_line, storable
from guestyard_vmpool.providers.qemu.hardware import EMULATED, qemu_command, search_path
from guestyard_vmpool.providers.qemu.image import RAM, Image
from guestyard_vmpool.providers.qemu.peers import Agent, Monitor, PeerError

# Emulation on a busy host takes many times the usual minute.
BOOT_SECONDS = 900

_WAIT_FOR_DESKTOP = """
export DISPLAY=:0
until xdotool search --onlyvisible --class xterm && pgrep -x bash; do sleep 0.5; done
python3 -c 'import tkinter; tkinter.Tk().destroy()'
"""
# What the runner and its first command read is then in memory already.
_WARM_UP = """
python3 -I -S -c 'import base64, ctypes, hashlib, json, pathlib, runpy, shutil, subprocess, zipfile'
setsid bash -c 'mkdir -p /project'
sync
"""


async def save_ram(image: Image) -> None:
    with tempfile.TemporaryFile() as log:
        qemu = await asyncio.create_subprocess_exec(
            *qemu_command(image, restore=False),
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            cwd=image.folder,
            env={"PATH": search_path()},
        )
        saving, ending = asyncio.create_task(_boot_and_save(image)), asyncio.create_task(qemu.wait())
        try:
            await asyncio.wait([saving, ending], return_when=asyncio.FIRST_COMPLETED)
        finally:
            saving.cancel()
            if qemu.returncode is None:
                qemu.terminate()
            problem, _ = await asyncio.gather(saving, ending, return_exceptions=True)
        if problem is not None:
            log.seek(0)
            why = f"{problem} {log.read().decode(errors='replace')}"
            advice = "" if image.hardware.processor == EMULATED else " If KVM is at fault, pass --emulate."
            raise SetupError(f"The new image did not boot: {one_line(storable(why), 1500)}{advice}")
    for name in ("agent", "monitor", "screen"):
        (image.folder / name).unlink(missing_ok=True)


async def _boot_and_save(image: Image) -> None:
    with (
        closing(await Monitor.open(image.folder / "monitor")) as monitor,
        closing(await Agent.open(image.folder / "agent")) as agent,
    ):
        await monitor.start()
        script = (_WAIT_FOR_DESKTOP if image.hardware.desktop else "") + _WARM_UP
        try:
            async with asyncio.timeout(BOOT_SECONDS):
                await agent.wait_until_it_answers()
                code = await agent.run(["/bin/sh", "-ec", script], BOOT_SECONDS)
        except TimeoutError:
            console = (await monitor.console())[-1000:]
            raise PeerError(f"it was not ready in {BOOT_SECONDS} s. Its console says: {console}") from None
        if code:
            raise PeerError(f"its Python or its desktop does not work (exit code {code}).")
        await _save(monitor, image.folder / RAM)


async def _save(monitor: Monitor, ram: Path) -> None:
    await monitor.call("stop")
    await monitor.call("migrate-set-parameters", {"max-bandwidth": 10**10})
    await monitor.call("migrate", {"uri": f"exec:cat >{RAM}.part && mv {RAM}.part {RAM}"})
    while (state := await monitor.call("query-migrate")).get("status") != "completed":
        if state.get("status") == "failed":
            raise PeerError(f"its RAM could not be saved: {state.get('error-desc')}")
        await asyncio.sleep(0.05)
    # QEMU is done before `cat` is.
    async with asyncio.timeout(BOOT_SECONDS):
        while not ram.exists():
            await asyncio.sleep(0.05)
