"""Finds where a repository keeps its data, and lets git read it with none of the repository's settings."""

from __future__ import annotations

import os
import shutil
import tempfile
from contextlib import contextmanager
from pathlib import Path
from typing import Iterable, Iterator, NamedTuple

from .archive import child
from .contents import is_folder, read_text
from .git import Git


class GitFolders(NamedTuple):
    # It has HEAD and the index.
    own: str
    # It has the refs and the objects. The two differ only for a linked work tree.
    common: str


def find_git_folders(path: str) -> GitFolders | None:
    """None if the `.git` in `path` leads to no repository. Raises OSError if it cannot be read.

    As in git, it may be a file or a symlink that leads to a folder anywhere on this machine.
    """
    own = common = child(path, ".git")
    try:
        if not is_folder(os.lstat(own)):
            own = os.path.realpath(own)
            if not os.path.isdir(own):
                label, _, target = read_text(own).partition(": ")
                if label != "gitdir":
                    return None
                own = os.path.realpath(os.path.join(path, target))
            common = os.path.realpath(os.path.join(own, read_text(f"{own}/commondir")))
        os.lstat(f"{own}/HEAD")
        os.lstat(f"{common}/objects")
    except (FileNotFoundError, NotADirectoryError, ValueError):
        return None
    return GitFolders(own, common)


@contextmanager
def stand_in(
    runner: Path, folders: GitFolders | None, shallow: Iterable[str] = (), **extensions: str
) -> Iterator[tuple[Git, str]]:
    """Git, and its folder. It sees the objects, and no configuration, hooks, grafts or replace refs."""
    folder = tempfile.mkdtemp(prefix="git-", dir=runner)
    try:
        os.mkdir(f"{folder}/refs")
        os.mkdir(f"{folder}/objects")
        settings = "".join(f"{name} = {value}\n" for name, value in extensions.items())
        texts = {
            "HEAD": "ref: refs/heads/main\n",
            "config": settings and f"[core]\nrepositoryformatversion = 1\n[extensions]\n{settings}",
            "shallow": "".join(f"{commit}\n" for commit in shallow),
        }
        for name in filter(texts.get, texts):
            Path(folder, name).write_bytes(texts[name].encode())
        objects = os.path.abspath(f"{folders.common if folders else folder}/objects")
        yield Git(folder, GIT_OBJECT_DIRECTORY=objects, GIT_WORK_TREE=os.getcwd(), GIT_FLUSH="0"), folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)
