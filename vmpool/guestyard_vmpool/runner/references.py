"""Reads and writes a repository's HEAD, branches, tags and shallow commits.

Git never opens the repository, because it would read its configuration, which the agent may have broken.
"""

from __future__ import annotations

import glob
import os
import re
import shutil
from contextlib import suppress
from pathlib import Path
from typing import Any

from .contents import read_text
from .git import GitError
from .git_folders import GitFolders, stand_in

_ID = re.compile(r"[0-9a-f]{64}|[0-9a-f]{40}")
# The rules of `git check-ref-format`. The host applies the same.
_FORBIDDEN = re.compile(r"[\x00-\x20\x7f~^:?*\[\\\ud800-\udfff]|\.\.|@\{|//|/\.|\.lock(/|$)|[./]$")
_SHA_256 = re.compile(r'(?im)^\s*objectformat\s*=\s*"?sha256')
_REFTABLE = re.compile(r'(?im)^\s*refstorage\s*=\s*"?reftable')
_SYMBOLIC = "ref: "
STASH = "refs/stash"


def _is_kept(name: str) -> bool:
    return name.startswith(("refs/heads/", "refs/tags/")) and len(name) < 1024 and not _FORBIDDEN.search(name)


def _refs_in_files(git_folder: str) -> dict[str, str]:
    def fail(error: OSError) -> None:
        if not isinstance(error, FileNotFoundError):
            raise error

    # The loose ones first, because `git gc` may be moving them into packed-refs.
    loose = {}
    for folder, _, names in os.walk(f"{git_folder}/refs", onerror=fail):
        for name in names:
            path = f"{folder}/{name}"
            loose[path[len(git_folder) + 1 :].replace(os.sep, "/")] = read_text(path)
    packed = re.findall(r"(?m)^([0-9a-f]+) ([^\r\n]+)", read_text(f"{git_folder}/packed-refs"))
    stashed = re.findall(r"(?m)^[0-9a-f]+ ([0-9a-f]+) ", read_text(f"{git_folder}/logs/{STASH}"))
    return {
        **{f"{STASH}@{commit}": commit for commit in stashed},
        **{name: target for target, name in packed},
        **{name: loose[name] for name in loose if loose[name]},
    }


def _refs_in_tables(folders: GitFolders, runner: Path) -> dict[str, str]:
    """Only git can read these, so it gets a copy. For a linked work tree, the second copy has HEAD."""
    refs: dict[str, str] = {}
    for source in dict.fromkeys((folders.common, folders.own)):
        with stand_in(runner, folders, refstorage="reftable", **object_format(folders)) as (git, folder):
            shutil.copytree(f"{source}/reftable", f"{folder}/reftable")
            listed = git.run("for-each-ref", "--format=%(refname) %(objectname)")
            refs.update(re.findall(r"(?m)^([^ ]+) ([0-9a-f]+)$", listed.decode("utf-8", "surrogateescape")))
            if source == folders.common and STASH in refs:
                stashed = git.run("rev-list", "--walk-reflogs", STASH).decode().split()
                refs.update({f"{STASH}@{commit}": commit for commit in stashed})
            with suppress(GitError):
                refs["HEAD"] = git.run("rev-parse", "--verify", "HEAD").decode().strip()
            if branch := git.run("symbolic-ref", "--quiet", "HEAD", fine=(0, 1)).strip():
                refs["HEAD"] = _SYMBOLIC + branch.decode("utf-8", "surrogateescape")
    return {"HEAD": "", **refs}


def object_format(folders: GitFolders) -> dict[str, str]:
    """The extension that git needs to read its objects. There is none for SHA-1, the only format saved."""
    return {"objectformat": "sha256"} if _SHA_256.search(read_text(f"{folders.common}/config")) else {}


def read_refs(folders: GitFolders, runner: Path) -> dict[str, str]:
    """Every ref, HEAD, and each entry of the stash under a name that starts with the stash's."""
    if _REFTABLE.search(read_text(f"{folders.common}/config")):
        return _refs_in_tables(folders, runner)
    return {**_refs_in_files(folders.common), "HEAD": read_text(f"{folders.own}/HEAD")}


