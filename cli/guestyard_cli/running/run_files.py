"""The files of one `run`: what it sends before the job, and what it takes back afterwards."""

import tempfile
from collections.abc import Awaitable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from rich.text import Text

from guestyard.client.async_client import AsyncClient
from guestyard.client.local.files import explained, open_to_upload
from guestyard.client.local.packing import SourceLimits
from guestyard.settings import Settings
from guestyard.types.errors import ApiError, GuestyardError
from guestyard.types.jobs import Job
from guestyard.types.spec import InputFile
from guestyard_cli.display.follow import succeeded
from guestyard_cli.display.progress import upload_bar
from guestyard_cli.display.terminal import notice, plain
from guestyard_cli.running import taking
from guestyard_cli.running.job_access import JobAccess


@dataclass
class Taken:
    """Printed after the report. Nothing is printed sooner, because the terminal may be gone."""

    lines: list[Text] = field(default_factory=list)
    is_complete: bool = True

    async def attempt(self, job: JobAccess, step: Awaitable[str | None]) -> None:
        try:
            if said := await step:
                self.lines.append(plain(said))
        except GuestyardError as error:
            self.is_complete = False
            self.lines.append(plain(str(error), "red"))
            if not isinstance(error, taking.NotAppliedError):
                self.lines.append(
                    plain(f"To fetch the job's files: {job.command('files', '--out', 'FOLDER')}")
                )


@dataclass
class RunFiles:
    folder: Path | None
    follows: str | None
    inputs: Sequence[Path]
    out: Path | None
    apply: bool
    branch: str | None
    # For the commands that are suggested afterwards.
    options: tuple[str, ...]
    # These two are set by `send`.
    source: InputFile | None = field(default=None, init=False)
    uploads: list[InputFile] = field(default_factory=list, init=False)
    _limits: SourceLimits = field(default_factory=SourceLimits, init=False)
    _private: list[Path] = field(default_factory=list, init=False)

    @property
    def work_tree(self) -> Path | None:
        return self.folder or (Path() if self.apply else None)

    def check(self) -> None:
        """Before the job starts, so that none is run whose files have nowhere to go."""
        for path in self.inputs:
            open_to_upload(path).close()
        if self.folder and not self.folder.is_dir():
            open_to_upload(self.folder).close()
        if self.apply or (self.follows and self.folder):
            taking.check_target(self.folder or Path(), self.branch)
        if self.follows and self.folder:
            notice(f"The job starts from the files of {self.follows}. --dir only says where its change goes.")
        if self.out:
            with explained("write in", self.out):
                self.out.mkdir(parents=True, exist_ok=True)
                tempfile.TemporaryFile(dir=self.out).close()

    def configure(self, settings: Settings, config: Path | None) -> None:
        files = settings.files
        self._limits = SourceLimits(files.upload_mb, files.job_mb, files.job_files)
        # No key of the service may enter a guest, and `init` and `up` write theirs in the current folder.
        self._private = [config or Path("guestyard.toml"), settings.data_dir / "key"]

    async def send(self, client: AsyncClient) -> None:
        source = None if self.follows else self.folder
        if not (source or self.inputs):
            return
        with upload_bar() as on_progress:
            if source:
                self.source = await client.upload_source(
                    source,
                    limits=self._limits,
                    private=self._private,
                    on_progress=on_progress,
                    on_note=notice,
                )
            self.uploads = [await client.upload(path, on_progress=on_progress) for path in self.inputs]

    async def take_back(self, client: AsyncClient, job: Job, is_embedded: bool) -> Taken:
        access, taken = JobAccess(client, job.id, is_embedded, self.options), Taken()
        target = self.folder or Path()
        if self.apply and succeeded(job):
            await taken.attempt(access, taking.apply_change(access, target, self.branch))
        elif self.apply or (not self.out and (self.folder or await _began_with_a_source(client, job))):
            if self.apply:
                why = "was not accepted" if job.outcome == "done" else "did not succeed"
                taken.lines.append(plain(f"Nothing was applied, because the job {why}.", "yellow"))
            if job.saved:
                place = target if target.is_dir() else None
                await taken.attempt(access, taking.describe_change(access, place, self.branch))
        elif is_embedded and job.saved and not self.out:
            await taken.attempt(access, taking.keep_in_new_folder(access))
        if self.out:
            await taken.attempt(access, taking.write_files(access, self.out))
        return taken


async def _began_with_a_source(client: AsyncClient, job: Job) -> bool:
    while job.follows and not job.source:
        try:
            job = await client.get(job.follows)
        except ApiError:
            # The first job has expired. A summary is the safe choice, since it writes nothing.
            return True
    return job.source is not None
