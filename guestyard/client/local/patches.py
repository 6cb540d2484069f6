"""Applies a job's patch to a folder, whole or not at all.

`git apply` works on copies of the files that the patch names, so the user's git settings, attributes and
index play no part. The results are then moved into the folder, and all moves are undone if one of them fails.
"""

import os
import shutil
import stat
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from guestyard.client.local.files import explained, file_mode, link_above, place_in, present, with_executable
from guestyard.client.local.git import Git, GitFailedError, scratch_repository
from guestyard.types.errors import GuestyardError, SetupError
from guestyard.types.paths import path_problem


class PatchError(GuestyardError):
    """The patch does not apply, and nothing was changed. Each problem names its file."""

    def __init__(self, problems: Sequence[str]) -> None:
        super().__init__("\n  ".join(["The change does not apply, so nothing was changed.", *problems]))
        self.problems = problems


@dataclass(frozen=True)
class FileChange:
    path: str
    # Differs from `path` for a rename.
    old_path: str
    # Lines added and removed. None for a binary file.
    lines: tuple[int, int] | None


def changes_in(patch: Path) -> list[FileChange]:
    if not patch.stat().st_size:
        return []
    with scratch_repository() as git:
        forward = git.entries("apply", "--numstat", str(patch))
        # Only the reverse patch tells the old names. It lists the files in reverse order too.
        backward = git.entries("apply", "--numstat", "--reverse", str(patch))[::-1]
    changes = []
    for entry, reverse in zip(forward, backward, strict=True):
        added, removed, path = entry.split("\t", 2)
        lines = None if added == "-" else (int(added), int(removed))
        changes.append(FileChange(path, reverse.split("\t", 2)[2], lines))
    return changes


def git_apply(git: Git, patch: Path, *options: str) -> None:
    try:
        git.run("apply", "--whitespace=nowarn", *options, str(patch))
    except GitFailedError as error:
        said = [line.removeprefix("error: ") for line in error.output.splitlines()]
        # A line of the first kind is always followed by one that names the same file.
        problems = [line for line in said if not line.startswith(("patch failed: ", "warning: "))]
        raise PatchError(problems) from None


def apply_patch(patch: Path, folder: Path) -> list[FileChange]:
    changes = changes_in(patch)
    names = _names(changes)
    if problems := [f"{name!r}: its name {why}" for name in names if (why := path_problem(name))]:
        raise PatchError(problems)
    if not changes:
        return []
    try:
        with _staged(folder, names) as git:
            git_apply(git, patch)
            _keep_modes(changes, folder, git.folder)
            _move_in(git.folder, folder, names)
    except SetupError as error:
        raise PatchError([str(error)]) from None
    return changes


def is_applied(patch: Path, folder: Path) -> bool:
    """Whether the folder looks as it would after the patch."""
    names = [name for name in _names(changes_in(patch)) if not path_problem(name)]
    with suppress(SetupError), _staged(folder, names) as git:
        git.run("apply", "--reverse", "--check", str(patch))
        return True
    return False


def _names(changes: Sequence[FileChange]) -> list[str]:
    return sorted({name for change in changes for name in (change.path, change.old_path)})


@contextmanager
def _staged(folder: Path, names: Sequence[str]) -> Iterator[Git]:
    """Git, in a temporary work tree that has copies of these files."""
    with scratch_repository() as scratch:
        stage = scratch.folder / "stage"
        stage.mkdir()
        for name in present(folder, names):
            with explained("read", folder / name):
                (stage / name).parent.mkdir(parents=True, exist_ok=True)
                shutil.copy(folder / name, stage / name, follow_symlinks=False)
        yield Git(stage, {**scratch.variables, "GIT_WORK_TREE": str(stage)})


def _keep_modes(changes: Sequence[FileChange], folder: Path, stage: Path) -> None:
    """Git gives each file that it writes the mode of a new one, which would open up a private file."""
    for change in changes:
        if link_above(folder, change.old_path) or link_above(stage, change.path):
            continue
        old, new = file_mode(folder / change.old_path), file_mode(stage / change.path)
        if old is not None and new is not None:
            (stage / change.path).chmod(with_executable(old, bool(new & stat.S_IXUSR)))


def _move_in(stage: Path, folder: Path, names: Sequence[str]) -> None:
    with explained("write in", folder):
        backups = Path(tempfile.mkdtemp(prefix=".guestyard-", dir=folder))
    with ExitStack() as undo:
        # This fails if a file could not be put back, so that its only copy stays.
        undo.callback(backups.rmdir)
        old_names = present(folder, names)
        for number, name in enumerate(old_names):
            with explained("replace", folder / name):
                os.rename(folder / name, backups / str(number))
            undo.callback(os.rename, backups / str(number), folder / name)
        _remove_emptied_folders(stage, folder, old_names, undo)
        for name in present(stage, names):
            with explained("write", folder / name):
                _create(stage / name, place_in(folder, name), undo)
        undo.pop_all()
    shutil.rmtree(backups)


def _remove_emptied_folders(stage: Path, folder: Path, names: Sequence[str], undo: ExitStack) -> None:
    parents = {parent for name in names for parent in PurePosixPath(name).parents[:-1]}
    for parent in sorted(parents, reverse=True):
        if os.path.islink(stage / parent) or not os.path.isdir(stage / parent):
            # One that still holds something stays.
            with suppress(OSError):
                _remove_folder(folder / parent, undo)


def _remove_folder(path: Path, undo: ExitStack) -> None:
    mode = stat.S_IMODE(path.stat().st_mode)
    path.rmdir()
    undo.callback(path.mkdir, mode)


def _create(source: Path, target: Path, undo: ExitStack) -> None:
    for parent in reversed(target.parents):
        if not parent.is_dir():
            parent.mkdir()
            undo.callback(parent.rmdir)
    # Only an empty folder gives way.
    if os.path.lexists(target):
        _remove_folder(target, undo)
    undo.callback(target.unlink, missing_ok=True)
    shutil.copy(source, target, follow_symlinks=False)
