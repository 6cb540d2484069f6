"""Lays a guest's changes over the files that it had, in a draft. Blocks."""

import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from pydantic import ValidationError

from guestyard.saves.draft import Draft
from guestyard.saves.records import (
    EXECUTABLE,
    FILE,
    FOLDER,
    LINK,
    MAX_LINK_BYTES,
    Details,
    GitPack,
    Repository,
    Snapshot,
    folders_of,
)
from guestyard.settings.files import FileSettings
from guestyard.types.paths import path_problem
from guestyard.types.references import References
from guestyard_worker.saves.changes import Change, RefusedError, damaged, read_changes, too_large, too_many
from guestyard_worker.saves.left_out import LeftOut

MAX_REPOSITORIES = 100
MAX_REFERENCES_BYTES = 2**23


class Merge:
    def __init__(self, draft: Draft, before: Snapshot | None, settings: FileSettings) -> None:
        self._draft, self._settings = draft, settings
        self._entries = before.entries if before else {}
        self._details = before.details if before else Details()
        self._named: set[str] = set()
        self._folders: set[str] = set()
        # What the save before had at or beneath these stays.
        self._spared: set[str] = set()
        self._left_out: list[tuple[Change, LeftOut]] = []
        self._repositories: dict[str, Repository] = {}
        self._references_bytes = 0
        self._open_packs: dict[tuple[str, int], Path] = {}

    def run(self, archive: Path) -> list[LeftOut]:
        tracked = list(self._details.tracked)
        for change, blocks in read_changes(archive, self._settings):
            if change.repository or change.pack is not None:
                self._take_repository(change, blocks)
            elif change.unchanged is not None:
                self._take_unchanged(change.unchanged)
            elif change.tracked:
                tracked.append(change.path)
            else:
                self._take(change, blocks)
        self._draft.keep(entry for path, entry in self._entries.items() if not self._is_gone(path))
        left_out = self._judged(tracked)
        if any(each.is_work for each in left_out):
            # A file that seems deleted may have become part of what could not be saved.
            self._draft.keep(self._entries.values())
            self._repositories = self._details.repositories | self._repositories
        self._draft.details = self._details.model_copy(
            update={"repositories": self._repositories, "tracked": tracked}
        )
        self._check_limits()
        return left_out

    def _take_unchanged(self, paths: list[str]) -> None:
        for path in paths:
            # The paths of the save before have been checked. The guest also lists those that it refused.
            if path not in self._entries and path_problem(path):
                self._leave_out(Change(path=path))
            else:
                self._name(path)

    def _name(self, path: str) -> None:
        self._named.add(path)
        if path.rpartition("/")[0] not in self._folders:
            # Each costs memory, and one path can name hundreds.
            self._folders.update(folders_of(path))
            if len(self._folders) > self._settings.job_files:
                raise too_many(self._settings)

    def _take(self, change: Change, blocks: Iterator[bytes]) -> None:
        if change.left_out or path_problem(change.path):
            self._leave_out(change)
            if change.left_out not in (None, "special"):
                self._spared.add(change.path)
            return
        self._name(change.path)
        if change.link is not None:
            target = _link_target(change.link)
            self._draft.add(change.path, LINK, len(target), [target])
        elif change.folder:
            self._draft.add(change.path, FOLDER)
        elif change.size is not None:
            was_executable = change.path in self._entries and self._entries[change.path].mode == EXECUTABLE
            executable = was_executable if change.executable is None else change.executable
            self._draft.add(change.path, EXECUTABLE if executable else FILE, change.size, blocks)

    def _take_repository(self, change: Change, blocks: Iterator[bytes]) -> None:
        path, earlier = change.path, self._details.repositories.get(change.path)
        if path and path_problem(path):
            if change.repository:
                self._leave_out(change)
        elif change.pack is not None:
            self._take_chunk(path, change.pack, blocks)
        elif change.size is not None and not change.left_out:
            self._references_bytes += change.size
            if self._references_bytes > MAX_REFERENCES_BYTES or (change.adds and not earlier):
                raise damaged()
            self._take_references(change, b"".join(blocks), earlier.packs if earlier and change.adds else [])
        else:
            self._stay(change)
        if len(self._repositories) + len(self._open_packs) > 2 * MAX_REPOSITORIES:
            raise damaged()

    def _take_references(self, change: Change, text: bytes, packs: list[GitPack]) -> None:
        try:
            references = References.model_validate_json(text)
        except ValidationError:
            self._stay(change.model_copy(update={"left_out": "unreadable"}))
        else:
            self._repositories[change.path] = Repository(references=references, packs=list(packs))

    def _stay(self, change: Change) -> None:
        self._repositories.pop(change.path, None)
        if earlier := self._details.repositories.get(change.path):
            self._repositories[change.path] = earlier
        if change.left_out:
            self._leave_out(change)

    def _take_chunk(self, path: str, number: int, blocks: Iterator[bytes]) -> None:
        repository = self._repositories.get(path)
        if repository is None or repository is self._details.repositories.get(path):
            return
        if (path, number) not in self._open_packs:
            name, self._open_packs[path, number] = self._draft.new_git_pack()
            repository.packs.append(GitPack(name, 0))
        if not repository.packs:
            raise damaged()
        with self._open_packs[path, number].open("ab") as file:
            file.writelines(blocks)
            repository.packs[-1] = repository.packs[-1]._replace(size=file.tell())

    def _leave_out(self, change: Change) -> None:
        self._left_out.append((change, LeftOut.of(change, self._settings)))

    def _is_gone(self, path: str) -> bool:
        return path not in self._named and self._spared.isdisjoint([path, *folders_of(path)])

    def _judged(self, tracked: list[str]) -> list[LeftOut]:
        """What is ignored and untracked is not work, and neither is an upload that is still as it came."""
        suspects = [
            each.path for change, each in self._left_out if each.is_work and _can_ask_git(change.path)
        ]
        ignored = self._draft.ignored(suspects) if suspects else set()
        if ignored:
            tracked = [*tracked, *(path for path, entry in self._entries.items() if not entry.ignored)]
            ignored -= {*tracked, *(f"{folder}/" for path in tracked for folder in folders_of(path))}
        return [
            replace(each, is_work=False)
            if each.path in ignored or (change.untouched and change.path not in self._entries)
            else each
            for change, each in self._left_out
        ]

    def _check_limits(self) -> None:
        entries = self._draft.entries().values()
        history = self._draft.details.history_size
        if (
            sum(len(each.references.model_dump_json()) for each in self._repositories.values())
            > MAX_REFERENCES_BYTES
        ):
            raise RefusedError("Their repositories have too many branches and tags.")
        if len(entries) > self._settings.job_files:
            raise too_many(self._settings)
        if history + sum(entry.content.size for entry in entries) > self._settings.job_mb << 20:
            raise too_large(self._settings)


def _can_ask_git(path: str) -> bool:
    """A name with a control character, or one that is not UTF-8, cannot be saved but can be ignored."""
    return not path_problem(re.sub("[\x01-\x1f\x7f-\x9f\udc80-\udcff]", "_", path))


def _link_target(text: str) -> bytes:
    try:
        target = text.encode(errors="surrogateescape")
    except UnicodeEncodeError:
        raise damaged() from None
    if not 0 < len(target) <= MAX_LINK_BYTES or b"\0" in target:
        raise damaged()
    return target
