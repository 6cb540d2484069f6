"""Copies a shallow clone's commits into a history that is whole, which a bundle and Gitea need. Blocks."""

from collections.abc import Iterable
from contextlib import closing

from guestyard.blobs import CHUNK_BYTES
from guestyard.common.git_commits import with_parents
from guestyard.saves.git import Git, GitRefusedError
from guestyard.saves.pack import PackWriter
from guestyard.types.references import References

_MOST_COMMITS = 100_000
_LARGEST_COMMIT = 2**22


def made_whole(git: Git, references: References, most_bytes: int) -> References:
    """Adds copies in which the oldest commits have no parents, and returns the references to those.

    An annotated tag names the original, so it becomes a plain tag of the copy.
    """
    tips = sorted(references.tips)
    copies = _copy_commits(git, tips, most_bytes)
    peeled = git.run("cat-file", "--batch-check=%(objectname)", given=_lines(f"{tip}^{{}}" for tip in tips))
    moved = {
        tip: copies[commit]
        for tip, commit in zip(tips, peeled.decode().split(), strict=True)
        if copies.get(commit, commit) != commit
    }
    return References(
        head=moved.get(references.head, references.head),
        refs={name: moved.get(target, target) for name, target in references.refs.items()},
    )


def _copy_commits(git: Git, tips: list[str], most_bytes: int) -> dict[str, str]:
    """The id of each commit's copy."""
    options = ("--topo-order", "--reverse", "--parents", f"--max-count={_MOST_COMMITS + 1}", "--stdin")
    rows = git.run("rev-list", *options, given=_lines(tips)).decode().splitlines()
    if len(rows) > _MOST_COMMITS:
        raise GitRefusedError("The shallow clone has too many commits.")
    copies: dict[str, str] = {}
    with closing(PackWriter(git.folder / "copies", "")) as pack:
        with git.talk("cat-file", "--batch") as (requests, replies):
            for commit, *parents in map(str.split, rows):
                requests.write(f"{commit}\n".encode())
                requests.flush()
                size = int(replies.readline().split()[2])
                most_bytes -= size
                if size > _LARGEST_COMMIT or most_bytes < 0:
                    raise GitRefusedError("The shallow clone's commits are too large.")
                content = with_parents(replies.read(size + 1)[:-1], [copies[each] for each in parents])
                copies[commit] = pack.add_bytes("commit", content).oid
        pack.finish()
    with pack.path.open("rb") as file:
        git.run("index-pack", "--stdin", given=iter(lambda: file.read(CHUNK_BYTES), b""))
    return copies


def _lines(texts: Iterable[str]) -> list[bytes]:
    return [f"{text}\n".encode() for text in texts]
