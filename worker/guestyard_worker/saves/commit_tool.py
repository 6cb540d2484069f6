"""The agent's side: the `commit` tool, and what it is told about its files."""

import json

from guestyard.jobs import Job
from guestyard.text import clip, storable
from guestyard.transcript import Call, Result
from guestyard_worker.agent.tool import Bench, Ending, Tool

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

    async def perform(self, bench: Bench, call: Call) -> Ending:
        message = clip(storable(self.message).strip(), 2000) or "Save the work so far"
        result = await bench.keeper.save(message)
        return [
            Result(call_id=call.call_id, status="ok" if result.is_whole else "failed", output=result.line)
        ]


def about_files(job: Job) -> str:
    """The same for every attempt, so that a model server's cache stays good."""
    parts = [_WHERE]
    if job.source:
        parts.append("The project folder holds the user's own files: look first.")
    elif job.project or job.starts_from or job.inherits:
        parts.append("The project folder may hold earlier work: look first.")
    if job.files:
        names = json.dumps([file.name for file in job.files], ensure_ascii=False)
        parts.append(f"The user's files are in the project folder: {names[1:-1]}.")
    return " ".join(parts)
