"""Programs of a user's, as real processes: the agent in the docs, and one that gets Ctrl-C."""

import asyncio
import json
import re
import signal
import sys
from subprocess import PIPE

import pytest

from tests.rig.basics import ROOT, processes_with, unique_sleep, until
from tests.rig.deployment import clean_environment, secret
from tests.rig.model_server import Raw


def whole_reply(**message):
    return Raw(json.dumps({"choices": [{"message": {"role": "assistant", **message}}]}).encode())


@pytest.mark.slow
async def test_an_outside_agent_takes_twenty_lines(yard, model):
    program = re.search(
        r"```python\n(.*?)```", (ROOT / "docs/how-to/bring-your-own-agent.md").read_text(), re.DOTALL
    )[1]
    function = {"name": "shell", "arguments": json.dumps({"command": "expr 6 '*' 7 | tee answer"})}
    task = model.script(
        whole_reply(content=None, tool_calls=[{"id": "a", "type": "function", "function": function}]),
        lambda request: whole_reply(content=request["messages"][-1]["content"]),
    )
    variables = {"GUESTYARD_URL": yard.url, "GUESTYARD_KEY": secret("alice"), "MODEL_URL": model.url}

    process = await asyncio.create_subprocess_exec(
        sys.executable, "-c", program, task, env=clean_environment(**variables, MODEL="m"), stdout=PIPE
    )
    assert (await process.communicate())[0] == b"ok, exit code 0\n42\n\n"
    assert (await yard.run(script="cat answer", project="demo")).report == "42"
    assert len(program.splitlines()) <= 20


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
