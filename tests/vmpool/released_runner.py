"""The runner of the first release, from this repository's history."""

import asyncio
import io
import subprocess
import zipfile

from tests.rig.basics import ROOT

RELEASE = "559b62f"


async def start_released_runner(channel):
    tree = f"{RELEASE}:vmpool/guestyard_vmpool"
    command = ["git", "archive", "--format=zip", tree, "runner"]
    program = io.BytesIO(subprocess.check_output(command, cwd=ROOT))
    with zipfile.ZipFile(program, "a") as archive:
        archive.writestr("__main__.py", "from runner.serve import main\nmain()\n")
    folder = channel.paths.runner
    await channel.write(f"{folder}/runner.pyz", program.getvalue())
    await channel.start_python([f"{folder}/runner.pyz", folder, channel.paths.project])
    while not await channel.read(f"{folder}/hello", 1):
        await asyncio.sleep(0.02)
