"""Has mini-swe-agent do a task, and brings its files into a project, to be judged like our agent's."""

import asyncio
import json
import os
import tempfile
from pathlib import Path

from guestyard import AsyncClient
from guestyard.settings import ModelSettings
from guestyard.types.errors import SetupError
from ops.eval.suite import Work, set_up
from ops.eval.tasks import Task


async def peer_agent(
    python: Path, model: ModelSettings, steps: int, client: AsyncClient, task: Task, project: str
) -> Work:
    """`python` is that of the peer's own environment."""
    request = {
        "api_base": model.base_url,
        "api_key": model.api_key.get_secret_value() if model.api_key else "none",
        "temperature": model.temperature,
        "max_tokens": model.max_tokens,
        "timeout": model.silence_seconds,
    }
    order = {
        "task": task.task,
        "setup": task.setup_script(),
        "steps": steps,
        "model": model.name,
        "request": request,
    }
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as name:
        folder = Path(name)
        # Otherwise it reads the user's own settings, and downloads a list of prices.
        isolated = {"MSWEA_GLOBAL_CONFIG_DIR": name, "LITELLM_LOCAL_MODEL_COST_MAP": "True"}
        process = await asyncio.create_subprocess_exec(
            *(python, "-P", Path(__file__).with_name("run_mini_swe_agent.py"), folder),
            env=os.environ | isolated,
            stdin=asyncio.subprocess.PIPE,
            stdout=asyncio.subprocess.DEVNULL,
            stderr=asyncio.subprocess.PIPE,
        )
        _, errors = await process.communicate(json.dumps(order).encode())
        if process.returncode:
            raise SetupError(f"The peer failed on {task.name}: {errors.decode(errors='replace')[-2000:]}")
        unpack = "mv work.tar /tmp && tar xf /tmp/work.tar"
        await set_up(client, task, project, unpack, files=[folder / "harness/work.tar"])
        return Work(**json.loads((folder / "work.json").read_bytes()))
