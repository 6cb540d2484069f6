"""The first step, which the service takes for the agent. A small model would act on what it guesses."""

import re
from collections.abc import Sequence

from guestyard.types.jobs import Job
from guestyard.types.text import storable
from guestyard.types.transcript import Reply, ToolCall
from guestyard_vmpool.link.overview import FolderEntry
from guestyard_worker.agent.guidance.task_words import forbids_a_look, is_about_a_fault, names, names_a_file
from guestyard_worker.tools.commands import Shell
from guestyard_worker.tools.files import ReadFile

MAX_FILES = 3
# A job with fewer steps has none to spare.
FEWEST_STEPS = 4

# What is read goes to the model's server and into the job's events, so these are left to the agent.
_MAY_BE_SECRET = re.compile(
    r"(?:^|/)(?:\.|id_)|\.(?:env|pem|tfvars)\b|auth|cred|key|passw|secret|token", re.IGNORECASE
)
# A file that the task does not name may be of any use, and settings often hold passwords.
_SOURCE_OR_TEXT = re.compile(r"\.(?:c|cpp|css|csv|go|h|html|java|js|md|py|rb|rs|rst|sql|ts|tsv|txt)$")


def first_look(job: Job, entries: Sequence[FolderEntry]) -> list[Reply]:
    """Reads the short files that the task is about, and shows how a fault fails the first check."""
    task = job.task or ""
    calls = [
        # The tool would take a leading ~ for the home folder.
        ToolCall(name=ReadFile.name, arguments={"path": "./" * path.startswith("~") + storable(path)})
        for path in _files_to_read(task, entries)
    ]
    if job.checks and is_about_a_fault(task) and not job.plan:
        # It comes first: right after a command, a small model tries to edit with the shell, and badly.
        calls.insert(0, ToolCall(name=Shell.name, arguments={"command": job.checks[0]}))
    is_taken = calls and job.limits.steps >= FEWEST_STEPS and not forbids_a_look(task)
    return [Reply(calls=calls, model=job.model, by_service=True)] if is_taken else []


def _files_to_read(task: str, entries: Sequence[FolderEntry]) -> list[str]:
    """None of them if it is not clear which ones matter."""
    files = [entry for entry in entries if entry.size is not None]
    visible = [file for file in files if "/." not in f"/{file.name}"]
    named = [file for file in files if names(task, file.name) or names(task, file.name.rpartition("/")[2])]
    chosen = (
        named
        or [file for file in visible if "/" in file.name and names(task, file.name.rpartition("/")[0])]
        or ([] if names_a_file(task) else visible)
    )
    wanted = named or [file for file in chosen if _SOURCE_OR_TEXT.search(file.name)]
    paths = [file.name for file in wanted if file.is_short_text and not _MAY_BE_SECRET.search(file.name)]
    return paths if len(chosen) <= MAX_FILES else []
