"""Reads saved work through the API, as its owner would. Each record says when its reading began and ended."""

import asyncio
import io
import subprocess
import tempfile
import time
from pathlib import Path

from guestyard.types.errors import ApiError
from tests.chaos.workload import work_in


async def note_files(history, client, job):
    """`job` was read just now. If it is not final, the files may be those of a later save."""
    began, work = time.time(), []
    if job.saved:
        with tempfile.TemporaryDirectory() as folder:
            await client.download_zip(job.id, Path(folder, "zip"))
            work = work_in(Path(folder, "zip"))
    facts = {"id": job.id, "state": job.state, "guest": job.guest and job.guest.id, "note": job.files_note}
    history.add("files", job=int(job.labels["number"]), began=began, work=work, **facts)
    return work


async def note_head(history, client, owner, project):
    began, commits, work = time.time(), [], []
    with tempfile.TemporaryDirectory() as folder:
        try:
            await client.download_project_bundle(project, Path(folder, "bundle"))
        except ApiError as error:
            # None of its jobs has saved yet, or else the checks will say that work is missing.
            if error.status != 404:
                raise
        else:
            commits, work = await asyncio.to_thread(_opened, folder)
    history.add("head", owner=owner, project=project, began=began, commits=commits, work=work)


def _opened(folder):
    """A bundle's commits, the newest first, and the work in the newest."""

    def git(*words):
        return subprocess.run(["git", *words], cwd=folder, check=True, capture_output=True).stdout

    git("clone", "--bare", "--template=", "bundle", "clone")
    archive = io.BytesIO(git("-C", "clone", "archive", "--format=zip", "HEAD"))
    return git("-C", "clone", "rev-list", "HEAD").decode().split(), work_in(archive)
