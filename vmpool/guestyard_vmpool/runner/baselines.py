"""A baseline records what the host has of the project, so that the next archive holds only what changed."""

from __future__ import annotations

import os
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple, Sequence

from .state import read_sealed
from .wire import VERSION, seal

# Fingerprints for what is not a file. A symlink's is followed by its target.
FOLDER, LINK = "folder", "link:"
# The host has it, and this machine cannot hold it.
UNPLACED = ""
# A Linux VM has the runner's folder in memory, and a copy of each baseline on its disk.
_IN_MEMORY, _ON_DISK = Path("/run/guestyard"), Path("/var/lib/guestyard")


class Known(NamedTuple):
    fingerprint: str
    size: int = 0


class KnownRepository(NamedTuple):
    # None if this machine could not hold the repository.
    references: dict[str, Any] | None
    # Of all the packs that the host has.
    size: int


class Baseline(NamedTuple):
    files: dict[str, Known]
    repositories: dict[str, KnownRepository]
    # The ignored files that the host has been told are tracked.
    tracked: Sequence[str] = ()


def known_link(target: str) -> Known:
    return Known(LINK + target, len(target.encode("utf-8", "replace")))


def _lasting_folder(runner: Path) -> Path | None:
    """For the copies that outlast a reboot. Without one, a save would delete what this machine never held."""
    # A sandbox has no /var/lib, and never reboots.
    if runner.parent != _IN_MEMORY or not _ON_DISK.parent.is_dir():
        return None
    return _ON_DISK / runner.relative_to(_IN_MEMORY)


def read_baseline(runner: Path, name: str, shelf: str = "baselines") -> Baseline | None:
    """None if it is lost, or a runner of another version wrote it."""
    stored = read_sealed(runner / shelf / name)
    if not stored and (lasting := _lasting_folder(runner)):
        stored = read_sealed(lasting / shelf / name)
    if not stored or stored.get("version") != VERSION:
        return None
    return Baseline(
        {path: Known(*each) for path, each in stored["files"].items()},
        {path: KnownRepository(*each) for path, each in stored["repositories"].items()},
        stored.get("tracked", ()),
    )


def never_placed(runner: Path) -> Baseline:
    """What the other baselines say that this machine could not hold. A whole save would otherwise delete it.

    Those of version 1 map paths to fingerprints. They are in the folder around this runner's.
    """
    stored = (read_sealed(path) or {} for path in runner.parent.glob("baselines/*"))
    files = {path: Known(UNPLACED) for each in stored for path in each if each[path] == UNPLACED}
    repositories: dict[str, KnownRepository] = {}
    for other in filter(None, (read_baseline(runner, path.name) for path in runner.glob("baselines/*"))):
        files.update(each for each in other.files.items() if each[1].fingerprint == UNPLACED)
        repositories.update(each for each in other.repositories.items() if each[1].references is None)
    return Baseline(files, repositories)


def _write(folder: Path, name: str, data: bytes, keep: str) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for old in folder.iterdir():
        if old.name != keep:
            with suppress(OSError):
                old.unlink()
    (folder / name).write_bytes(data)


def write_baseline(
    runner: Path, name: str, baseline: Baseline, keep: str = "", shelf: str = "baselines"
) -> None:
    data = seal(dict(baseline._asdict(), version=VERSION))
    _write(runner / shelf, name, data, keep)
    if lasting := _lasting_folder(runner):
        # A full disk is no obstacle to a save.
        with suppress(OSError):
            _write(lasting / shelf, name, data, keep)
            with (lasting / shelf / name).open("rb") as file:
                os.fsync(file.fileno())


def read_uploads(runner: Path) -> dict[str, Known]:
    """The uploads that came apart from a save, as they were when they were placed."""
    stored = read_baseline(runner, "placed", shelf="uploads")
    return stored.files if stored else {}


def add_uploads(runner: Path, files: dict[str, Known]) -> None:
    # An upload that is not recorded only counts as work.
    with suppress(OSError):
        write_baseline(runner, "placed", Baseline({**read_uploads(runner), **files}, {}), shelf="uploads")
