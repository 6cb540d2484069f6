"""Checks a source's entries against the limits and against each other, and decides where each one goes."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

from guestyard.saves.sources.entries import MIB, Entry, EntryKind
from guestyard.saves.sources.errors import SourceError, damaged, printable, too_large, too_many_files
from guestyard.settings.files import FileSettings

# For what does not count as the job's files: the contents of .git folders, and macOS's metadata.
MOST_OTHER_ENTRIES = 100_000
_LONGEST_NAME = 4096


class Content(NamedTuple):
    # Which of the archive's entries has the bytes. Hard links share one.
    position: int
    kind: EntryKind
    size: int
    executable: bool
    tracked: bool


@dataclass(frozen=True)
class Layout:
    """Paths are relative to the project folder. Of several entries with one path, only the last is here."""

    contents: dict[str, Content]
    # Also those that have no entry of their own. None lies inside a .git folder.
    folders: set[str]


def most_entries(limits: FileSettings) -> int:
    return limits.job_files + MOST_OTHER_ENTRIES


def split_at_git(path: str) -> tuple[str, str] | None:
    """For a path inside a .git folder: the repository's own path, and the rest."""
    repository, found, rest = f"/{path}".partition("/.git/")
    return (repository[1:], rest) if found else None


def lay_out(entries: Iterable[Entry], limits: FileSettings, size: int = 0) -> Layout:
    """Reads no content, and stops at the first entry past a limit. `size` bytes are already spent."""
    survey = _Survey(limits, size)
    for position, entry in enumerate(entries):
        survey.add(position, entry)
    return survey.finish()


class _Survey:
    def __init__(self, limits: FileSettings, size: int) -> None:
        self._limits = limits
        self._size = size
        self._contents: dict[str, Content] = {}
        self._parents: set[str] = set()
        self._counted: set[str] = set()
        self._tops: set[str] = set()
        self._starts_with_subfolder = False

    def add(self, position: int, entry: Entry) -> None:
        path = _normalized(entry.name)
        content = Content(position, entry.kind, entry.size, entry.executable, entry.tracked)
        if entry.kind == "hard_link":
            content = self._earlier(entry.same_as)._replace(tracked=entry.tracked)
        self._size += content.size
        if self._size > self._limits.job_mb * MIB:
            raise too_large(self._limits)
        if position >= most_entries(self._limits):
            raise SourceError(
                f"The source has more than {most_entries(self._limits)} entries, with those in .git. "
                "Run `git gc` to pack the repository, and make the archive again."
            )
        if entry.kind == "metadata":
            return
        if not self._tops:
            # `tar -cf FILE ./app` starts with "./app", and `tar -cf FILE .` starts with ".".
            self._starts_with_subfolder = entry.kind == "folder" and bool(path) and not entry.tracked
        name = path if self._starts_with_subfolder else entry.name
        if name != ".DS_Store":
            self._tops.add(name.partition("/")[0])
        if path:
            self._contents[path] = content
            self._count(path)

    def _earlier(self, name: str) -> Content:
        content = self._contents.get(_normalized(name))
        if content is None or content.kind == "folder":
            raise damaged()
        return content

    def _count(self, path: str) -> None:
        if inside := split_at_git(path):
            path = f"{inside[0]}/.git".removeprefix("/")
            self._parents.add(path)
        if path.rpartition("/")[2] != ".git":
            self._counted.add(path)
        while (path := path.rpartition("/")[0]) and path not in self._parents:
            self._parents.add(path)
            self._counted.add(path)
        # The top folder, and a .DS_Store beside it, may yet be dropped.
        if len(self._counted) > self._limits.job_files + 2:
            raise too_many_files(self._limits)

    def finish(self) -> Layout:
        for path, content in self._contents.items():
            if content.kind != "folder" and path in self._parents:
                what = "a symlink" if content.kind == "link" else "a file"
                raise SourceError(
                    f"The source has entries beneath '{printable(path)}', which is {what}. "
                    "Make the archive again from a real folder."
                )
        folders = self._parents | {path for path, each in self._contents.items() if each.kind == "folder"}
        top = self._top_folder(folders)
        if sum(path.startswith(top) for path in self._counted) > self._limits.job_files:
            raise too_many_files(self._limits)
        return Layout(
            contents={
                path.removeprefix(top): content
                for path, content in self._contents.items()
                if path.startswith(top) and content.kind != "folder"
            },
            folders={
                path.removeprefix(top)
                for path in folders
                if path.startswith(top) and not split_at_git(f"{path}/")
            },
        )

    def _top_folder(self, folders: set[str]) -> str:
        """The one folder that holds everything, with its slash. If that is "./", it is already gone."""
        if len(self._tops) == 1 and self._tops <= folders and self._tops != {".git"}:
            return f"{min(self._tops)}/"
        return ""


def _normalized(name: str) -> str:
    if len(name) > _LONGEST_NAME:
        raise SourceError(f"The source has a path that is too long: '{printable(name)}'. Leave it out.")
    if re.match(r"([A-Za-z]:)?[/\\]", name):
        raise SourceError(
            f"The source has an absolute path: '{printable(name)}'. Make the archive with relative paths."
        )
    if ".." in re.split(r"[/\\]", name):
        raise SourceError(
            f"The source has a path that leaves its folder: '{printable(name)}'. "
            "Make the archive from inside the folder."
        )
    return "/".join(part for part in name.split("/") if part not in ("", "."))
