"""How an agent is given one task, and how its work is judged."""

import asyncio
import secrets
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from guestyard import AsyncClient, Job, Reason, State
from guestyard.types.errors import SetupError
from ops.eval.tasks import Task

CHECK_SECONDS = 30


@dataclass(frozen=True)
class Work:
    """What an agent did on a task. The task passes if its check passes with any of the reports."""

    reports: Sequence[str]
    steps: int
    tokens: int
    seconds: float
    ended: str
    transcript: str


@dataclass(frozen=True)
class Trial:
    task: Task
    work: Work
    passed: bool


# Does a task, and leaves its files in the project of the given name.
Agent = Callable[[AsyncClient, Task, str], Awaitable[Work]]


async def set_up(client: AsyncClient, task: Task, project: str, script: str, **more: Any) -> None:
    job = await _run(client, script=script, project=project, **more)
    if job.state is not State.DONE:
        raise SetupError(f"The project of {task.name} could not be filled: {job.report}")


async def our_agent(limits: Mapping[str, float], client: AsyncClient, task: Task, project: str) -> Work:
    await set_up(client, task, project, task.setup_script())
    options = {"checks": task.checks, "unattended": True, "network": "none", "limits": limits}
    job = await _run(client, task=task.task, project=project, **options)
    # A failed job's report quotes its last outputs, which may hold an answer that the model never gave.
    report = (job.report or "") if job.state is State.DONE else ""
    transcript = (await client.transcript(job.id)).model_dump_json(indent=1)
    ended = f"{job.reason}, {job.acceptance}"
    return Work([report], job.steps, job.usage.total_tokens, job.seconds, ended, transcript)


async def try_task(client: AsyncClient, agent: Agent, task: Task, transcripts: Path | None) -> Trial:
    """The check is a job of its own, so that the agent's guest never holds it."""
    project = f"eval-{secrets.token_hex(6)}"
    work = await agent(client, task, project)
    if transcripts:
        await asyncio.to_thread((transcripts / f"{task.name}.json").write_text, work.transcript, "utf-8")
    for report in work.reports if task.reads_report else [""]:
        script = task.check_script(report)
        check = await _run(client, script=script, project=project, limits={"seconds": CHECK_SECONDS})
        if check.reason is Reason.COMPLETED:
            return Trial(task, work, passed=True)
        if check.reason not in (Reason.SCRIPT_FAILED, Reason.TIME_LIMIT):
            raise SetupError(f"The check of {task.name} could not run: {check.report}")
    return Trial(task, work, passed=False)


async def _run(client: AsyncClient, **request: Any) -> Job:
    return await client.wait((await client.submit(**request)).id)
