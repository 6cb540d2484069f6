"""Asks git which paths a save's .gitignore files name. Blocks."""

import tempfile
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from guestyard.saves.git import Git
from guestyard.saves.records import EXECUTABLE, FILE, Entry

MAX_RULES_BYTES = 2**20


def is_rules(entry: Entry) -> bool:
    is_file = entry.mode in (FILE, EXECUTABLE) and entry.content.size <= MAX_RULES_BYTES
    return is_file and entry.path.rpartition("/")[2] == ".gitignore"


def ignored_among(
    paths: Iterable[str], rules: Iterable[tuple[Entry, Iterator[bytes]]], scratch: Path
) -> set[str]:
    """A folder's path ends with a slash."""
    with tempfile.TemporaryDirectory(dir=scratch) as folder:
        git, top = Git(Path(folder, "git")), Path(folder, "rules")
        for entry, blocks in rules:
            (top / entry.path).parent.mkdir(parents=True, exist_ok=True)
            (top / entry.path).write_bytes(b"".join(blocks))
        git.create()
        git.environment["GIT_WORK_TREE"] = str(top)
        # With its slash, a folder would also match the rules for what is in it.
        names = {path.removesuffix("/"): path for path in paths}
        for name, path in names.items():
            # A folder that this disk cannot hold is only missed by the rules that end with a slash.
            with suppress(OSError):
                if name != path:
                    (top / name).mkdir(parents=True, exist_ok=True)
        # With ./ in front, no name is taken for one of git's special patterns.
        asked = "".join(f"./{name}\0" for name in names).encode(errors="surrogateescape")
        found = git.run(
            "-C", str(top), "check-ignore", "--no-index", "--stdin", "-z", given=[asked], fine=(0, 1)
        )
    return {names[name[2:]] for name in found.decode(errors="surrogateescape").split("\0")[:-1]}
