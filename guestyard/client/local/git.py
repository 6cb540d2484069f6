"""Runs git on the user's machine: in the user's repository, or in a scratch one. Every call blocks."""

import os
import subprocess
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import IO

from guestyard.types.errors import SetupError

_CHUNK_BYTES = 2**16
# Set when we run from a git hook or alias, where they would point git at another repository.
_LOCATIONS = (
    "GIT_DIR",
    "GIT_WORK_TREE",
    "GIT_COMMON_DIR",
    "GIT_INDEX_FILE",
    "GIT_PREFIX",
    "GIT_NAMESPACE",
    "GIT_OBJECT_DIRECTORY",
    "GIT_ALTERNATE_OBJECT_DIRECTORIES",
)
# Reading a repository must not write in it, start a daemon or reach a remote.
_READ_ONLY = {"GIT_OPTIONAL_LOCKS": "0", "GIT_NO_LAZY_FETCH": "1", "GIT_NO_REPLACE_OBJECTS": "1"}
_COMMAND = ("git", "-c", "core.fsmonitor=false")
_NO_SETTINGS = {"GIT_CONFIG_NOSYSTEM": "1", "GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_COUNT": "0"}
# This outranks every .gitattributes, so git takes each file byte for byte.
_NO_CONVERSIONS = "* -text -eol -filter -ident -working-tree-encoding\n"


class GitFailedError(SetupError):
    def __init__(self, command: str, output: str) -> None:
        super().__init__(f"git {command} failed: {output}")
        self.output = output


@dataclass(frozen=True)
class Git:
    folder: Path
    variables: Mapping[str, str] = field(default_factory=dict)

    def with_variables(self, **variables: str) -> "Git":
        return replace(self, variables={**self.variables, **variables})

    def run(self, *arguments: str, stdin: bytes | IO[bytes] = b"") -> bytes:
        with self._started(arguments, stdin) as output:
            return output.read()

    def text(self, *arguments: str, stdin: bytes = b"") -> str:
        return os.fsdecode(self.run(*arguments, stdin=stdin)).removesuffix("\n")

    def lines(self, *arguments: str) -> list[str]:
        return os.fsdecode(self.run(*arguments)).split("\n")[:-1]

    def entries(self, command: str, *arguments: str) -> list[str]:
        """The output of a command that takes -z."""
        return os.fsdecode(self.run(command, "-z", *arguments)).split("\0")[:-1]

    def ask(self, *arguments: str) -> str | None:
        """For a command that says no by failing."""
        try:
            return self.text(*arguments)
        except GitFailedError:
            return None

    def stream(self, *arguments: str, stdin: bytes = b"") -> Iterator[bytes]:
        """The output in chunks. Git is killed if the reader stops early."""
        with self._started(arguments, stdin) as output:
            while chunk := output.read(_CHUNK_BYTES):
                yield chunk

    @contextmanager
    def _started(self, arguments: tuple[str, ...], stdin: bytes | IO[bytes]) -> Iterator[IO[bytes]]:
        inherited = {name: value for name, value in os.environ.items() if name not in _LOCATIONS}
        with tempfile.TemporaryFile() as given, tempfile.TemporaryFile() as complaints:
            if isinstance(stdin, bytes):
                given.write(stdin)
                stdin = given
            stdin.seek(0)
            try:
                process = subprocess.Popen(
                    [*_COMMAND, *arguments],
                    cwd=self.folder,
                    env={**inherited, **_READ_ONLY, "LC_ALL": "C", **self.variables},
                    stdin=stdin,
                    stdout=subprocess.PIPE,
                    stderr=complaints,
                )
            except OSError as error:
                raise SetupError(f"Cannot run git in {self.folder}: {error}. Is git installed?") from None
            with process:
                assert process.stdout
                try:
                    yield process.stdout
                except BaseException:
                    process.kill()
                    raise
            if process.returncode:
                complaints.seek(0)
                raise GitFailedError(arguments[0], complaints.read().decode(errors="replace").strip())


@dataclass(frozen=True)
class Repository:
    """The repository whose work tree holds a folder. `git` runs in that folder."""

    git: Git
    # From the top of the work tree to the folder, with a slash at the end. Empty at the top.
    prefix: str

    @classmethod
    def around(cls, folder: Path) -> "Repository | None":
        git = Git(folder)
        try:
            inside, _, prefix = git.text("rev-parse", "--is-inside-work-tree", "--show-prefix").partition(
                "\n"
            )
        except GitFailedError as error:
            if "not a git repository" in error.output:
                return None
            raise
        if inside != "true":
            raise SetupError(f"{folder} holds git's own data, not a work tree. Name a clone or a bundle.")
        return cls(git, prefix)

    @property
    def head(self) -> str | None:
        """None before the first commit."""
        return self.git.ask("rev-parse", "--quiet", "--verify", "HEAD^{commit}")

    @property
    def is_shallow(self) -> bool:
        return self.git.text("rev-parse", "--is-shallow-repository") == "true"

    @property
    def object_format(self) -> str:
        return self.git.text("rev-parse", "--show-object-format")

    def path_of(self, name: str) -> Path:
        """A file of .git, wherever a linked work tree or a submodule keeps it."""
        return (self.git.folder / self.git.text("rev-parse", "--git-path", name)).resolve()


@contextmanager
def scratch_repository(borrowing: Repository | None = None) -> Iterator[Git]:
    """A bare repository with none of the user's settings. It can read the objects of `borrowing`."""
    with tempfile.TemporaryDirectory(prefix="guestyard-") as name:
        folder = Path(name).resolve()
        git = Git(folder, {"GIT_DIR": str(folder), **_NO_SETTINGS})
        object_format = borrowing.object_format if borrowing else "sha1"
        git.run("init", "--quiet", "--bare", "--template=", f"--object-format={object_format}")
        (folder / "info").mkdir()
        (folder / "info/attributes").write_text(_NO_CONVERSIONS)
        if borrowing:
            (folder / "objects/info/alternates").write_bytes(bytes(borrowing.path_of("objects")) + b"\n")
            if borrowing.is_shallow:
                (folder / "shallow").write_bytes(borrowing.path_of("shallow").read_bytes())
        yield git
