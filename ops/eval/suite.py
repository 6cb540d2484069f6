"""The tasks, and how one is run and judged."""

import secrets
import shlex
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from guestyard import AsyncClient, Job, Reason, State
from guestyard.types.errors import SetupError

CHECK_SECONDS = 30


@dataclass(frozen=True)
class Task:
    name: str
    task: str
    check: str
    solution: str
    setup: str = "true"
    checks: list[str] = field(default_factory=list)

    def setup_script(self) -> str:
        return f"set -e\n{self.setup}"

    def check_script(self, report: str) -> str:
        return f"set -e\nREPORT={shlex.quote(report)}\n{self.check}"


@dataclass(frozen=True)
class Trial:
    job: Job
    passed: bool


def load_tasks() -> dict[str, Task]:
    tables = tomllib.loads(Path(__file__).with_name("tasks.toml").read_text("utf-8"))
    return {name: Task(name, **table) for name, table in tables.items()}


async def try_task(client: AsyncClient, task: Task, limits: Mapping[str, float]) -> Trial:
    """Three jobs on one project, so that the agent's guest never holds the set-up or the check."""
    project = f"eval-{secrets.token_hex(6)}"

    async def ended(job: Job) -> Job:
        return await client.wait(job.id)

    setup = await ended(await client.submit(script=task.setup_script(), project=project))
    if setup.state is not State.DONE:
        raise SetupError(f"The set-up of {task.name} failed: {setup.report}")
    job = await ended(
        await client.submit(task.task, project=project, checks=task.checks, unattended=True, limits=limits)
    )
    # A failed job's report quotes its last outputs, which may hold an answer that the model never gave.
    script = task.check_script((job.report or "") if job.state is State.DONE else "")
    check = await ended(
        await client.submit(script=script, project=project, limits={"seconds": CHECK_SECONDS})
    )
    if check.reason not in (Reason.COMPLETED, Reason.SCRIPT_FAILED, Reason.TIME_LIMIT):
        raise SetupError(f"The check of {task.name} could not run: {check.report}")
    return Trial(job, passed=check.reason is Reason.COMPLETED)
