"""Decides what a save holds within the host's limits, and what it leaves out.

The host keeps its earlier version of whatever is left out, so that version takes up room too.
Room goes to work, then to repositories, then to ignored files, which leave a quarter of each limit free.
"""

from __future__ import annotations

import os
from collections import Counter
from typing import Iterable, NamedTuple

from .archive import all_folders_of, child, folders_of
from .baselines import FOLDER, UNPLACED, Baseline, Known
from .moves import MoveFinder
from .scanning import FILE, REPOSITORY, SYMLINK, Found, Scan

_SAVED = (FILE, SYMLINK, FOLDER, REPOSITORY)
# Making room for moved files can push out others that were moved too.
_ROUNDS = 5
# Unless it is ignored, what is left out for these reasons is lost work.
_LOST = ("too_large", "too_many", "unreadable")
_MOST_FOLDERS_NAMED = 100


class Selection(NamedTuple):
    # Files, symlinks and empty folders.
    saved: list[Found]
    left_out: list[Found]
    # The folders that hold a `.git`.
    repositories: list[str]
    # The bytes that are left for the repositories.
    room: int
    # Folders, parts of which are left out without being named, and may be work.
    incomplete: list[Found]
    ignored_repositories: set[str]
    # The room that new and grown ignored files have taken, and the room that nothing ignored may take.
    ignored_bytes: int
    reserved_bytes: int


def reserved(limit: int) -> int:
    """The part of a limit that is kept for later work."""
    return limit // 4


def kept_versions(files: dict[str, Known], left_out: Iterable[Found]) -> dict[str, Known]:
    """The part of the baseline that the host keeps, because it is at or beneath a left-out path."""
    spared = {each.path for each in left_out if each.kind != "special"}
    if not spared:
        return {}
    return {path: files[path] for path in files if not spared.isdisjoint((path, *folders_of(path)))}


def _sort_of(found: Found) -> tuple[str, str, bool]:
    """The files of a flood mostly share a folder and an extension. With no git, that is the only clue."""
    return found.path.rpartition("/")[0], os.path.splitext(found.path)[1], found.is_ignored


def _within_count(trees: list[list[Found]], room: int, most: int) -> list[Found]:
    """Leaves out the fullest new folders, so that a build's output costs no other work."""
    loose = Counter(_sort_of(tree[0]) for tree in trees if not tree[0].is_folder)

    def weight(tree: list[Found]) -> int:
        # The new files of an old folder weigh as much as a new folder that held them all.
        return len(tree) if tree[0].is_folder else loose[_sort_of(tree[0])]

    found: list[Found] = []
    refused = {each.path for tree in trees for each in tree if each.is_folder and each.kind not in _SAVED}
    for tree in sorted(trees, key=lambda tree: (tree[0].is_ignored, weight(tree))):
        if not refused.isdisjoint(folders_of(tree[0].path)):
            continue
        places = sum(each.kind in (FILE, SYMLINK, FOLDER) for each in tree)
        # In the project folder itself a flood may hide the job's result, so as much of it is saved as fits.
        is_flood = weight(tree) > most and "/" in tree[0].path
        free = room - reserved(most) if tree[0].is_ignored else room
        if not places or (places <= free and not is_flood):
            found += tree
            room -= places
        else:
            found.append(tree[0]._replace(kind="too_many"))
            refused.add(tree[0].path)
    # A tree that was taken apart may have been refused after some of its parts were taken.
    beneath = [each for each in found if refused and not refused.isdisjoint(folders_of(each.path))]
    return sorted(set(found).difference(beneath))


def _growth(found: Found, files: dict[str, Known]) -> int:
    return found.size - (files[found.path].size if found.path in files else 0)


def _within_size(
    found: list[Found], files: dict[str, Known], room: int, held_back: int
) -> tuple[list[Found], int]:
    """Leaves out the largest files. Room goes first to what may be a renamed file, then to known files.

    Ignored files come last, and leave `held_back` bytes free.
    """
    present = {each.path for each in found}
    gone_sizes = {known.size for path, known in files.items() if path not in present}

    def rank(each: Found) -> tuple[bool, bool, bool, bool, int]:
        growth = _growth(each, files)
        return growth > 0, each.is_ignored, each.size not in gone_sizes, each.path not in files, growth

    sized = [each for each in found if each.kind in (FILE, SYMLINK)]
    left_by_all = room - sum(each.size for each in sized)
    if left_by_all >= held_back:
        return found, left_by_all
    room -= sum(files[each.path].size for each in sized if each.path in files)
    result = [each for each in found if each.kind not in (FILE, SYMLINK)]
    for each in sorted(sized, key=rank):
        growth = _growth(each, files)
        fits = growth <= max(room - held_back if each.is_ignored else room, 0)
        room -= growth if fits else 0
        result.append(each if fits else each._replace(kind="too_large"))
    return result, room


