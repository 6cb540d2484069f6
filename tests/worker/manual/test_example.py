"""The agent in docs/own-agent.md, as a program of its own."""

import asyncio
import json
import re
import sys
from subprocess import PIPE

import pytest

from tests.rig.basics import ROOT
from tests.rig.deployment import clean_environment, secret
from tests.rig.model_server import Raw


def whole_reply(**message):
    return Raw(json.dumps({"choices": [{"message": {"role": "assistant", **message}}]}).encode())


@pytest.mark.slow
async def test_an_outside_agent_takes_twenty_lines(yard, model):
    program = re.search(r"```python\n(.*?)```", (ROOT / "docs/own-agent.md").read_text(), re.DOTALL)[1]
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
