"""Finds what to send of a folder: all that git does not ignore, and the repositories in it."""

import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from guestyard.client.local.git import Git, Repository, scratch_repository
from guestyard.types.paths import path_problem


@dataclass
class WorkTree:
    """Paths are relative to `folder`, with forward slashes."""

    folder: Path
    # Files to keep back, unless git tracks them.
    private: set[str]
    # Files, symlinks and empty folders.
    paths: list[str] = field(default_factory=list)
    # By their path with a slash at the end, or "" for the folder's own.
    repositories: dict[str, Repository] = field(default_factory=dict)
    # Paths that a job cannot hold.
    left_out: list[str] = field(default_factory=list)
    kept_back: list[str] = field(default_factory=list)
    is_subfolder: bool = False

    @classmethod
    def read(cls, folder: Path, private: Iterable[Path] = ()) -> "WorkTree":
        tree = cls(folder, {os.path.relpath(path.resolve(), folder.resolve()) for path in private})
        tree._add_tree("")
        return tree

    def _add_tree(self, prefix: str) -> None:
        folder = self.folder / prefix
        repository = Repository.around(folder)
        # A folder that its repository ignores as a whole would be sent empty.
        if repository is None or (repository.prefix and repository.git.ask("check-ignore", ".")):
            with scratch_repository() as scratch:
                # With the user's settings, which may name more files to ignore.
                variables = {"GIT_DIR": str(scratch.folder), "GIT_WORK_TREE": str(folder.resolve())}
                return self._add_listed(Git(folder, variables), prefix)
        if not repository.prefix:
            self.repositories[prefix] = repository
        elif not prefix:
            self.is_subfolder = True
        return self._add_listed(repository.git, prefix)

    def _add_listed(self, git: Git, prefix: str) -> None:
        untracked = git.entries("ls-files", "--others", "--exclude-standard")
        self.kept_back += [prefix + name for name in untracked if prefix + name in self.private]
        wanted = {name for name in untracked if prefix + name not in self.private}
        wanted.update(git.entries("ls-files", "--cached"))
        ignored = set(git.entries("ls-files", "--others", "--ignored", "--exclude-standard", "--directory"))
        for name, entry in _walk(git.folder, "", wanted, ignored):
            if path_problem(prefix + name) or not (entry.is_symlink() or entry.is_file() or entry.is_dir()):
                self.left_out.append(prefix + name)
            elif entry.is_dir(follow_symlinks=False) and os.listdir(entry):
                self._add_tree(f"{prefix}{name}/")
            else:
                self.paths.append(prefix + name)


def _walk(
    folder: Path, prefix: str, wanted: set[str], ignored: set[str]
) -> Iterator[tuple[str, os.DirEntry[str]]]:
    """The wanted files and symlinks that exist, empty folders, and the folders of nested repositories."""
    for entry in sorted(os.scandir(folder / prefix), key=lambda each: each.name):
        name = prefix + entry.name
        if entry.name == ".git":
            continue
        if not entry.is_dir(follow_symlinks=False):
            if name in wanted:
                yield name, entry
        elif f"{name}/" not in ignored:
            # Git lists a submodule or a nested repository as one entry, and does not look inside.
            is_nested = not wanted.isdisjoint((name, f"{name}/")) and os.path.lexists(Path(entry, ".git"))
            if is_nested or not os.listdir(entry):
                yield name, entry
            else:
                yield from _walk(folder, f"{name}/", wanted, ignored)