def _fit(
    scanned: Scan,
    files: dict[str, Known],
    absent: list[Found],
    most_files: int,
    most_bytes: int,
    held_back: int,
) -> tuple[list[Found], int]:
    """`absent` are paths of the baseline that are not on disk, and that the host must keep."""
    kept = kept_versions(files, [*absent, *(each for each in scanned.known if each.kind not in _SAVED)])
    places = {each.path for each in scanned.known if each.kind != REPOSITORY}
    places.update(each for path in kept for each in (*folders_of(path), path))
    found = scanned.known + absent + _within_count(scanned.trees, most_files - len(places), most_files)
    return _within_size(found, files, most_bytes - sum(known.size for known in kept.values()), held_back)


def _gone(scanned: Scan, files: dict[str, Known]) -> list[str]:
    """The baseline's paths at which there is nothing now, not even a file in the place of a folder."""
    present = {each.path for each in scanned.known}
    blocked = {each.path for each in scanned.known if each.kind != FOLDER}
    return [path for path in files if path not in present and blocked.isdisjoint(folders_of(path))]


def _stored_history(scanned: Scan, baseline: Baseline) -> int:
    """The bytes of the packs that the host keeps even if no room is left for new ones."""
    standing = {each.path for each in scanned.known if each.kind not in (FILE, SYMLINK, FOLDER)}
    return sum(
        known.size
        for path, known in baseline.repositories.items()
        if known.references is None or not standing.isdisjoint(folders_of(child(path, ".git/objects")))
    )


def _to_name(
    found: list[Found], scanned: Scan, files: dict[str, Known], most_files: int
) -> tuple[list[Found], list[Found]]:
    """The left-out paths that the archive names, and the folders that stand for work which it may not name.

    The host takes a limited number of entries, and a new path that is not named is simply not saved.
    """
    left_out = [each for each in found if each.kind not in _SAVED]
    known = all_folders_of(files).union(files) if left_out else set()
    new = [each for each in left_out if each.path not in known]
    sorts, most = Counter(map(_sort_of, new)), most_files // 2 + 1
    new.sort(key=lambda each: (each.is_ignored, each.kind not in _LOST, sorts[_sort_of(each)], each))
    # Only the host knows whether a file that it has came from a source that tracks it.
    named = sorted([each._replace(is_ignored=False) for each in left_out if each.path in known] + new[:most])
    if scanned.knows_work:
        return named, []
    unnamed = (each.path for each in new[most:] if each.kind in _LOST and not each.is_ignored)
    folders = {*scanned.cut_short, *(path.rpartition("/")[0] for path in unnamed)}
    folders = folders if len(folders) <= _MOST_FOLDERS_NAMED else {""}
    return named, [Found(folder or ".", "too_many", is_folder=True) for folder in sorted(folders)]


def select(scanned: Scan, baseline: Baseline, most_files: int, most_bytes: int, packs: int = 0) -> Selection:
    """`packs` is the room that all repositories will need, if that is known."""
    files = baseline.files
    gone = _gone(scanned, files)
    absent = {path: Found(path, "unplaced") for path in gone if files[path].fingerprint == UNPLACED}
    finder = MoveFinder({path: files[path] for path in gone}, most_files, most_bytes)
    history = _stored_history(scanned, baseline)
    held_back = reserved(most_bytes) + max(packs - history, 0)
    for _ in range(_ROUNDS + 1):
        found, room = _fit(scanned, files, list(absent.values()), most_files, most_bytes - history, held_back)
        left_out, incomplete = _to_name(found, scanned, files, most_files)
        staying = [
            *finder.moved_into(found),
            *kept_versions({path: files[path] for path in gone}, incomplete),
        ]
        if all(path in absent for path in staying):
            break
        absent = {**{path: Found(path, "moved") for path in staying}, **absent}
    parents = all_folders_of(each.path for each in found)
    saved = [each for each in found if each.kind in (FILE, SYMLINK, FOLDER) and each.path not in parents]
    repositories = {
        each.path.rpartition("/")[0]: each.is_ignored for each in found if each.kind == REPOSITORY
    }
    return Selection(
        saved=sorted(saved),
        left_out=left_out,
        repositories=sorted(repositories),
        room=room + history,
        incomplete=incomplete,
        ignored_repositories={path for path, is_ignored in repositories.items() if is_ignored},
        ignored_bytes=sum(max(_growth(each, files), 0) for each in saved if each.is_ignored),
        reserved_bytes=reserved(most_bytes),
    )
