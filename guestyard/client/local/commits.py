"""Copying commits onto other parents, to shorten a history and to join one to the user's again."""

import hashlib
import io
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path

from guestyard.client.local.git import Git
from guestyard.common.git_commits import with_parents


def copy_commits(
    git: Git,
    parents: Mapping[str, Sequence[str]],
    known: Mapping[str, str],
    trees: Mapping[str, str] | None = None,
) -> dict[str, str]:
    """Copy each commit in `parents`, oldest first, onto the copies of the parents given for it.

    `known` gives the stand-in for each parent that is not copied. Returns the new id of each commit.
    `trees` gives some commits a new tree. One whose parents and tree stay the same keeps its id.
    """
    new_ids = dict(known)
    batch = io.BytesIO(
        git.run("cat-file", "--batch", stdin="".join(f"{each}\n" for each in parents).encode())
    )
    with tempfile.TemporaryDirectory(dir=git.folder) as folder:
        paths = []
        for commit, its_parents in parents.items():
            content = batch.read(int(batch.readline().split()[2]) + 1)[:-1]
            content = with_parents(
                content, [new_ids[parent] for parent in its_parents], (trees or {}).get(commit)
            )
            digest = hashlib.sha1 if len(commit) == 40 else hashlib.sha256
            new_ids[commit] = digest(b"commit %d\0%s" % (len(content), content)).hexdigest()
            paths.append(Path(folder, commit))
            paths[-1].write_bytes(content)
        listed = b"".join(bytes(path) + b"\n" for path in paths)
        git.run("hash-object", "-w", "-t", "commit", "--stdin-paths", stdin=listed)
    return new_ids
