"""A user's program, as a real process, gets Ctrl-C."""

import asyncio
import signal
import sys
from subprocess import PIPE

import pytest

from tests.rig.basics import processes_with, unique_sleep, until
from tests.rig.deployment import clean_environment, secret


@pytest.mark.slow
async def test_ctrl_c_stops_the_command_and_ends_the_job_with_its_work_saved(yard):
    program = "import guestyard, os\nwith guestyard.Client() as c, c.guest() as g: g.run(os.environ['RUN'])"
    forever, marker = unique_sleep()
    variables = {"GUESTYARD_URL": yard.url, "GUESTYARD_KEY": secret("alice"), "RUN": f">made; {forever}"}
    process = await asyncio.create_subprocess_exec(
        sys.executable, "-c", program, env=clean_environment(**variables), stderr=PIPE
    )
    await until(lambda: processes_with(marker))

    process.send_signal(signal.SIGINT)
    assert (await process.communicate())[1].endswith(b"\nKeyboardInterrupt\n")
    (job,) = (await yard.client().jobs()).jobs
    end = await yard.final(job)
    assert (end.state, end.reason, end.saved.files, processes_with(marker)) == ("done", "completed", 1, [])
