"""Finds the settings file that `init` wrote in the current folder, and no other.

Settings can run commands with no sandbox, read any file and send it to any server. So a guestyard.toml that
came with a repository, an archive or a job's files must never be used unasked. `init` writes a random mark in
its file, and remembers the mark and the path in the user's own state folder.
"""

import hashlib
import os
import re
import secrets
import stat
from contextlib import suppress
from pathlib import Path

from guestyard.common.text_files import read_saved
from guestyard.types.errors import SetupError

NAME = Path("guestyard.toml")
_MARK = re.compile(r"^# init ([0-9a-f]{32})\b", re.MULTILINE)


def user_state_folder() -> Path:
    named = Path(os.environ.get("XDG_STATE_HOME", ""))
    return ((named if named.is_absolute() else Path.home() / ".local/state") / "guestyard").resolve()


def new_mark() -> str:
    return secrets.token_hex(16)


def remember(path: Path, mark: str) -> None:
    record = _record(path, mark)
    record.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    record.touch()


def is_from_init(path: Path) -> bool:
    """It may have been edited since. A checkout or another user's write would show in its mode or owner."""
    with suppress(OSError, SetupError):
        facts = path.lstat()
        if stat.S_ISREG(facts.st_mode) and facts.st_uid == os.getuid() and not facts.st_mode & 0o077:
            found = _MARK.search(read_saved(path))
            return found is not None and _record(path, found[1]).exists()
    return False


def _record(path: Path, mark: str) -> Path:
    name = hashlib.sha256(mark.encode() + bytes(path.resolve())).hexdigest()
    return user_state_folder() / "settings-files" / name
