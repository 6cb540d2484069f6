"""Finds the parts of a new save that hold a secret, and are therefore withheld from Gitea and from links.

They stay in the save, for its owner. The save lists the texts that were found for as long as it holds them,
so that later jobs, which do not have the secret, still mask and withhold them. Every call blocks.
"""

import shutil
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from guestyard.saves.exports import load_history
from guestyard.saves.finding import Finder, Found
from guestyard.saves.git import Git, GitRefusedError
from guestyard.saves.reading import Reader
from guestyard.saves.records import Entry, HeldSecret, Repository, Snapshot
from guestyard.types.masks import Masks
from guestyard.types.text import one_line, printable, storable

NAMED_IN_A_NOTE = 5

Contents = Callable[[Iterable[Entry]], Iterator[tuple[Entry, Iterator[bytes]]]]


@dataclass(frozen=True)
class Search:
    finder: Finder
    # Saves that have been searched for all the same secrets. What the new one shares with them is not read.
    searched: Sequence[Snapshot]
    reader: Reader
    # These two also read what is new in the save.
    contents: Contents
    read_pack: Callable[[str], Iterable[bytes]]
    scratch: Path
    most_bytes: int

    def run(
        self, entries: dict[str, Entry], repositories: dict[str, Repository], parent: Snapshot | None
    ) -> list[HeldSecret]:
        held: dict[tuple[str, str], HeldSecret] = {}

        def each_of(found: Found) -> Iterator[HeldSecret]:
            return (held.setdefault(each, HeldSecret(name=each[0], text=each[1])) for each in found)

        for path, found in sorted(self._in_files(entries).items()):
            for secret in each_of(found):
                secret.files.append(path)
        for path, repository in sorted(repositories.items()):
            for secret in each_of(self._in_repository(path, repository)):
                secret.repositories.append(path)
        for secret in each_of(self._in_history(parent) if parent else set()):
            secret.in_history = True
        return [held[each] for each in sorted(held)]

    def _in_files(self, entries: dict[str, Entry]) -> dict[str, Found]:
        found: dict[str, Found] = {}
        for save in self.searched:
            before: dict[str, Found] = defaultdict(set)
            for secret in save.details.secrets:
                for path in secret.files:
                    before[path].add(secret.pair)
            same = (
                path
                for path, each in save.entries.items()
                if path in entries and entries[path].version == each.version
            )
            found |= {path: before[path] for path in same}
        new = [entry for path, entry in entries.items() if path not in found]
        found |= {entry.path: self.finder.in_text(entry.path) for entry in new}
        for entry, blocks in self.contents(new):
            found[entry.path] |= self.finder.in_blocks(blocks)
        return found

    def _in_repository(self, path: str, repository: Repository) -> Found:
        found, packs = Found(), repository.packs
        for save in self.searched:
            earlier = save.details.repositories.get(path)
            if earlier and repository.packs[: len(earlier.packs)] == earlier.packs:
                found = {each.pair for each in save.details.secrets if path in each.repositories}
                packs = repository.packs[len(earlier.packs) :]
        if not packs:
            return found
        git = self._new_repository()
        for pack in packs:
            # A repository with a pack that git cannot read enters no commit.
            with suppress(GitRefusedError):
                git.run("index-pack", "--stdin", given=self.read_pack(pack.name))
        return found | self.finder.in_repository(git)

    def _in_history(self, parent: Snapshot) -> Found:
        """A value can be there only from before it was given as a secret."""
        found = {each.pair for each in parent.details.secrets if each.in_history}
        if any(each is parent for each in self.searched):
            return found
        git = self._new_repository()
        load_history(self.reader, parent.manifest.id, git)
        return found | self.finder.in_history(git, parent.manifest.commit)

    def _new_repository(self) -> Git:
        git = Git(self.scratch / "searched")
        shutil.rmtree(git.folder, ignore_errors=True)
        git.create()
        # A small pack can describe an object of any size.
        git.environment["GIT_ALLOC_LIMIT"] = str(self.most_bytes)
        return git


def note_on_withheld(secrets: Sequence[HeldSecret], masks: Masks) -> str | None:
    """For the job's owner."""
    places = sorted({path for each in secrets for path in each.files})
    places += sorted(
        {f"the commits in {PurePosixPath(path, '.git')}" for each in secrets for path in each.repositories}
    )
    if not places:
        return None
    named = [one_line(printable(storable(masks.hide(place))), 80) for place in places[:NAMED_IN_A_NOTE]]
    more = [f"and {len(places) - len(named)} more"] if len(places) > len(named) else []
    names = ", ".join(sorted({each.name for each in secrets if each.files or each.repositories}))
    return f"Withheld from Gitea and links, for holding the value of {names}: {'; '.join(named + more)}."
