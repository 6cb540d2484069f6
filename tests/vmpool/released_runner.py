"""The runner of the first release, from this repository's history."""

import io
import subprocess
import zipfile

from guestyard_vmpool.runner.wire import seal, unseal
from tests.rig.basics import ROOT, until

RELEASE = "559b62f"


async def start_released_runner(channel):
    """Returns its generation."""
    tree = f"{RELEASE}:vmpool/guestyard_vmpool"
    command = ["git", "archive", "--format=zip", tree, "runner"]
    program = io.BytesIO(subprocess.check_output(command, cwd=ROOT))
    with zipfile.ZipFile(program, "a") as archive:
        archive.writestr("__main__.py", "from runner.serve import main\nmain()\n")
    folder = channel.paths.runner
    await channel.write(f"{folder}/runner.pyz", program.getvalue())
    await channel.start_python([f"{folder}/runner.pyz", folder, channel.paths.project])
    return (await until(lambda: _read(channel, "hello")))["generation"]


async def _read(channel, name):
    return unseal(await channel.read(f"{channel.paths.runner}/{name}", 2**20) or b"")


async def start_as_released(channel, call_id, generation, **request):
    """Sends a request as the release's worker did, and returns once the runner has taken it."""
    sealed = seal({"id": call_id, "generation": generation, **request})
    await channel.write(f"{channel.paths.runner}/inbox/{call_id}", sealed)
    await until(lambda: _read(channel, f"results/{call_id}"))
