"""The `commit` tool, and what the agent is told about its files."""

import json

from guestyard.types.jobs import Job
from guestyard.types.text import clip, storable
from guestyard.types.transcript import Call, Result
from guestyard_worker.saves.project_folder import ProjectFolder
from guestyard_worker.steps.handlers import Ending, Handler
from guestyard_worker.tools.tool import Tool

# Names no place for scratch work: a small model would put its results there too, and they would be lost.
_WHERE = (
    "The user gets only the project folder, so give files relative paths. Keep scratch work outside it. "
    "Not saved: node_modules, virtual environments, and git's hooks and settings."
)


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
    """The same for every attempt, so that a model server's cache stays good."""
    parts = [_WHERE]
    if job.source and job.source.git:
        parts.append("The project folder is a clone of the user's repository: look first.")
    elif job.source:
        parts.append("The project folder holds the user's own files: look first.")
    elif job.project or job.starts_from or job.inherits:
        parts.append("The project folder may hold earlier work: look first.")
    if job.files:
        names = json.dumps([file.name for file in job.files], ensure_ascii=False)
        parts.append(f"The user's files are in the project folder: {names[1:-1]}.")
    return " ".join(parts)
