"""The `commit` tool, and what the agent is told about its files."""

import json

from guestyard.types.jobs import Job
from guestyard.types.text import clip, storable
from guestyard.types.transcript import Call, Result
from guestyard_worker.saves.project_folder import ProjectFolder
from guestyard_worker.steps.handlers import Ending, Handler
from guestyard_worker.tools.tool import Tool


class Commit(Tool):
    name = "commit"
    description = "Save the project folder now, at a milestone. It is saved at the end anyway."
    risk = "write"

    message: str = ""


class CommitHandler(Handler[Commit]):
    def __init__(self, folder: ProjectFolder) -> None:
        self._folder = folder

    async def perform(self, tool: Commit, call: Call, *, resumed: bool) -> Ending:
        message = clip(storable(tool.message).strip(), 2000) or "Save the work so far"
        result = await self._folder.save(message)
        return [
            Result(call_id=call.call_id, status="ok" if result.is_whole else "failed", output=result.line)
        ]


def about_files(job: Job) -> str:
    parts = []
    if job.source and job.source.git:
        parts.append("The project folder is a clone of the user's repository.")
    elif job.source:
        parts.append("The project folder holds the user's own files.")
    if job.files:
        names = json.dumps([file.name for file in job.files], ensure_ascii=False)
        parts.append(f"The user's files are in the project folder: {names[1:-1]}.")
    return " ".join(parts)
