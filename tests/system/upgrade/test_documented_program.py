"""A program written from the release's docs goes on working, whether or not its client is upgraded."""

import asyncio
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from tests.rig.deployment import clean_environment, secret
from tests.rig.model_server import call, say, shell
from tests.system.upgrade.release import stop

pytestmark = [pytest.mark.slow, pytest.mark.timeout(300)]


async def test_before_and_after_the_upgrade(release, yard, model):
    task = model.script(
        call("ask_user", question="How?"), shell("wc -l < sales.csv > count.txt"), say("Two.")
    )
    environment = clean_environment(GUESTYARD_URL=yard.url, GUESTYARD_KEY=secret("author"))

    async def run_with(python):
        command = [python, Path(__file__).with_name("documented_program.py"), task]
        folder = tempfile.mkdtemp(dir=yard.folder)
        done = await asyncio.to_thread(
            subprocess.run, command, cwd=folder, env=environment, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stderr

    old = await release.start(yard)
    await run_with(release.python)
    await stop(*old)
    await yard.start()
    await run_with(release.python)
    await run_with(sys.executable)
