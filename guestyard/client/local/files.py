"""Reading and writing single files, without following a symlink that a job may have made."""

import io
import os
import secrets
import stat
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath
from typing import BinaryIO

from guestyard.types.errors import SetupError
from guestyard.types.paths import path_problem
from guestyard.types.text import storable

# Called with the bytes sent so far, and the total.
OnProgress = Callable[[int, int], None]


@contextmanager
def explained(doing: str, path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise SetupError(f"Cannot {doing} {storable(str(path))}: {error.strerror or error}.") from None


class _ReportingReader(io.BufferedReader):
    def __init__(self, path: Path, on_progress: OnProgress) -> None:
        super().__init__(io.FileIO(path))
        self._size = path.stat().st_size
        self._on_progress = on_progress

    def read(self, size: int | None = -1, /) -> bytes:
        data = super().read(size)
        self._on_progress(self.tell(), self._size)
        return data


def open_to_upload(path: Path, on_progress: OnProgress | None = None) -> BinaryIO:
    with explained("read", path):
        if path.is_dir():
            raise SetupError(f"{path} is a folder. Send it with --dir, or as `source` in Python.")
        if path.exists() and not path.is_file():
            raise SetupError(f"{path} is not a regular file.")
        return _ReportingReader(path, on_progress) if on_progress else path.open("rb")


@contextmanager
def _draft_of(path: Path) -> Iterator[Path]:
    draft = path.parent / f".guestyard-{secrets.token_hex(6)}"
    with explained("write", path):
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            yield draft
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)


@contextmanager
def replacing(path: Path, executable: bool = False, *, mode: int | None = None) -> Iterator[BinaryIO]:
    """A file that takes the path's place once it is whole. A link there is replaced, not followed.

    It gets exactly `mode` if that is given, and otherwise the mode of a new file.
    """
    first_mode = 0o600 if mode is not None else 0o777 if executable else 0o666
    with (
        _draft_of(path) as draft,
        open(draft, "xb", opener=lambda name, flags: os.open(name, flags, first_mode)) as file,
    ):
        yield file
        if mode is not None:
            draft.chmod(mode)


def replace_with_link(path: Path, target: str) -> None:
    with _draft_of(path) as draft:
        draft.symlink_to(target)


def link_above(folder: Path, name: str) -> str | None:
    """The first symlink among the folders that lead from `folder` to this relative path."""
    parents = reversed(PurePosixPath(name).parents[:-1])
    return next((str(parent) for parent in parents if os.path.islink(folder / parent)), None)


def present(folder: Path, names: Iterable[str]) -> list[str]:
    """Those that are files or symlinks in the folder, and do not lie behind a symlink."""
    reachable = (name for name in names if not link_above(folder, name))
    return [name for name in reachable if os.path.islink(folder / name) or os.path.isfile(folder / name)]


def place_in(folder: Path, name: str) -> Path:
    if problem := path_problem(name):
        raise SetupError(f"{storable(name)} cannot be written, because its name {problem}.")
    if link := link_above(folder, name):
        raise SetupError(f"{name} would land outside {folder} or behind its symlink {link}.")
    return folder / name


def file_mode(path: Path) -> int | None:
    """The permissions of a regular file. None for a symlink, a folder or a missing file."""
    if os.path.islink(path) or not os.path.isfile(path):
        return None
    # Without setuid and the like, which were granted to the file's old content.
    return path.stat().st_mode & 0o777


def with_executable(mode: int, executable: bool) -> int:
    """Like `chmod +x` for those who may read the file, or `chmod -x`."""
    if executable == bool(mode & stat.S_IXUSR):
        return mode
    return mode | stat.S_IXUSR | (mode & 0o044) >> 2 if executable else mode & ~0o111
