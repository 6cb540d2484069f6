"""The client's own disk: files to upload, and folders that a job's files are unpacked in."""

import os
import secrets
import shutil
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from guestyard.errors import SetupError
from guestyard.paths import path_problem
from guestyard.text import storable


@contextmanager
def explained(doing: str, path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise SetupError(f"Cannot {doing} {storable(str(path))}: {error.strerror}.") from None


def open_to_upload(path: Path) -> BinaryIO:
    with explained("read", path):
        if path.exists() and not path.is_file():
            what = "a folder. Name its files, or zip it" if path.is_dir() else "not a regular file"
            raise SetupError(f"{path} is {what}.")
        return path.open("rb")


@contextmanager
def replacing(path: Path, executable: bool = False) -> Iterator[BinaryIO]:
    """A file that takes the path's place once it is whole. A link there is replaced, not followed."""
    draft, mode = path.parent / f".guestyard-{secrets.token_hex(6)}", 0o777 if executable else 0o666
    with explained("write", path):
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with open(draft, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
                yield file
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)


def place_in(folder: Path, name: str) -> Path:
    target = folder / name
    if path_problem(name) or not target.parent.resolve().is_relative_to(folder.resolve()):
        raise SetupError(f"{name} would land outside {folder}. Choose an empty folder.")
    return target


def unzip(source: BinaryIO, folder: Path) -> list[Path]:
    """Unlike `ZipFile.extractall`, this keeps the executable bit, and no link leads it out of the folder."""
    written, failures = [], []
    with zipfile.ZipFile(source) as archive:
        for member in archive.infolist():
            try:
                written.append(_extract(archive, member, folder))
            except SetupError as error:
                # The rest go on, since an embedded run's files cannot be fetched again.
                failures.append(str(error))
    if failures:
        raise SetupError(f"{failures[0]} Files written: {len(written)} of {len(written) + len(failures)}.")
    return written


def _extract(archive: zipfile.ZipFile, member: zipfile.ZipInfo, folder: Path) -> Path:
    target, executable = place_in(folder, member.filename), bool(member.external_attr >> 16 & 0o100)
    with archive.open(member) as content, replacing(target, executable) as file:
        shutil.copyfileobj(content, file)
    return target
