"""Runs git on a bare repository of our own, with none of this machine's settings. Every call blocks."""

import errno
import os
import subprocess
import tempfile
import threading
from collections.abc import Container, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, cast

import structlog

from guestyard.types.errors import GuestyardError

log = structlog.get_logger()

PROGRAM = "git"
# Some input keeps git busy for ever, and the thread that waits for it cannot be cancelled.
LONGEST_SECONDS = 900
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
    "core.ignoreCase": "false",
}
_ENVIRONMENT = {
    "GIT_CONFIG_NOSYSTEM": "1",
    "GIT_CONFIG_GLOBAL": os.devnull,
    "GIT_ATTR_NOSYSTEM": "1",
    "GIT_NO_REPLACE_OBJECTS": "1",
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


class GitMissingError(GitError):
    """Trying again will not help."""


class GitRefusedError(GitError):
    """It found fault with its input, and not with the disk."""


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

    def run(self, *arguments: str, given: Iterable[bytes] = (), fine: Container[int] = (0,)) -> bytes:
        """Its output, for the input `given`. It has failed unless its exit code is `fine`."""
        with tempfile.TemporaryFile(dir=self.folder.parent) as output:
            self.run_into(output, *arguments, given=given, fine=fine)
            output.seek(0)
            return output.read()

    def run_into(
        self, output: IO[bytes], *arguments: str, given: Iterable[bytes] = (), fine: Container[int] = (0,)
    ) -> None:
        with self._running(arguments, output, fine) as process:
            cast(IO[bytes], process.stdin).writelines(given)

    @contextmanager
    def talk(self, *arguments: str) -> Iterator[tuple[IO[bytes], IO[bytes]]]:
        """Its standard input and output. It is killed if the block fails."""
        with self._running(arguments, subprocess.PIPE, (0,)) as process:
            yield cast(IO[bytes], process.stdin), cast(IO[bytes], process.stdout)

    @contextmanager
    def _running(
        self, arguments: tuple[str, ...], output: IO[bytes] | int, fine: Container[int]
    ) -> Iterator[subprocess.Popen[bytes]]:
        with tempfile.TemporaryFile() as complaints, self._start(arguments, output, complaints) as process:
            timer = threading.Timer(LONGEST_SECONDS, process.kill)
            timer.daemon = True
            timer.start()
            try:
                # Git has failed, and says why below.
                with suppress(BrokenPipeError):
                    yield process
            except BaseException:
                process.kill()
                raise
            finally:
                with suppress(BrokenPipeError):
                    cast(IO[bytes], process.stdin).close()
                process.wait()
                timer.cancel()
            if process.returncode not in fine:
                complaints.seek(0)
                raise _failure(arguments[0], complaints.read(2000).decode(errors="replace"))

    def _start(
        self, arguments: tuple[str, ...], output: IO[bytes] | int, complaints: IO[bytes]
    ) -> subprocess.Popen[bytes]:
        try:
            return subprocess.Popen(
                self.command(*arguments),
                stdin=subprocess.PIPE,
                stdout=output,
                stderr=complaints,
                env=self.environment,
                cwd=self.folder.parent,
                # Ctrl-C in the worker's terminal is for the worker.
                start_new_session=True,
            )
        except FileNotFoundError as error:
            if error.filename != PROGRAM:
                raise
            raise GitMissingError(
                "The service has no git, which it needs for this. Install git there."
            ) from None


def _failure(command: str, output: str) -> GitError:
    log.warning("git_failed", command=command, output=output)
    is_disk = any(os.strerror(number) in output for number in (errno.ENOSPC, errno.EDQUOT, errno.EIO))
    kind = GitError if is_disk or "Out of diskspace" in output else GitRefusedError
    return kind(f"git {command} failed. The service's log has the cause.", output)
