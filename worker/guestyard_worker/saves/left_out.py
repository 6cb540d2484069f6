"""What a save could not take, in words for the job's owner."""

from collections.abc import Sequence
from dataclasses import dataclass

from guestyard.settings.files import FileSettings
from guestyard.types.paths import path_problem
from guestyard.types.text import one_line, printable, storable
from guestyard_worker.saves.changes import Change, Reason

NAMED_IN_A_NOTE = 5
REPOSITORY_APART = (
    "The repository's commits are saved for later jobs but are in no bundle, because git finds fault with it "
    "or it is too large to check."
)

_REASONS: dict[Reason, str] = {
    "special": "a device, pipe or socket",
    "git": "a name that is git's own",
    "installed": "installed packages",
    "unreadable": "it could not be read",
    "too_large": "it would take the job's files over {job_mb} MiB",
    "too_many": "it would take the job over {job_files} files",
    "unplaced": "the guest cannot hold it, so it stays as it was",
    "taken": "it would replace a saved repository that the guest could not hold",
    "partial": "a kind of repository that cannot be saved",
    "moved": "it was moved to something that is not saved, so it stays where it was",
}
# No save is meant to hold these. Whatever else is left out is work that has not been saved.
_BY_DESIGN: tuple[Reason, ...] = ("special", "git", "installed", "unplaced", "moved", "partial")


@dataclass(frozen=True)
class LeftOut:
    # A folder's ends with a slash.
    path: str
    why: str
    is_work: bool = False

    @classmethod
    def of(cls, change: Change, settings: FileSettings) -> "LeftOut":
        path = f"{change.path}/.git".lstrip("/") if change.repository else change.path
        if change.left_out:
            why = _REASONS[change.left_out].format_map(vars(settings))
        else:
            why = f"its name {path_problem(change.path)}"
        return cls(path + "/" * change.folder, why, change.left_out not in _BY_DESIGN and not change.ignored)


def note_on(left_out: Sequence[LeftOut], heading: str = "Not saved") -> str | None:
    first = sorted(left_out, key=lambda each: not each.is_work)[:NAMED_IN_A_NOTE]
    named = [f"{_shown(each.path)} ({each.why})" for each in first]
    more = [f"and {len(left_out) - len(first)} more"] if len(left_out) > len(first) else []
    return f"{heading}: {'; '.join(named + more)}." if named else None


def _shown(path: str) -> str:
    return one_line(printable(storable(path[:200].removesuffix("/"))), 80)
