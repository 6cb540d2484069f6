"""The repository in a save's project folder, on which the save's own commit builds. Blocks."""

import shutil
import tempfile
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from guestyard.saves.git import Git, GitRefusedError
from guestyard.saves.pack import object_id
from guestyard.saves.records import LINK, Entry, Repository
from guestyard.saves.shallow import made_whole
from guestyard.saves.trees import TreeFile, list_tree, read_blob
from guestyard.types.references import References

# Flaws that old, honest histories have. Any other, such as a path into `.git`, keeps a repository out.
_HARMLESS = (
    *("badDate", "badDateOverflow", "badEmail", "badFilemode", "badName", "badTagName", "badTimezone"),
    *("missingEmail", "missingNameBeforeEmail", "missingSpaceBeforeDate", "missingSpaceBeforeEmail"),
    *("missingTaggerEntry", "zeroPaddedDate", "zeroPaddedFilemode"),
)
_STRICTLY = "--strict=" + ",".join(f"{flaw}=ignore" for flaw in _HARMLESS)
_MOST_UNSAVED_BYTES = 2**20
_MOST_CONVERTED_BYTES = 2**22


@dataclass(frozen=True)
class Checkout:
    git: Git
    # Those of a shallow clone name copies of its commits, and `commit` is a copy too.
    references: References
    commit: str | None
    tree: str | None
    files: list[TreeFile]

    def converted(self, entries: Iterable[Entry]) -> Iterator[TreeFile]:
        """The commit's files from which these differ only by a CRLF that .gitattributes lets git undo."""
        saved = {entry.path: entry for entry in entries}
        suspects = {
            file.raw_path: file
            for file in self.files
            if (entry := saved.get(file.path))
            and entry.mode == file.mode != LINK
            and file.size < entry.content.size <= min(2 * file.size, _MOST_CONVERTED_BYTES)
        }
        if not (suspects and any(file.raw_path.endswith(b".gitattributes") for file in self.files)):
            return
        self.git.run("read-tree", str(self.commit))
        asked = [b"\0".join([*suspects, b""])]
        rows = self.git.run("check-attr", "--cached", "--stdin", "-z", "text", "eol", given=asked).split(
            b"\0"
        )
        with self.git.talk("cat-file", "--batch") as (requests, replies):
            for path, text, eol in zip(rows[0::6], rows[2::6], rows[5::6], strict=False):
                if text in (b"set", b"auto") or (text != b"unset" and eol in (b"crlf", b"lf")):
                    file = suspects[path]
                    content = b"".join(read_blob(requests, replies, file)).replace(b"\n", b"\r\n")
                    if object_id("blob", content) == saved[file.path].content.oid:
                        yield file

    def includes(self, commit: str) -> bool:
        return (
            self.git.run("merge-base", commit, str(self.commit), fine=(0, 1, 128)).decode().strip() == commit
        )


class Checkouts:
    """Checks each pack of a job's repository once, however many saves have it."""

    def __init__(self, scratch: Path, most_files: int, most_bytes: int) -> None:
        self._scratch = scratch
        self._most_files, self._most_bytes = most_files, most_bytes
        self._git: Git | None = None
        self._checked: list[str] = []

    def open(self, repository: Repository, read: Callable[[str], Iterable[bytes]]) -> Checkout | None:
        """None if git finds fault with it. It came from a guest, so it may be anything."""
        try:
            return self._open(repository, read)
        except GitRefusedError:
            return None

    def _open(self, repository: Repository, read: Callable[[str], Iterable[bytes]]) -> Checkout:
        references, packs = repository.references, [pack.name for pack in repository.packs]
        git = self._git if self._git and packs[: len(self._checked)] == self._checked else self._start_over()
        (git.folder / "shallow").write_text("".join(f"{commit}\n" for commit in references.shallow))
        for name in packs[len(self._checked) :]:
            git.run("index-pack", "--stdin", _STRICTLY, given=read(name))
            self._checked.append(name)
        branches = {oid for name, oid in references.refs.items() if name.startswith("refs/heads/")}
        commits = [f"{oid}^{{commit}}" for oid in (*branches, references.commit) if oid]
        asked = "".join(f"{each}\n" for each in (*references.tips, *commits)).encode()
        git.run("rev-list", "--quiet", "--objects", "--stdin", given=[asked])
        if references.shallow:
            references = made_whole(git, references, self._most_bytes)
        if not references.commit:
            return Checkout(git, references, None, None, [])
        commit, tree = (
            git.run("rev-parse", f"{references.commit}^{{commit}}", f"{references.commit}^{{tree}}")
            .decode()
            .split()
        )
        files = list_tree(git, commit, self._most_files)
        if sum(len(file.raw_path) + 64 for file in files if not file.can_be_saved) > _MOST_UNSAVED_BYTES:
            raise GitRefusedError("The commit holds too much that a save cannot.")
        return Checkout(git, references, commit, tree, files)

    def _start_over(self) -> Git:
        if self._git:
            shutil.rmtree(self._git.folder)
        self._git, self._checked = Git(Path(tempfile.mkdtemp(dir=self._scratch))), []
        self._git.create()
        # A small pack can describe an object of any size.
        self._git.environment["GIT_ALLOC_LIMIT"] = str(self._most_bytes)
        return self._git
