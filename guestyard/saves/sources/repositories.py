"""A bare repository of our own that takes a source's objects, and checks that its history is whole."""

import tempfile
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from guestyard.saves.git import Git, GitRefusedError
from guestyard.saves.sources.entries import MIB
from guestyard.settings.files import FileSettings
from guestyard.types.references import References


@dataclass(frozen=True)
class SourceRepository:
    # The folder that it belongs to, or "" for the project folder itself.
    path: str
    references: References
    git: Git


class UnreadableHistoryError(Exception):
    """The message says what is wrong with it, as in "its history is incomplete"."""


def new_repository(scratch: Path, limits: FileSettings) -> Git:
    git = Git(Path(tempfile.mkdtemp(dir=scratch)))
    # A few bytes of a pack can describe an object of any size, which git would build in memory.
    git.environment["GIT_ALLOC_LIMIT"] = str(max(limits.job_mb, 64) * MIB)
    git.create()
    return git


def add_pack(git: Git, blocks: Iterable[bytes]) -> None:
    try:
        with git.talk("index-pack", "--stdin") as (requests, replies):
            requests.writelines(blocks)
            requests.close()
            replies.read()
    # A fault of this machine's disk must not pass for the source's, which would drop a good history.
    except GitRefusedError as error:
        raise UnreadableHistoryError("git cannot read one of its packs") from error


def checked(git: Git, references: References) -> References:
    """Makes sure of every object that these reach, and writes the repository's `shallow` file."""
    types = _types(git, references.tips | set(references.shallow))
    branches = [target for name, target in references.refs.items() if name.startswith("refs/heads/")]
    if any(types[target] != "commit" for target in filter(None, [*branches, references.commit])):
        raise UnreadableHistoryError("a branch or HEAD names a commit that it does not hold")
    names = set(references.refs)
    if any(name[:end] in names for name in names for end, each in enumerate(name) if each == "/"):
        raise UnreadableHistoryError("the name of one branch or tag is the folder of another")
    shallow = sorted({commit for commit in references.shallow if types[commit] == "commit"})
    if shallow:
        (git.folder / "shallow").write_bytes(_lines(shallow))
    try:
        with git.talk("rev-list", "--objects", "--quiet", "--stdin") as (requests, _):
            requests.write(_lines(references.tips))
    except GitRefusedError as error:
        raise UnreadableHistoryError("its history is incomplete") from error
    return references.model_copy(update={"shallow": shallow})


def _types(git: Git, objects: set[str]) -> dict[str, str]:
    """Each object's type, or "missing"."""
    types = {}
    with git.talk("cat-file", "--batch-check=%(objectname) %(objecttype)") as (requests, replies):
        for each in objects:
            requests.write(_lines([each]))
            requests.flush()
            types[each] = replies.readline().decode().strip().partition(" ")[2]
    return types


def _lines(objects: Iterable[str]) -> bytes:
    return "".join(f"{each}\n" for each in objects).encode()
