"""What a save consists of.

saves/STORE/NAME.json.gz   its `Manifest`
saves/STORE/NAME.pack      a git pack of what is new in it: contents, pages of its index, trees and a commit
saves/STORE/NAME-N.pack    the objects that are new in one of its repositories

A store is a folder of saves that share their contents. A project has one, and so has a line of jobs with no
project. A save's id is STORE/NAME.
"""

import secrets
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from pydantic import BaseModel, Field

from guestyard.types.references import References
from guestyard.types.spec import Save
from guestyard.types.tolerance import Open

# As git writes them in a tree.
FILE, EXECUTABLE, LINK, FOLDER, SUBMODULE = "100644", "100755", "120000", "40000", "160000"
MAX_LINK_BYTES = 4096
_PROJECT_STORE = "project-"


def new_name() -> str:
    return secrets.token_hex(8)


def project_store(token: str) -> str:
    return _PROJECT_STORE + token


def is_project_store(store: str) -> bool:
    return store.startswith(_PROJECT_STORE)


def store_of(name: str) -> str:
    """Of a save's id or a pack's name."""
    return name.partition("/")[0]


def folders_of(path: str) -> list[str]:
    """For a/b/c, they are a and a/b."""
    folders, end = [], path.find("/")
    while end >= 0:
        folders.append(path[:end])
        end = path.find("/", end + 1)
    return folders


class Stored(NamedTuple):
    """Some content: its id in git, its size, and the offsets in a pack between which it lies deflated."""

    oid: str
    size: int
    pack: str
    start: int
    end: int


NO_CONTENT = Stored("", 0, "", 0, 0)


class Entry(NamedTuple):
    """A file, a symlink or an empty folder."""

    path: str
    mode: str
    content: Stored = NO_CONTENT
    # By a .gitignore, so it is in no commit and no diff. A file that holds a secret counts as ignored too.
    ignored: bool = False
    link: str | None = None

    @property
    def version(self) -> tuple[str, str]:
        return self.mode, self.content.oid


class GitPack(NamedTuple):
    name: str
    size: int


class Repository(BaseModel, extra="allow"):
    references: References
    packs: list[GitPack]


class HeldSecret(BaseModel):
    """A spelling of a secret's value that a save holds, and where."""

    name: str
    text: str = Field(repr=False)
    files: list[str] = []
    repositories: list[str] = []
    # In the commits of the saves before.
    in_history: bool = False

    @property
    def pair(self) -> tuple[str, str]:
        return self.name, self.text


class Details(BaseModel, extra="allow"):
    """Stored beside the contents, so that saves in which it is the same share it.

    Each save copies its parent's, so this and `Repository` keep the fields of a later version.
    """

    # By the folder that holds the `.git`, which is "" for the project folder.
    repositories: dict[str, Repository] = {}
    # What the commit has and a save cannot: submodules, and files with harmful names, and files whose line
    # ends git converts. Each is a mode and an id, by its path's bytes read as Latin-1.
    only_in_commit: dict[str, tuple[str, str]] = {}
    # Files that count as tracked although a .gitignore names them, and the repository's HEAD lacks them.
    tracked: list[str] = []
    # If the project folder's repository is a shallow clone: its references, to the copies that a bundle has.
    copies: References | None = None
    secrets: list[HeldSecret] = []
    # The files that count as ignored only because they hold one of those.
    ignored_for_secrets: list[str] = []

    @property
    def withheld(self) -> set[str]:
        """The paths of the files that hold a secret."""
        return {path for each in self.secrets for path in each.files}

    @property
    def history_size(self) -> int:
        return sum(pack.size for each in self.repositories.values() for pack in each.packs)


class Tip(NamedTuple):
    """The newest commit of a line of saves, and the repository's commit that it was made on."""

    commit: str
    tree: str
    checked_out: str | None


class Manifest(BaseModel):
    id: str
    parent: str | None
    job: str | None
    guest: str | None = None
    # It adds that job's uploads to its parent. The job's next save replaces it in the history.
    is_uploads: bool = False
    # The id of the last save that became a project's head on the way to this one.
    edition: str | None
    # What was left out of the job's source.
    source_note: str | None = None
    # Whether its details list any secrets, and what is withheld because of them.
    holds_secrets: bool = False
    withheld_note: str | None = None
    time: int
    files: int
    size: int
    # The bytes of this save and of those before it in its store.
    history_bytes: int
    # The files less the ignored ones, for a bundle and for Gitea.
    commit: str
    tree: str
    # Of the project folder's repository. Only one that git finds sound, and that holds no secret, enters
    # `commit`'s history.
    repository: Open[Literal["none", "sound", "apart", "withheld"]]
    checked_out: str | None
    # A timer made it, so the commit of the job's next save takes the place of this one's, after `settled`.
    is_interim: bool = False
    settled: Tip | None = None
    # The index, sorted by path, as the first path and the content of each page.
    pages: list[tuple[str, Stored]]
    details: Stored
    # The packs that `commit` needs, beyond those of the parent's.
    packs: list[str]
    # All stores that its files and history are in.
    stores: list[str]

    def tip_for(self, job: str | None) -> Tip | None:
        """What the commit of that job's next save follows."""
        return (
            self.settled
            if self.is_interim and job == self.job
            else Tip(self.commit, self.tree, self.checked_out)
        )

    @property
    def summary(self) -> Save:
        return Save(
            id=self.id, commit=self.commit, files=self.files, size=self.size, holds_secrets=self.holds_secrets
        )


@dataclass(frozen=True)
class Snapshot:
    """A save with its whole index read."""

    manifest: Manifest
    details: Details
    entries: dict[str, Entry] = field(repr=False)

    def shown(self, *, with_secrets: bool) -> "Snapshot":
        """For someone who gets the files that hold a secret like any others, or who does not get them."""
        entries, withheld = dict(self.entries), self.details.withheld
        for path in self.details.ignored_for_secrets:
            entries[path] = entries[path]._replace(ignored=False)
        kept = {path: each for path, each in entries.items() if with_secrets or path not in withheld}
        return Snapshot(self.manifest, self.details, kept)
