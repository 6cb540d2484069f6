"""Converts the files in a job's commits as the user's `git add` would: line ends, Git LFS and other filters.

A guest gets the work tree's form of each file and none of the user's git settings, so it commits that form.
"""

import os
from collections.abc import Mapping, Sequence
from functools import lru_cache, partial
from typing import NamedTuple

from guestyard.client.local.commits import copy_commits
from guestyard.client.local.git import Git, GitFailedError
from guestyard.types.paths import path_problem


class _File(NamedTuple):
    path: str
    mode: str
    blob: str


def convert_commits(scratch: Git, user: Git, commits: Mapping[str, Sequence[str]], tip: str) -> str:
    """`commits` are the job's, oldest first, with their parents. `user` runs at the top of the work tree.

    Returns the new tip. Commits keep their ids up to the first one that has something to convert.
    """
    files_of = lru_cache(maxsize=8)(partial(_files, scratch))
    outside = {parent for parents in commits.values() for parent in parents} - commits.keys()
    # The blob to store for each file. What the user has committed is in that form already.
    stored = {file: file.blob for commit in outside for file in files_of(commit)}
    trees, kept, dropped = {}, {}, dict[str, str]()
    for commit, parents in commits.items():
        files = files_of(commit)
        stored |= _converted(scratch, user, commit, files - stored.keys())
        if changed := [file._replace(blob=stored[file]) for file in files if stored[file] != file.blob]:
            trees[commit] = _tree_with(scratch, commit, changed)
        kept[commit] = [dropped.get(parent, parent) for parent in parents]
        if len(parents) == 1 and _only_converts(scratch, commit, parents[0], trees):
            dropped[commit] = kept.pop(commit)[0]
    if not trees:
        return tip
    return copy_commits(scratch, kept, {each: each for each in outside}, trees)[dropped.get(tip, tip)]


def _files(git: Git, commit: str) -> set[_File]:
    rows = (entry.partition("\t") for entry in git.entries("ls-tree", "-r", commit))
    files = (_File(path, facts[:6], facts.split()[2]) for facts, _, path in rows)
    return {file for file in files if file.mode.startswith("100") and not path_problem(file.path)}


def _converted(scratch: Git, user: Git, commit: str, files: set[_File]) -> dict[_File, str]:
    """Filters run in the user's work tree and by its attributes, so a job cannot choose or supply one."""
    paths = _paths_to_convert(scratch, user, commit, {file.path for file in files}) if files else set()

    def convert(file: _File) -> str:
        content = scratch.run("cat-file", "blob", file.blob)
        return user.text("hash-object", "-w", f"--path={file.path}", "--stdin", stdin=content)

    return {file: convert(file) if file.path in paths else file.blob for file in files}


def _paths_to_convert(scratch: Git, user: Git, commit: str, paths: set[str]) -> set[str]:
    """Each conversion takes a process, so the files that none could change are ruled out first."""
    asked = b"".join(os.fsencode(path) + b"\0" for path in paths)

    def having(attribute: str) -> set[str]:
        fields = user.text("check-attr", "-z", "--stdin", attribute, stdin=asked).split("\0")[:-1]
        values = zip(fields[::3], fields[2::3], strict=True)
        return {path for path, value in values if value not in ("unspecified", "unset")}

    try:
        found = scratch.entries("grep", "-lIF", "\r", commit)
    except GitFailedError:
        # This is how grep says that it found nothing.
        found = []
    if with_crlf := paths & {name.partition(":")[2] for name in found}:
        # Like git, leave the line ends of a file that was committed with CRLF.
        indexed = (entry.partition("\t") for entry in user.entries("ls-files", "--eol"))
        with_crlf -= {path for ends, _, path in indexed if ends.startswith(("i/crlf", "i/mixed"))}
    # The guest's git obeys that attribute, and a second change of encoding would garble the file.
    return (with_crlf | having("filter") | having("ident")) - having("working-tree-encoding")


def _tree_with(git: Git, commit: str, files: Sequence[_File]) -> str:
    git.run("read-tree", commit)
    rows = "".join(f"{file.mode} {file.blob}\t{file.path}\0" for file in files)
    git.run("update-index", "-z", "--index-info", stdin=os.fsencode(rows))
    return git.text("write-tree")


def _only_converts(git: Git, commit: str, parent: str, trees: Mapping[str, str]) -> bool:
    """Whether the commit changed something, and changes nothing once it is converted."""
    if commit not in trees and parent not in trees:
        return False
    tree, parents_tree = git.lines("rev-parse", f"{commit}^{{tree}}", f"{parent}^{{tree}}")
    return tree != parents_tree and trees.get(commit, tree) == trees.get(parent, parents_tree)
