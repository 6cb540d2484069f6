"""Plans a save. Only when a limit is near does it take the trouble to tell work from ignored files."""

from __future__ import annotations

import os
from contextlib import suppress
from pathlib import Path

from .baselines import Baseline
from .git_folders import find_git_folders
from .repository_packing import RepositoryPacker
from .scanning import scan, scan_with_git
from .selection import Selection, reserved, select


def _size_on_disk(repository: str) -> int:
    """Of its objects. One pack of them all is hardly ever larger."""
    size = 0
    with suppress(OSError):
        folders = find_git_folders(repository)
        for folder, _, names in os.walk(f"{folders.common}/objects") if folders else ():
            for name in names:
                with suppress(OSError):
                    size += os.lstat(f"{folder}/{name}").st_size
    return size


def _is_near_a_limit(selection: Selection, baseline: Baseline, places: int, most_files: int) -> bool:
    if selection.incomplete or any(each.kind in ("too_large", "too_many") for each in selection.left_out):
        return True
    stored = {path: known.size for path, known in baseline.repositories.items()}
    on_disk = {path: max(_size_on_disk(path), stored.get(path, 0)) for path in selection.repositories}
    room = selection.room - sum({**stored, **on_disk}.values())
    return room < selection.reserved_bytes or most_files - places < reserved(most_files)


def plan(baseline: Baseline, most_files: int, most_bytes: int, runner: Path, is_source: bool) -> Selection:
    scanned = scan(baseline, most_files, is_source)
    selection = select(scanned, baseline, most_files, most_bytes)
    places = len({*baseline.files, *(each.path for each in scanned.known)}) + sum(map(len, scanned.trees))
    if not _is_near_a_limit(selection, baseline, places, most_files):
        return selection
    scanned = scan_with_git(baseline, most_files, is_source, runner)
    selection = select(scanned, baseline, most_files, most_bytes)
    if not (selection.ignored_bytes and selection.repositories):
        return selection
    without_ignored = selection._replace(room=selection.room + selection.ignored_bytes)
    packs = RepositoryPacker(without_ignored, baseline.repositories, runner).measure()
    return select(scanned, baseline, most_files, most_bytes, packs)
