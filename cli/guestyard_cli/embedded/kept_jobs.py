"""The records of embedded jobs, which later commands can read, apply and follow."""

import os
import time
from contextlib import suppress
from pathlib import Path

from pydantic import BaseModel, ValidationError

from guestyard.client.local.files import explained, replacing
from guestyard.settings import Settings
from guestyard.types.errors import SetupError
from guestyard.types.jobs import Job
from guestyard_cli.embedded.folders import state_folder


class KeptJob(BaseModel):
    job: Job
    # As Redis had it.
    record: dict[str, dict[str, str]]
    # The blob store that has its files.
    blobs: Path
    namespace: str
    expires_at: float
    # The process of the command that runs it, until the job's end is recorded.
    run_by: int | None = None

    @property
    def is_running(self) -> bool:
        with suppress(ProcessLookupError, PermissionError):
            if self.run_by:
                # The signal 0 only asks whether the process exists.
                os.kill(self.run_by, 0)
                return True
        return False

    @property
    def is_expired(self) -> bool:
        return self.expires_at <= time.time()


class KeptJobs:
    def __init__(self, settings: Settings) -> None:
        self.folder = state_folder(settings) / "runs"

    def put(self, kept: KeptJob) -> None:
        with replacing(self._path(kept)) as file:
            file.write(kept.model_dump_json().encode())

    def remove(self, kept: KeptJob) -> None:
        self._path(kept).unlink(missing_ok=True)

    def expired(self) -> list[KeptJob]:
        return [kept for kept in self._read("") if kept.is_expired]

    def unexpired(self, start: str = "") -> list[KeptJob]:
        """Those whose id starts like this, newest first."""
        found = (kept for kept in self._read(start) if not kept.is_expired)
        return sorted(found, key=lambda kept: kept.job.created_at, reverse=True)

    def find(self, start: str) -> KeptJob | None:
        found = self.unexpired(start.strip().lower()) if start.strip() else []
        if len(found) > 1:
            raise SetupError(f"The ids of {len(found)} jobs start with {start}. Give more of the id.")
        return found[0] if found else None

    def get(self, start: str) -> KeptJob:
        if kept := self.find(start):
            return kept
        raise SetupError(
            f"No embedded job in {self.folder} has the id {start}. It may have expired. "
            "For a job on a service, pass --url and --key, or set GUESTYARD_URL and GUESTYARD_KEY."
        )

    def line_of(self, kept: KeptJob) -> list[KeptJob]:
        """The job, the one that it follows, and so on."""
        line = [kept]
        while earlier := self.find(line[-1].job.follows or ""):
            line.append(earlier)
        return line

    def _path(self, kept: KeptJob) -> Path:
        return self.folder / "jobs" / f"{kept.job.id}.json"

    def _read(self, start: str) -> list[KeptJob]:
        found = []
        for path in self.folder.glob("jobs/*.json"):
            if path.name.startswith(start):
                # Another run may just have removed it, or a power cut may have left it empty.
                with explained("read", path), suppress(FileNotFoundError, ValidationError):
                    found.append(KeptJob.model_validate_json(path.read_bytes()))
        return found
