"""Writes a job's files in a folder that may already hold the user's own."""

import os
import shutil
import stat
import zipfile
from collections.abc import Collection
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO

from guestyard.client.local.files import (
    explained,
    file_mode,
    place_in,
    present,
    replace_with_link,
    replacing,
    with_executable,
)
from guestyard.types.errors import SetupError
from guestyard.types.files import JobFile, JobFiles

_CHUNK_BYTES = 2**18
_FAILURES_SHOWN = 5


@dataclass
class Unpacked:
    """What became of each file, by its path in the job."""

    written: list[str] = field(default_factory=list)
    # The folder already had these, with the same content.
    same: list[str] = field(default_factory=list)
    # The job did not change these, and the folder has another version, which stays.
    edited: list[str] = field(default_factory=list)
    # The job deleted these, and the folder still has them.
    deleted: list[str] = field(default_factory=list)


def unpack(source: IO[bytes], listing: JobFiles, folder: Path, handed_in: Collection[str]) -> Unpacked:
    """Write the listed files from the job's zip. If one cannot be written, the rest still are.

    `handed_in` names the files that are still as the user sent them. The user's later edits to those stay.
    """
    result, failures = Unpacked(), []
    with zipfile.ZipFile(source) as archive:
        for file in listing.files:
            try:
                target = place_in(folder, file.path)
                with explained("write", target):
                    _place(archive, file, target, file.path in handed_in, result)
            except SetupError as error:
                failures.append(str(error))
    count = len(listing.files)
    tally = f"Files written: {count - len(failures)} of {count}."
    for name in listing.empty_folders:
        try:
            with explained("make the folder", folder / name):
                place_in(folder, name).mkdir(parents=True, exist_ok=True)
        except SetupError as error:
            failures.append(str(error))
    if failures:
        raise SetupError(" ".join([*failures[:_FAILURES_SHOWN], tally]))
    result.deleted = present(folder, listing.deleted)
    return result


def mode_for(file: JobFile, target: Path) -> int | None:
    """The mode of the file that is there, with the executable bit changed if the job changed it."""
    mode = file_mode(target)
    return with_executable(mode, file.executable) if mode is not None and file.mode_changed else mode


def _place(
    archive: zipfile.ZipFile, file: JobFile, target: Path, is_handed_in: bool, result: Unpacked
) -> None:
    mode = mode_for(file, target)
    if _is_same(archive, file, target):
        result.same.append(file.path)
    elif is_handed_in and os.path.lexists(target):
        result.edited.append(file.path)
    elif file.link is not None:
        replace_with_link(target, file.link)
        result.written.append(file.path)
    else:
        with archive.open(file.path) as content, replacing(target, file.executable, mode=mode) as new:
            shutil.copyfileobj(content, new)
        result.written.append(file.path)
    if file.mode_changed and mode is not None and not stat.S_ISLNK(target.lstat().st_mode):
        target.chmod(mode)


def _is_same(archive: zipfile.ZipFile, file: JobFile, target: Path) -> bool:
    if file.link is not None:
        return os.path.islink(target) and os.readlink(target) == file.link
    if file_mode(target) is None or target.stat().st_size != file.size:
        return False
    with archive.open(file.path) as theirs, target.open("rb") as ours:
        return all(chunk == ours.read(len(chunk)) for chunk in iter(lambda: theirs.read(_CHUNK_BYTES), b""))