def read_shallow(folders: GitFolders) -> list[str]:
    return sorted(set(_ID.findall(read_text(f"{folders.common}/shallow"))))


def resolve(value: str, refs: dict[str, str]) -> str:
    """An object's id, or nothing for a ref that is broken, which git ignores too."""
    for _ in range(5):
        if value.startswith(_SYMBOLIC):
            value = refs.get(value[len(_SYMBOLIC) :], "")
    return value if _ID.fullmatch(value) else ""


def commits_aside(folders: GitFolders, refs: dict[str, str], runner: Path) -> dict[str, str]:
    """The stash's entries and every work tree's detached HEAD, each with a word for what it is."""
    linked = glob.glob(f"{glob.escape(folders.common)}/worktrees/*/")
    heads = [
        read_refs(GitFolders(own, folders.common), runner)["HEAD"]
        if os.path.isdir(f"{own}/reftable")
        else read_text(f"{own}/HEAD")
        for own in ([folders.common, *linked] if linked else [])
    ]
    stashed = (refs[name] for name in refs if name.partition("@")[0] == STASH)
    found = {**dict.fromkeys(heads, "detached"), **dict.fromkeys(stashed, "stash")}
    return {commit: kind for commit, kind in found.items() if _ID.fullmatch(commit)}


def commits_beyond(
    folders: GitFolders, runner: Path, starts: set[str], ends: set[str], *options: str
) -> set[str]:
    """Those that lead to one of `starts`, and to none of `ends`."""
    if not (starts := starts - ends - {""}):
        return set()
    asked = "".join([*(f"{tip}\n" for tip in starts), *(f"^{tip}\n" for tip in ends if tip)])
    with stand_in(runner, folders, read_shallow(folders), **object_format(folders)) as (git, _):
        found = git.run("rev-list", *options, "--ignore-missing", "--stdin", given=asked.encode())
    return set(found.decode().split())


def _new_branch(kind: str, commit: str, refs: dict[str, str]) -> str:
    name = f"refs/heads/{kind}-{commit[:12]}"
    while any(f"{taken}/".startswith(f"{name}/") for taken in refs):
        name += "-"
    return name


def read_references(folders: GitFolders, runner: Path) -> dict[str, Any]:
    """A commit that only the stash or another work tree holds gets a branch, since a save has neither.

    Raises GitError, OSError or ValueError if they cannot be read, or are in a format that is not saved.
    """
    if object_format(folders):
        raise ValueError("Only repositories with SHA-1 ids are saved.")
    refs = read_refs(folders, runner)
    head = refs["HEAD"]
    branch = head[len(_SYMBOLIC) :] if head.startswith(_SYMBOLIC) else ""
    head = branch if _is_kept(branch) else resolve(head, refs)
    if not head:
        raise ValueError("HEAD names neither a branch nor a commit.")
    resolved = {name: resolve(refs[name], refs) for name in sorted(refs) if _is_kept(name)}
    kept = {name: target for name, target in resolved.items() if target}
    references = {"head": head, "refs": kept, "shallow": read_shallow(folders)}
    aside = commits_aside(folders, refs, runner)
    for commit in sorted(commits_beyond(folders, runner, set(aside), tips(references)).intersection(aside)):
        kept[_new_branch(aside[commit], commit, kept)] = commit
    return references


def write_references(git_folder: str, references: dict[str, Any]) -> None:
    head, refs = references["head"], references["refs"]
    texts = {
        "HEAD": f"{_SYMBOLIC if head.startswith('refs/') else ''}{head}\n",
        # In one file, which holds names that Windows could not give to files of their own.
        "packed-refs": "".join(f"{refs[name]} {name}\n" for name in sorted(refs)),
        "shallow": "".join(f"{commit}\n" for commit in references["shallow"]),
    }
    for name, text in texts.items():
        if text:
            Path(git_folder, name).write_bytes(text.encode())


def checked_out(references: dict[str, Any]) -> str | None:
    head: str = references["head"]
    return references["refs"].get(head) if head.startswith("refs/") else head


def tips(references: dict[str, Any]) -> set[str]:
    return {*references["refs"].values(), *filter(None, [checked_out(references)])}
