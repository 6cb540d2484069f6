"""A repository's history as plain data: HEAD, its branches and tags, and one pack of their objects."""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from typing import IO

from guestyard.client.local.commits import copy_commits
from guestyard.client.local.git import Git, GitFailedError, Repository, scratch_repository

MAX_SHORTENED_COMMITS = 1000


@dataclass(frozen=True)
class History:
    # The name of a branch, which may have no commit yet, or the commit of a detached HEAD.
    head: str
    refs: dict[str, str]

    @property
    def tips(self) -> set[str]:
        return {*self.refs.values(), *([] if self.head.startswith("refs/") else [self.head])}

    def files(self) -> dict[str, bytes]:
        """What goes in .git beside the pack."""
        head = f"ref: {self.head}" if self.head.startswith("refs/") else self.head
        refs = "".join(f"{target} {name}\n" for name, target in sorted(self.refs.items()))
        return {"HEAD": os.fsencode(f"{head}\n"), "packed-refs": os.fsencode(refs)}


def pack_history(repository: Repository, pack: IO[bytes], room: int) -> tuple[History | None, str | None]:
    """Write as much history as fits in `room` bytes. Also returns what to tell the user, if it is not all."""
    if repository.object_format != "sha1":
        return None, "uses SHA-256 ids, which jobs do not support, so only its files were sent"
    whole = _read(repository)
    why = "is a shallow clone" if repository.is_shallow else None
    with scratch_repository(repository) as git:
        # Looking for deltas between large files can take minutes. Those that git already has are still used.
        git.run("config", "core.bigFileThreshold", "512k")
        if not why and not (why := _write_pack(git, whole, pack, room)):
            return whole, None
        for count, shortened in _ever_shorter(git, whole, repository.head):
            if not _write_pack(git, shortened, pack, room):
                newest = f"{count} commits" if count > 1 else "commit"
                return shortened, f"{why}, so its history was shortened to the newest {newest} of HEAD"
    return None, f"{why}, so only its files were sent, with no history"


def _read(repository: Repository) -> History:
    git = repository.git
    lines = git.lines("for-each-ref", "--format=%(refname) %(objectname)", "refs/heads", "refs/tags")
    head = git.ask("symbolic-ref", "--quiet", "HEAD") or git.text("rev-parse", "HEAD")
    return History(head, dict(line.split(" ") for line in lines))


def _write_pack(git: Git, history: History, pack: IO[bytes], room: int) -> str | None:
    """Returns what is wrong with the repository, if the pack could not be made."""
    pack.seek(0)
    pack.truncate()
    if not history.tips:
        return None
    tips = "".join(f"{tip}\n" for tip in history.tips).encode()
    try:
        for chunk in git.stream(
            "pack-objects", "--revs", "--stdout", "--delta-base-offset", "-q", stdin=tips
        ):
            pack.write(chunk)
            if pack.tell() > room:
                return "has a history that is too large to send"
    except GitFailedError:
        return "lacks some objects of its history, as a partial clone does"
    return None


def _ever_shorter(git: Git, whole: History, head: str | None) -> Iterator[tuple[int, History]]:
    """Copies of HEAD's newest commits that start at a new root, each half as long as the one before."""
    if head is None:
        return
    line = git.lines("rev-list", "--first-parent", f"--max-count={MAX_SHORTENED_COMMITS}", head)[::-1]
    # An annotated tag names the old commit, so it becomes a plain tag of the copy.
    targets = "".join(f"{target}^{{}}\n" for target in whole.refs.values()).encode()
    peeled = git.text("cat-file", "--batch-check=%(objectname)", stdin=targets).splitlines()
    while line:
        copies = copy_commits(git, {commit: line[:at][-1:] for at, commit in enumerate(line)}, {})
        refs = {name: copies[old] for name, old in zip(whole.refs, peeled, strict=True) if old in copies}
        yield len(line), History(copies.get(whole.head, whole.head), refs)
        line = line[(len(line) + 1) // 2 :]
