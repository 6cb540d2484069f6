"""Where embedded runs keep their jobs and their projects."""

import fcntl
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from guestyard.client.local.files import explained
from guestyard.settings import Settings
from guestyard.types.errors import SetupError
from guestyard.types.requests import PROJECT_NAME, PROJECT_RULE
from guestyard_cli.settings_file import user_state_folder

_PROJECTS = "run-projects"


def state_folder(settings: Settings) -> Path:
    """`data_dir` if it is set. Its default lies in the current folder, which may be the user's work tree."""
    if "data_dir" in settings.model_fields_set:
        return settings.data_dir
    return user_state_folder()


def make_private(folder: Path) -> None:
    """Make a folder that only this user can enter, and that git and `run --dir` pass over."""
    with explained("write in", folder):
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        (folder / ".gitignore").write_text("*\n")


def project_folders(settings: Settings) -> dict[str, Path]:
    """Those that exist, by name."""
    roots = (state_folder(settings), settings.data_dir)
    return {lock.parent.name: lock.parent for root in roots for lock in root.glob(f"{_PROJECTS}/*/lock")}


def project_folder(settings: Settings, name: str, work_tree: Path | None) -> Path:
    """A new project goes in `data_dir`, unless that is not set and would lie in the work tree."""
    if not re.fullmatch(PROJECT_NAME, name):
        raise SetupError(f"--project: {PROJECT_RULE}.")
    is_in_work_tree = work_tree and settings.data_dir.is_relative_to(work_tree.resolve())
    root = state_folder(settings) if is_in_work_tree else settings.data_dir
    return project_folders(settings).get(name, root / _PROJECTS / name)


@contextmanager
def locked(project: Path) -> Iterator[None]:
    """Jobs on a project take turns through Redis, and embedded runs share none."""
    make_private(project)
    with explained("write in", project):
        lock = (project / "lock").open("a")
    with lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise SetupError(
                f"Another run is using the project {project.name}. Wait until it ends."
            ) from None
        yield
