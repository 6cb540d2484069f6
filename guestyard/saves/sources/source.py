"""Opens a source of any format. One pass checks and places its entries, and a second reads their content."""

import tempfile
from collections import defaultdict
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Literal

from guestyard.saves.sources import bundles, zips
from guestyard.saves.sources.entries import Entry, drain, read_blocks
from guestyard.saves.sources.errors import printable
from guestyard.saves.sources.git_folders import GitFolders
from guestyard.saves.sources.layout import Content, Layout, lay_out, split_at_git
from guestyard.saves.sources.repositories import SourceRepository
from guestyard.saves.sources.tars import tar_entries
from guestyard.settings.files import FileSettings
from guestyard.types.paths import path_problem

_LONGEST_LINK_TARGET = 4095

ReadEntries = Callable[[], Generator[Entry, None, None]]


@dataclass(frozen=True)
class Member:
    path: str
    kind: Literal["file", "link", "folder"]
    size: int
    executable: bool
    # A link's content is its target. It can be read until the next member is asked for.
    blocks: Iterator[bytes]
    # Its sender chose it by git's rules, so it counts as tracked even if a .gitignore names it.
    tracked: bool = False


class OpenSource:
    """`left_out` and `repositories` are complete once `members()` has ended."""

    def __init__(
        self,
        read: ReadEntries,
        layout: Layout,
        scratch: Path,
        limits: FileSettings,
        bundle: SourceRepository | None,
    ) -> None:
        # Each is a path and a cause such as "its name is too long". Both are safe to print.
        self.left_out: list[tuple[str, str]] = []
        self.repositories = [bundle] if bundle else []
        self._read = read
        self._layout = layout
        self._scratch = scratch
        # A bundle's history is the bundle, so a .git among its files is only a bad name.
        self._git_folders = None if bundle else GitFolders(scratch, limits)
        self._readers = ExitStack()

    def members(self) -> Iterator[Member]:
        """Every folder, then each file and link. No path comes twice. Call it once."""
        for path in sorted(self._layout.folders):
            if self._is_well_named(path):
                yield Member(path, "folder", 0, False, iter(()))
        for path, content, blocks in self._contents():
            if self._git_folders and (inside := split_at_git(path)):
                repository, name = inside
                if content.kind == "file" and not (repository and path_problem(repository)):
                    self._git_folders.add(repository, name, content.size, blocks)
            elif self._is_well_named(path) and (member := self._member(path, content, blocks)):
                yield member
        if self._git_folders:
            self.repositories, unreadable = self._git_folders.finish()
            for path, why in unreadable:
                self._leave_out(path, why)

    def close(self) -> None:
        self._readers.close()

    def _contents(self) -> Iterator[tuple[str, Content, Iterable[bytes]]]:
        paths = defaultdict(list)
        for path, content in self._layout.contents.items():
            paths[content.position].append(path)
        for position, entry in enumerate(self._readers.enter_context(closing(self._read()))):
            wanted = paths.pop(position, [])
            for path, blocks in zip(wanted, self._copies(entry, len(wanted)), strict=True):
                yield path, self._layout.contents[path], blocks

    def _copies(self, entry: Entry, count: int) -> Iterator[Iterable[bytes]]:
        """An entry's content once for each hard link to it. The archive itself is only read forward."""
        if count < 2:
            yield from [entry.blocks] * count
            return
        with tempfile.TemporaryFile(dir=self._scratch) as copy:
            copy.writelines(entry.blocks)
            for _ in range(count):
                copy.seek(0)
                yield read_blocks(copy, entry.size)

    def _member(self, path: str, content: Content, blocks: Iterable[bytes]) -> Member | None:
        if content.kind == "file":
            return Member(path, "file", content.size, content.executable, iter(blocks), content.tracked)
        if content.kind != "link":
            self._leave_out(path, "it is a device, a pipe or a socket")
            return None
        target = b"".join(blocks) if content.size <= _LONGEST_LINK_TARGET else b""
        if not target or b"\0" in target:
            self._leave_out(path, "it is a symlink with a target that no system allows")
            return None
        return Member(path, "link", len(target), False, iter([target]), content.tracked)

    def _is_well_named(self, path: str) -> bool:
        problem = path_problem(path)
        folder = path.rpartition("/")[0]
        # A folder that is left out stands for all that it holds.
        if problem and not (folder in self._layout.folders and path_problem(folder)):
            self._leave_out(path, f"its name {problem}")
        return not problem

    def _leave_out(self, path: str, why: str) -> None:
        self.left_out.append((printable(path), printable(why)))


def check_source(file: Path, limits: FileSettings) -> None:
    """Raises `SourceError` for all that can be seen without git. It writes nothing."""
    if _starts_with(file, bundles.SIGNATURES):
        bundles.check_bundle(file, limits)
        return
    read = _archive_reader(file, limits)
    with closing(read()) as entries:
        lay_out(entries, limits)
    if _starts_with(file, zips.SIGNATURES):
        # Listing a tar has read all of it. A zip's checksums are only compared when its content is read.
        with closing(read()) as entries:
            for entry in entries:
                drain(entry.blocks)


@contextmanager
def open_source(file: Path, scratch: Path, limits: FileSettings) -> Iterator[OpenSource]:
    """Its repositories are in `scratch` until the block ends. Reading members can raise `SourceError` too."""
    scratch.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=scratch.absolute()) as name:
        folder = Path(name)
        read: ReadEntries
        if _starts_with(file, bundles.SIGNATURES):
            bundles.check_bundle(file, limits)
            bundle = bundles.read_bundle(file, folder, limits)
            read, history_size = partial(bundles.tree_entries, bundle), file.stat().st_size
        else:
            bundle, read, history_size = None, _archive_reader(file, limits), 0
        with closing(read()) as entries:
            layout = lay_out(entries, limits, history_size)
        with closing(OpenSource(read, layout, folder, limits, bundle)) as source:
            yield source


def _archive_reader(file: Path, limits: FileSettings) -> ReadEntries:
    if _starts_with(file, zips.SIGNATURES):
        return partial(zips.zip_entries, file, limits)
    return partial(tar_entries, file)


def _starts_with(file: Path, signatures: tuple[bytes, ...]) -> bool:
    with file.open("rb") as stream:
        return stream.read(max(map(len, signatures))).startswith(signatures)
