"""Runs git for the runner, apart from any configuration, and sets git's defaults for commands."""

from __future__ import annotations

import os
import shutil
import subprocess
import threading
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Iterator, cast

from .archive import BLOCK_BYTES
from .system import system

# Git that is silent for this long is stuck, for example on a pipe among a repository's files.
SILENCE_SECONDS = 240

# A guest may have little memory, and a sandbox few threads.
_SETTINGS = (
    "core.bigFileThreshold=16m",
    "core.packedGitWindowSize=16m",
    "core.packedGitLimit=64m",
    "core.deltaBaseCacheLimit=32m",
    "core.commitGraph=false",
    "core.protectNTFS=false",
    "pack.windowMemory=32m",
    "pack.deltaCacheSize=32m",
    "pack.threads=1",
)
_ENVIRONMENT = {
    "GIT_CONFIG_NOSYSTEM": "1",
    "GIT_ATTR_NOSYSTEM": "1",
    "GIT_DEFAULT_HASH": "sha1",
    "GIT_DEFAULT_REF_FORMAT": "files",
}
# The machine's own system file comes last, so that an image's settings win over these.
_DEFAULTS = """\
[user]
\tname = Guestyard agent
\temail = agent@guestyard.invalid
[safe]
\tdirectory = *
[core]
\tpager = cat
\teditor = true
[init]
\tdefaultBranch = main
\tdefaultRefFormat = files
[include]
\tpath = "{system_file}"
"""
_writing_defaults = threading.Lock()


class GitError(Exception):
    """Git is missing, or failed."""


def find_git() -> str | None:
    # Not shutil.which, which on Windows looks in the project folder first.
    name = "git.exe" if os.name == "nt" else "git"
    folders = filter(os.path.isabs, system.search_path().split(os.pathsep))
    return next(filter(None, (shutil.which(os.path.join(folder, name)) for folder in folders)), None)


def _system_file() -> str:
    if os.name != "nt":
        return "/etc/gitconfig"
    program = find_git() or "C:/Program Files/Git/cmd/git.exe"
    return (Path(program).parent.parent / "etc" / "gitconfig").as_posix()


def command_defaults(runner: Path) -> dict[str, str]:
    """The variables that give a command's git its defaults, below all that the agent may configure."""
    path = runner / "gitconfig"
    with _writing_defaults, suppress(OSError):
        if not path.exists():
            path.write_bytes(_DEFAULTS.format(system_file=_system_file()).encode())
    return {"GIT_CONFIG_SYSTEM": str(path)}


class Git:
    """Naming the git folder outright also skips git's search for it, and its check of the owner."""

    def __init__(self, git_folder: str, work_tree: str = ".", **variables: str) -> None:
        # Without a home, git finds no global configuration.
        unwanted = ("GIT_", "HOME", "XDG_CONFIG_HOME")
        inherited = {name: value for name, value in os.environ.items() if not name.startswith(unwanted)}
        own = {"GIT_DIR": os.path.abspath(git_folder), "HOME": os.path.abspath(f"{git_folder}/no-home")}
        self._environment = {**inherited, **_ENVIRONMENT, **own, **variables}
        self._work_tree = work_tree

    def start(self, *arguments: str) -> subprocess.Popen[bytes]:
        program = find_git()
        if program is None:
            raise GitError("This machine has no git.")
        try:
            return subprocess.Popen(
                [program, *(word for setting in _SETTINGS for word in ("-c", setting)), *arguments],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
                env=self._environment,
                cwd=self._work_tree,
                creationflags=system.NO_WINDOW,
            )
        except OSError as error:
            raise GitError(str(error)) from None

    def run(self, *arguments: str, given: bytes = b"", fine: tuple[int, ...] = (0,)) -> bytes:
        return finish(self.start(*arguments), given, fine)

    def stream(self, *arguments: str, given: bytes) -> Iterator[bytes]:
        """The output of a command that reads all of its input first. Closing this kills git."""
        process = self.start(*arguments)
        requests, replies = cast(IO[bytes], process.stdin), cast(IO[bytes], process.stdout)
        try:
            with _watched(process), suppress(OSError), requests:
                requests.write(given)
            while True:
                with _watched(process):
                    block = replies.read(BLOCK_BYTES)
                if not block:
                    break
                yield block
            if process.wait():
                raise GitError(f"git {arguments[0]} failed.")
        finally:
            abandon(process)


@contextmanager
def _watched(process: subprocess.Popen[bytes]) -> Iterator[None]:
    timer = threading.Timer(SILENCE_SECONDS, process.kill)
    timer.daemon = True
    timer.start()
    try:
        yield
    finally:
        timer.cancel()


def finish(process: subprocess.Popen[bytes], given: bytes = b"", fine: tuple[int, ...] = (0,)) -> bytes:
    """Gives git the end of its input, and returns its output. `fine` are the exit codes of success."""
    try:
        output = process.communicate(given, SILENCE_SECONDS)[0]
    except (subprocess.TimeoutExpired, OSError):
        abandon(process)
        raise GitError("git did not finish.") from None
    if process.returncode not in fine:
        raise GitError("git failed.")
    return output


def abandon(process: subprocess.Popen[bytes]) -> None:
    process.kill()
    process.wait()
    for pipe in filter(None, (process.stdin, process.stdout)):
        with suppress(OSError):
            pipe.close()
