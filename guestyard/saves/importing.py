"""Fills a draft from somewhere other than a guest: a source archive, a commit, or another save. Blocks."""

from collections.abc import Iterable

from guestyard.saves.draft import Draft
from guestyard.saves.git import Git
from guestyard.saves.records import EXECUTABLE, FILE, FOLDER, LINK, GitPack, Repository, Snapshot
from guestyard.saves.sources import OpenSource, SourceRepository
from guestyard.saves.trees import list_tree, only_in_commit, read_blob


def take_save(draft: Draft, save: Snapshot) -> None:
    draft.keep(save.entries.values())
    draft.details = save.details.model_copy(deep=True)


def take_source(draft: Draft, source: OpenSource, before: Snapshot | None, most_bytes: int) -> None:
    for member in source.members():
        mode = {"link": LINK, "folder": FOLDER}.get(member.kind, EXECUTABLE if member.executable else FILE)
        draft.add(member.path, mode, member.size, member.blocks)
        if member.tracked:
            draft.details.tracked.append(member.path)
        most_bytes -= member.size
    for repository in source.repositories:
        earlier = before.details.repositories.get(repository.path) if before else None
        draft.details.repositories[repository.path] = _packed(draft, repository, earlier)
    # Earlier packs may be full of commits that have been dropped since, and the job needs room too.
    if before and before.details.repositories and draft.details.history_size > most_bytes // 2:
        draft.details.repositories = {each.path: _packed(draft, each, None) for each in source.repositories}


def take_commit(draft: Draft, git: Git, commit: str) -> tuple[str, str]:
    """Adds its files. Returns it with its tree, for `Draft.seal`."""
    files = list_tree(git, commit)
    draft.details.only_in_commit = only_in_commit(file for file in files if not file.can_be_saved)
    with git.talk("cat-file", "--batch") as (requests, replies):
        for file in (file for file in files if file.can_be_saved):
            draft.add(file.path, file.mode, file.size, read_blob(requests, replies, file))
    return commit, git.run("rev-parse", f"{commit}^{{tree}}").decode().strip()


def take_history(draft: Draft, git: Git, commit: str, without: Iterable[str] = ()) -> None:
    """Adds what leads to a commit, less what leads to the commits `without`."""
    draft.add_history(_pack(draft, git, [commit], without).name)


def _pack(draft: Draft, git: Git, tips: Iterable[str], without: Iterable[str]) -> GitPack:
    asked = "".join([*(f"{tip}\n" for tip in tips), *(f"^{tip}\n" for tip in without)]).encode()
    name, path = draft.new_git_pack()
    with path.open("wb") as file:
        git.run_into(
            file, "pack-objects", "--revs", "--stdout", "--quiet", "--delta-base-offset", given=[asked]
        )
    return GitPack(name, path.stat().st_size)


def _packed(draft: Draft, source: SourceRepository, earlier: Repository | None) -> Repository:
    """A repository that is sent to a project again adds only its new objects."""
    references, known = source.references, set[str]()
    if earlier and not (references.shallow or earlier.references.shallow):
        asked = "".join(f"{tip}\n" for tip in earlier.references.tips).encode()
        rows = source.git.run("cat-file", "--batch-check", given=[asked]).decode().splitlines()
        known = {row.split()[0] for row in rows if not row.endswith(" missing")}
    packs = list(earlier.packs) if earlier and known else []
    if references.tips - known:
        packs.append(_pack(draft, source.git, references.tips, known))
    return Repository(references=references, packs=packs)
