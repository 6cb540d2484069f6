"""Packs a folder as a job's source: a tar of its work tree, with each repository's history as data."""

import gzip
import io
import os
import stat
import tarfile
import tempfile
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from guestyard.client.local.files import explained, open_to_upload
from guestyard.client.local.git import Repository
from guestyard.client.local.history import pack_history
from guestyard.client.local.work_tree import WorkTree
from guestyard.types.errors import SetupError
from guestyard.types.source_marks import tracked_mark
from guestyard.types.text import storable

# For a history's tar headers and refs, and for what gzip adds to a pack that it cannot compress.
_HISTORY_MARGIN = 0.03
_NAMES_SHOWN = 3


@dataclass(frozen=True)
class SourceLimits:
    """What the service takes. The names and defaults are those of its `files` settings."""

    upload_mb: int = 100
    job_mb: int = 512
    job_files: int = 20_000


def _over_limit(path: Path, what: str, setting: str, limit: int, advice: str = "") -> SetupError:
    return SetupError(
        f"{path} is too large to send: {what}, and the limit is {limit:,} (files.{setting}). {advice}"
        f"If the service takes more, set GUESTYARD_FILES__{setting.upper()}, or pass `limits` in Python."
    )


def check_archive(path: Path, limits: SourceLimits) -> None:
    with open_to_upload(path) as file:
        size = file.seek(0, os.SEEK_END)
    if size > limits.upload_mb << 20:
        raise _over_limit(path, f"it takes {size / 2**20:,.1f} MiB", "upload_mb", limits.upload_mb)


def pack_folder(
    folder: Path, target: IO[bytes], limits: SourceLimits, private: Iterable[Path] = ()
) -> list[str]:
    """Write the folder to `target` as a tar.gz within the limits. Returns what the user should be told."""
    with explained("pack", folder):
        tree = WorkTree.read(folder, private)
        sizes = {name: _size(folder / name) for name in tree.paths}
        _check_totals(folder, sizes, limits)
        notes = _notes_on(tree)
        with (
            gzip.GzipFile("", "wb", 3, target) as compressed,
            tarfile.open(fileobj=compressed, mode="w", pax_headers=tracked_mark(len(tree.paths))) as tar,
        ):
            for name in tree.paths:
                _add_path(tar, folder, name)
                if target.tell() > limits.upload_mb << 20:
                    what = f"its files compress to over {limits.upload_mb} MiB"
                    raise _over_limit(folder, what, "upload_mb", limits.upload_mb, _advice(sizes))
            job_room = (limits.job_mb << 20) - sum(sizes.values())
            for prefix, repository in tree.repositories.items():
                compressed.flush()
                start = target.tell()
                room = min((limits.upload_mb << 20) - start, job_room)
                if note := _add_history(tar, prefix, repository, int(room * (1 - _HISTORY_MARGIN))):
                    notes.append(f"The repository in {folder / prefix} {note}.")
                job_room -= target.tell() - start
        target.flush()
        return notes


def _size(path: Path) -> int:
    status = path.lstat()
    return 0 if stat.S_ISDIR(status.st_mode) else status.st_size


def _check_totals(folder: Path, sizes: dict[str, int], limits: SourceLimits) -> None:
    if len(sizes) > limits.job_files:
        advice = _advice(dict.fromkeys(sizes, 1))
        raise _over_limit(folder, f"it has {len(sizes):,} files", "job_files", limits.job_files, advice)
    if (total := sum(sizes.values())) > limits.job_mb << 20:
        what = f"its files take {total / 2**20:,.1f} MiB"
        raise _over_limit(folder, what, "job_mb", limits.job_mb, _advice(sizes))


def _advice(weights: dict[str, int]) -> str:
    by_top_name: Counter[str] = Counter()
    for name, weight in weights.items():
        by_top_name[name.partition("/")[0]] += weight
    largest = ", ".join(name for name, _ in by_top_name.most_common(_NAMES_SHOWN))
    return f"The largest parts are {largest}. Name what the job does not need in .gitignore. "


def _notes_on(tree: WorkTree) -> list[str]:
    notes = []
    if tree.is_subfolder:
        notes.append(
            f"{tree.folder} is a subfolder of a repository, so only its files were sent, with no history."
        )
    if tree.kept_back:
        notes.append(f"These may hold keys, so they were not sent: {', '.join(tree.kept_back)}.")
    if tree.left_out:
        names = ", ".join(repr(storable(name)) for name in tree.left_out[:_NAMES_SHOWN])
        more = f" and {len(tree.left_out) - _NAMES_SHOWN} more" if tree.left_out[_NAMES_SHOWN:] else ""
        notes.append(f"A job cannot hold these special files or names, so they were not sent: {names}{more}.")
    return notes


def _member(name: str, size: int = 0) -> tarfile.TarInfo:
    # With "./" in front, the service does not take a lone top folder for a wrapper to strip.
    member = tarfile.TarInfo(f"./{name}")
    member.size = size
    return member


def _add_path(tar: tarfile.TarFile, folder: Path, name: str) -> None:
    path, member = folder / name, _member(name)
    with explained("read", path):
        status = path.lstat()
        member.mode = 0o755 if status.st_mode & stat.S_IXUSR else 0o644
        if stat.S_ISLNK(status.st_mode):
            member.type, member.linkname = tarfile.SYMTYPE, os.readlink(path)
            tar.addfile(member)
        elif stat.S_ISDIR(status.st_mode):
            member.type = tarfile.DIRTYPE
            tar.addfile(member)
        else:
            member.size = status.st_size
            with path.open("rb") as content:
                tar.addfile(member, content)


def _add_history(tar: tarfile.TarFile, prefix: str, repository: Repository, room: int) -> str | None:
    with tempfile.TemporaryFile() as pack:
        history, note = pack_history(repository, pack, room)
        if history:
            for name, content in history.files().items():
                tar.addfile(_member(f"{prefix}.git/{name}", len(content)), io.BytesIO(content))
            if size := pack.tell():
                pack.seek(0)
                tar.addfile(_member(f"{prefix}.git/objects/pack/history.pack", size), pack)
    return note
