import asyncio
import os
import shutil
import signal
from contextlib import suppress
from dataclasses import dataclass
from subprocess import PIPE

import pytest

from tests.rig.basics import need, processes_in
from tests.rig.deployment import GUESTYARD, clean_environment


@dataclass
class Finished:
    code: int
    out: str
    err: str


class Terminal:
    """Runs the command in an empty folder, with a temporary folder of its own."""

    def __init__(self, folder):
        self.folder = folder
        self.temporary = folder / "tmp"
        self.temporary.mkdir()
        self.environment = clean_environment(TMPDIR=str(self.temporary))
        self.command = GUESTYARD
        self.started = []

    async def start(self, *arguments, **changes):
        options = {"stdin": PIPE, "stdout": PIPE, "stderr": PIPE, "cwd": self.folder} | changes
        # Under nohup the command would inherit a deaf ear, which it respects.
        options["preexec_fn"] = lambda: signal.signal(signal.SIGHUP, signal.SIG_DFL)
        self.started.append(
            await asyncio.create_subprocess_exec(*self.command, *arguments, env=self.environment, **options)
        )
        return self.started[-1]

    async def run(self, *arguments, typed=b"", **changes):
        return await self.finish(await self.start(*arguments, **changes), typed)

    async def on_screen(self, *arguments):
        """What the command writes when its output is a terminal."""
        screen, device = os.openpty()
        self.environment["TERM"] = "xterm"
        process = await self.start(*arguments, stdout=device, stderr=device)
        os.close(device)
        process.stdin.close()
        shown = b""
        # Linux ends a terminal's output with an error.
        with open(screen, "rb", buffering=0) as file, suppress(OSError):
            while chunk := await asyncio.to_thread(file.read, 4096):
                shown += chunk
        await process.wait()
        return shown.decode()

    async def finish(self, process, typed=b""):
        process.stdin.write(typed)
        process.stdin.close()
        out, err = await process.communicate()
        return Finished(process.returncode, out.decode(), err.decode())

    def uninstall(self, *programs):
        """A PATH with what the tests use, but for these."""
        folder = self.folder / "bin"
        folder.mkdir()
        used = {"redis-server", "bwrap", "git", "id", "uname", "python3", "bash", "sleep"}
        for name in used - set(programs):
            (folder / name).symlink_to(shutil.which(name, path=f"/usr/bin:{os.environ['PATH']}"))
        self.environment["PATH"] = str(folder)

    def left_behind(self):
        return processes_in(self.temporary) + list(self.temporary.iterdir())


@pytest.fixture
async def terminal(tmp_path):
    need("bwrap"), need("redis-server")
    made = Terminal(tmp_path)
    yield made
    for process in made.started:
        if process.returncode is None:
            process.kill()
            await process.communicate()
