"""Runs git on a bare repository of our own, with none of this machine's settings. Every call blocks."""

import os
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, cast

import structlog

from guestyard.errors import GuestyardError

log = structlog.get_logger()

PROGRAM = "git"
AUTHOR, EMAIL = "Guestyard", "guestyard@localhost"
_SETTINGS = {
    "core.hooksPath": os.devnull,
    "core.attributesFile": os.devnull,
    "gc.auto": "0",
    # These keep git's memory small whatever the size of a file.
    "core.bigFileThreshold": "4m",
    "core.packedGitWindowSize": "4m",
    "core.packedGitLimit": "16m",
    "core.deltaBaseCacheLimit": "16m",
    "pack.windowMemory": "16m",
    "pack.threads": "1",
    "core.compression": "1",
    "fastimport.unpackLimit": "0",
}
_ENVIRONMENT = {
    "GIT_CONFIG_NOSYSTEM": "1",
    "GIT_CONFIG_GLOBAL": os.devnull,
    "GIT_ATTR_NOSYSTEM": "1",
    "GIT_TERMINAL_PROMPT": "0",
    "GIT_AUTHOR_NAME": AUTHOR,
    "GIT_AUTHOR_EMAIL": EMAIL,
    "GIT_COMMITTER_NAME": AUTHOR,
    "GIT_COMMITTER_EMAIL": EMAIL,
    "LC_ALL": "C",
}


class GitError(GuestyardError):
    """Git is missing, or failed. `output` is what it said, which is not for a job's owner."""

    def __init__(self, message: str, output: str = "") -> None:
        super().__init__(message)
        self.output = output


class Git:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        own = {"PATH": os.environ.get("PATH", os.defpath), "GIT_DIR": str(folder)}
        self.environment = _ENVIRONMENT | own

    def command(self, *arguments: str) -> list[str]:
        settings = (word for name, value in _SETTINGS.items() for word in ("-c", f"{name}={value}"))
        return [PROGRAM, *settings, *arguments]

    def create(self) -> None:
        self.run("init", "--quiet", "--bare", "--template=", "--object-format=sha1")

    def run(self, *arguments: str) -> bytes:
        with self.talk(*arguments) as (requests, replies):
            requests.close()
            return replies.read()

    @contextmanager
    def talk(self, *arguments: str) -> Iterator[tuple[IO[bytes], IO[bytes]]]:
        """Its standard input and output. It is killed if the block fails."""
        with tempfile.TemporaryFile() as complaints, self._start(arguments, complaints) as process:
            requests, replies = cast(IO[bytes], process.stdin), cast(IO[bytes], process.stdout)
            try:
                # Git has failed, and says why below.
                with suppress(BrokenPipeError):
                    yield requests, replies
            except BaseException:
                process.kill()
                raise
            finally:
                with suppress(BrokenPipeError):
                    requests.close()
            if process.wait():
                complaints.seek(0)
                output = complaints.read(2000).decode(errors="replace")
                log.warning("git_failed", command=arguments[0], output=output)
                raise GitError(f"git {arguments[0]} failed. The worker's log has the cause.", output)

    def _start(self, arguments: tuple[str, ...], complaints: IO[bytes]) -> subprocess.Popen[bytes]:
        try:
            return subprocess.Popen(
                self.command(*arguments),
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=complaints,
                env=self.environment,
                cwd=self.folder.parent,
                # Ctrl-C in the worker's terminal is for the worker.
                start_new_session=True,
            )
        except FileNotFoundError as error:
            if error.filename != PROGRAM:
                raise
            raise GitError("The worker has no git, with which it keeps files. Install git there.") from None
