"""Turns a job's work into a new branch, and leaves the user's work tree and index alone."""

import tempfile
from collections.abc import Iterable
from pathlib import Path

from guestyard.client.local.commits import copy_commits
from guestyard.client.local.conversions import convert_commits
from guestyard.client.local.git import Git, Repository, scratch_repository
from guestyard.client.local.patches import changes_in, git_apply
from guestyard.types.errors import SetupError

# What a commit shares with its copy in a shortened history, which has other parents and so another id.
_LOG = ("log", "--no-show-signature", "--encoding=UTF-8", "--format=%H%x00%P%x00%T %ae %at %ce %ct %s")
_IDENTITY = {
    f"GIT_{role}_{part}": value
    for role in ("AUTHOR", "COMMITTER")
    for part, value in (("NAME", "Guestyard"), ("EMAIL", "guestyard@localhost"))
}

# A commit's parents, and the fingerprint by which its copy is recognised.
_Commits = dict[str, tuple[list[str], str]]


def repository_for_branch(folder: Path, name: str) -> Repository:
    """Raises SetupError unless a branch of this name can be made there."""
    repository = Repository.around(folder)
    if repository is None:
        raise SetupError(f"{folder} is not in a git repository, so it cannot take a branch.")
    git, ref = repository.git, f"refs/heads/{name}"
    if git.ask("check-ref-format", "--branch", name) != name:
        raise SetupError(f"{name!r} is not a valid name for a branch.")
    # The branch that is checked out counts even before its first commit.
    current = git.ask("symbolic-ref", "--quiet", "HEAD")
    for taken in filter(None, [current, *git.lines("for-each-ref", "--format=%(refname)", "refs/heads")]):
        if f"{taken}/".startswith(f"{ref}/") or ref.startswith(f"{taken}/"):
            raise SetupError(
                f"The branch {taken.removeprefix('refs/heads/')} already exists. Choose another name."
            )
    return repository


def make_branch(folder: Path, name: str, bundle: Path | None, patch: Path, message: str) -> int:
    """Returns the number of new commits. If there is none, no branch is made.

    The branch gets the bundle's commits if they grew from this repository's. Otherwise it gets the patch, as
    one commit on HEAD with this message.
    """
    repository = repository_for_branch(folder, name)
    head = repository.head
    own = _log(repository.git, "--branches", "--tags", "--remotes", *filter(None, [head]))
    with scratch_repository(repository) as git:
        takes_commits = not repository.prefix and repository.object_format == "sha1"
        tip = _join(git, bundle, own) if bundle and takes_commits else None
        if tip is None:
            if not patch.stat().st_size:
                return 0
            tip = _commit_patch(git, patch, head, repository.prefix, message)
        theirs = {commit: parents for commit, (parents, _) in _log(git, tip).items() if commit not in own}
        top = Git(Path(repository.git.text("rev-parse", "--show-toplevel")))
        tip = convert_commits(git, top, theirs, tip)
        new = "".join([f"{tip}\n", *(f"^{commit}\n" for commit in _tips(own))]).encode()
        count = int(git.text("rev-list", "--count", "--stdin", stdin=new))
        if count:
            with tempfile.TemporaryFile() as pack:
                pack.writelines(git.stream("pack-objects", "--revs", "--stdout", "-q", stdin=new))
                # A guest made these objects, so git checks each one.
                repository.git.run("unpack-objects", "-q", "--strict", stdin=pack)
            repository.git.run("update-ref", "-m", "guestyard apply", f"refs/heads/{name}", tip, "")
    return count


def changes_in_submodules(folder: Path, commit: str, patch: Path) -> list[str]:
    """The patch's files that lie in a submodule of this commit, which therefore cannot hold them."""
    entries = Git(folder).entries("ls-tree", "-r", commit)
    submodules = tuple(entry.partition("\t")[2] + "/" for entry in entries if entry.startswith("160000 "))
    return [change.path for change in changes_in(patch) if change.path.startswith(submodules)]


def _log(git: Git, *revisions: str) -> _Commits:
    """Oldest first."""
    rows = (line.split("\0", 2) for line in git.lines(*_LOG, "--topo-order", "--reverse", *revisions, "--"))
    return {commit: (parents.split(), fingerprint) for commit, parents, fingerprint in rows}


def _tips(commits: _Commits) -> Iterable[str]:
    return commits.keys() - {parent for parents, _ in commits.values() for parent in parents}


def _join(git: Git, bundle: Path, own: _Commits) -> str | None:
    """The bundle's HEAD, moved onto the user's own commits. None if it grew from none of them."""
    heads = dict(line.split(" ", 1)[::-1] for line in git.lines("bundle", "unbundle", str(bundle)))
    theirs = _log(git, heads["HEAD"])
    originals = {fingerprint: commit for commit, (_, fingerprint) in own.items()}
    known = {commit: originals[mark] for commit, (_, mark) in theirs.items() if mark in originals}
    known |= {commit: commit for commit in theirs if commit in own}
    if own and not known:
        return None
    new = {commit: parents for commit, (parents, _) in theirs.items() if commit not in known}
    return copy_commits(git, new, known)[heads["HEAD"]]


def _commit_patch(git: Git, patch: Path, head: str | None, prefix: str, message: str) -> str:
    git.run("read-tree", head or "--empty")
    git_apply(git, patch, "--cached", f"--directory={prefix}")
    parent = ("-p", head) if head else ()
    committing = git.with_variables(**_IDENTITY)
    return committing.text("commit-tree", *parent, git.text("write-tree"), stdin=f"{message}\n".encode())
