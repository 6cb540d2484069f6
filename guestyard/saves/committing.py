"""Makes the commit that stands for a save in a bundle and in Gitea."""

from guestyard.saves.checkout import Checkout
from guestyard.saves.git import AUTHOR, EMAIL
from guestyard.saves.pack import PackWriter, object_id
from guestyard.saves.records import SUBMODULE, Details, Entry, Snapshot, Tip, folders_of
from guestyard.saves.trees import committed, from_latin_1, only_in_commit, trees
from guestyard.types.paths import path_problem


def beside_the_files(
    entries: list[Entry], details: Details, parent: Snapshot | None, checkout: Checkout | None
) -> dict[str, tuple[str, str]]:
    """What the commit has that the save's files do not give it. Its history must hold those contents."""
    if checkout and checkout.commit:
        return only_in_commit(
            [*(each for each in checkout.files if not each.can_be_saved), *checkout.converted(entries)]
        )
    had = parent.details.only_in_commit if parent else {}
    return {
        path: version
        for path, version in details.only_in_commit.items()
        if version[0] == SUBMODULE or (had.get(path) == version and path_problem(from_latin_1(path)))
    }


def add_trees(pack: PackWriter, entries: list[Entry], details: Details, parent: Snapshot | None) -> str:
    """Adds those of the folders that differ from the parent's, and returns the id of the top one."""
    files = committed(entries, details.only_in_commit)
    before = committed(parent.entries.values(), parent.details.only_in_commit) if parent else {}
    paths = [
        *(files.keys() ^ before.keys()),
        *(p for p, each in files.items() if before.get(p, each) != each),
    ]
    changed = {folder for path in paths for folder in ("", *folders_of(path))}
    for folder, tree in trees(files):
        if parent is None or folder in changed:
            pack.add_bytes("tree", tree)
    return object_id("tree", tree)


def parents_for(tree: str, last: Tip | None, checkout: Checkout | None, keep_line: bool) -> list[str] | str:
    """The parents of a new commit, or else a commit that already has this tree and will do.

    A commit follows the last save's until the repository's HEAD moves, and then follows that. With
    `keep_line` it follows both, because Gitea's main branch only moves forward.
    """
    if not (checkout and checkout.commit) or (last and last.checked_out == checkout.commit):
        return [] if last is None else last.commit if last.tree == tree else [last.commit]
    if keep_line and last and not checkout.includes(last.commit):
        return [checkout.commit, last.commit]
    return checkout.commit if checkout.tree == tree else [checkout.commit]


def add_commit(pack: PackWriter, tree: str, parents: list[str], message: str, time: int) -> str:
    who = f"{AUTHOR} <{EMAIL}> {time} +0000"
    lines = [f"tree {tree}", *(f"parent {each}" for each in parents), f"author {who}", f"committer {who}"]
    return pack.add_bytes("commit", "\n".join([*lines, "", message]).encode()).oid
