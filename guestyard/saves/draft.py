"""Puts a new save together on this machine's disk. Every call blocks."""

import shutil
import tempfile
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from guestyard.blobs import CHUNK_BYTES
from guestyard.saves import index
from guestyard.saves.checkout import Checkout, Checkouts
from guestyard.saves.committing import add_commit, add_trees, beside_the_files, parents_for
from guestyard.saves.finding import Finder
from guestyard.saves.ignoring import MAX_RULES_BYTES, ignored_among, is_rules
from guestyard.saves.pack import PackWriter
from guestyard.saves.reading import Reader, inflated
from guestyard.saves.records import (
    FOLDER,
    LINK,
    Details,
    Entry,
    GitPack,
    Manifest,
    Snapshot,
    folders_of,
    is_project_store,
    new_name,
    store_of,
)
from guestyard.saves.stores import NewSave
from guestyard.saves.withholding import Search, note_on_withheld
from guestyard.saves.workspace import Workspace
from guestyard.settings import Settings
from guestyard.types.masks import Masks


class DraftWorkspace(Workspace):
    """A work folder for drafts. Their files are in it, so store them before it is closed."""

    def __init__(self, settings: Settings, reader: Reader) -> None:
        super().__init__(settings)
        self.reader = reader
        # Twice the limits, because a commit may hold more than the work tree does.
        self.most_bytes = 2 * settings.files.job_mb << 20
        self.checkouts = Checkouts(self.folder, 2 * settings.files.job_files, self.most_bytes)

    def scratch(self) -> Path:
        """A new folder, which lasts until `clear`."""
        return Path(tempfile.mkdtemp(prefix="scratch-", dir=self.folder))

    def clear(self) -> None:
        for folder in self.folder.glob("scratch-*"):
            shutil.rmtree(folder, ignore_errors=True)


@dataclass(frozen=True)
class Plan:
    """Where a new save goes, and what it comes after."""

    id: str
    job: str | None
    time: int
    parent: Snapshot | None = None
    # Whether it may leave contents in other stores. Otherwise it copies them.
    borrows: bool = False
    guest: str | None = None
    is_interim: bool = False
    # The job's secrets, and an earlier job's save that is known to hold no more of them than it lists.
    masks: Masks = field(default_factory=Masks)
    searched: str | None = None


class Draft:
    """Starts empty. Of two entries that conflict, an added one wins over a kept one, and else the later."""

    def __init__(self, workspace: DraftWorkspace, plan: Plan, *similar: Snapshot | None) -> None:
        """Contents that the parent or a `similar` save has are shared with it."""
        self.details = Details()
        self._workspace, self._plan = workspace, plan
        self._folder = workspace.scratch()
        self._kept: dict[str, Entry] = {}
        self._added: dict[str, Entry] = {}
        self._entries: dict[str, Entry] | None = None
        self._rules: dict[str, Path] = {}
        self._packs: dict[str, Path | str] = {}
        self._history_packs: list[str] = []
        self._earlier = [save for save in (*similar, plan.parent) if save]
        known = [
            content
            for save in self._earlier
            for content in (
                save.manifest.details,
                *(page for _, page in save.manifest.pages),
                *(entry.content for entry in save.entries.values()),
            )
            if content.oid and self._may_use(content.pack)
        ]
        self._pack = PackWriter(self._folder / "pack", f"{plan.id}.pack", known)

    def close(self) -> None:
        self._pack.close()

    def keep(self, entries: Iterable[Entry]) -> None:
        """Of an earlier save."""
        self._kept.update((entry.path, entry) for entry in entries)
        self._entries = None

    def add(self, path: str, mode: str, size: int = 0, blocks: Iterable[bytes] = ()) -> None:
        """A link's content is its target."""
        entry, is_small = Entry(path, mode), size <= MAX_RULES_BYTES
        if mode == LINK or (is_small and is_rules(entry)):
            blocks = [data := b"".join(blocks)]
            if mode == LINK:
                entry = entry._replace(link=data.decode(errors="surrogateescape"))
            else:
                self._rules[path] = self._new_file()
                self._rules[path].write_bytes(data)
        if mode != FOLDER:
            entry = entry._replace(content=self._pack.add("blob", size, blocks))
        self._added.pop(path, None)
        self._added[path], self._entries = entry, None

    def new_git_pack(self) -> tuple[str, Path]:
        """Its name, and the file to write it in. It is stored if a repository or the history names it."""
        name = f"{self._plan.id}-{len(self._packs)}.pack"
        self._packs[name] = path = self._new_file()
        return name, path

    def add_history(self, pack: str) -> None:
        """Name a pack that the save's commit needs."""
        self._history_packs.append(pack)

    def entries(self) -> dict[str, Entry]:
        """Sorted by path. It is kept until the draft changes, so do not change it."""
        if self._entries is None:
            self._entries = _without_conflicts((*reversed(self._added.values()), *self._kept.values()))
        return self._entries

    def is_same_as(self, other: Snapshot | None) -> bool:
        theirs, repositories = (other.entries, other.details.repositories) if other else ({}, {})
        ours = self.entries()
        return (
            self.details.repositories == repositories
            and ours.keys() == theirs.keys()
            and all(entry.version == theirs[path].version for path, entry in ours.items())
        )

    def ignored(self, paths: Iterable[str]) -> set[str]:
        """Those that the draft's .gitignore files name. A folder's path ends with a slash."""
        rules = [entry for entry in self.entries().values() if is_rules(entry)]
        if not rules:
            return set()
        return ignored_among(paths, self._rule_files(rules), self._folder)

    def _rule_files(self, rules: list[Entry]) -> Iterator[tuple[Entry, Iterator[bytes]]]:
        yield from ((each, _chunks(self._rules[each.path])) for each in rules if each.path in self._rules)
        yield from self._workspace.reader.contents(each for each in rules if each.path not in self._rules)

    def seal(self, message: str, commit: tuple[str, str] | None = None) -> NewSave:
        """With a `commit` and its tree, that stands for the save, and none is made."""
        plan, parent = self._plan, self._plan.parent.manifest if self._plan.parent else None
        checkout = self._checkout()
        withheld_note = self._find_secrets()
        entries = self._marked(self._within_reach(self.entries()), checkout)
        is_withheld = any("" in each.repositories for each in self.details.secrets)
        checkout = None if is_withheld else checkout
        self._add_copies(checkout)
        if commit is None:
            self.details.only_in_commit = beside_the_files(entries, self.details, plan.parent, checkout)
        is_project = is_project_store(store_of(plan.id))
        tree = add_trees(self._pack, entries, self.details, plan.parent)
        tip = parent.tip_for(plan.job) if parent else None
        if commit is None:
            found = parents_for(tree, tip, checkout, keep_line=is_project)
            made = (
                found if isinstance(found, str) else add_commit(self._pack, tree, found, message, plan.time)
            )
            commit = made, tree
        pages = [(first, self._pack.add_bytes("blob", page)) for first, page in index.pages(entries)]
        copied_bytes = self._copy_git_packs()
        details = self._pack.add_bytes("blob", self.details.model_dump_json().encode())
        self._pack.finish()

        git_packs = [pack.name for each in self.details.repositories.values() for pack in each.packs]
        packs = {
            name: self._packs[name] for name in (*git_packs, *self._history_packs) if name in self._packs
        }
        packs[self._pack.name] = self._pack.path
        size = copied_bytes + sum(each.stat().st_size for each in packs.values() if isinstance(each, Path))
        used = {entry.content.pack for entry in entries if entry.content.oid}
        had = {entry.content.pack for entry in plan.parent.entries.values()} if plan.parent else set()
        top_packs = [pack.name for pack in self.details.repositories[""].packs] if checkout else []
        all_packs = (*used, *git_packs, *packs, details.pack, *(page.pack for _, page in pages))
        is_same_store = parent and store_of(parent.id) == store_of(plan.id)
        has_top = "" in self.details.repositories
        manifest = Manifest(
            id=plan.id,
            parent=parent and parent.id,
            job=plan.job,
            guest=plan.guest,
            is_interim=plan.is_interim,
            settled=tip if plan.is_interim else None,
            edition=plan.id if is_project else parent and parent.edition,
            source_note=parent.source_note if parent and parent.job == plan.job else None,
            holds_secrets=bool(self.details.secrets),
            withheld_note=withheld_note,
            time=plan.time,
            files=sum(entry.mode != FOLDER for entry in entries),
            size=sum(entry.content.size for entry in entries),
            history_bytes=size + (parent.history_bytes if parent and is_same_store else 0),
            commit=commit[0],
            tree=commit[1],
            repository="sound" if checkout else "withheld" if is_withheld else "apart" if has_top else "none",
            checked_out=checkout and checkout.commit,
            pages=pages,
            details=details,
            packs=sorted({self._pack.name, *(used - had), *top_packs, *self._history_packs}),
            stores=sorted({*map(store_of, all_packs), *(parent.stores if parent else ())}),
        )
        return NewSave(manifest, packs)

    def _may_use(self, pack: str) -> bool:
        return self._plan.borrows or store_of(pack) == store_of(self._plan.id)

    def _new_file(self) -> Path:
        return self._folder / new_name()

    def _read_pack(self, name: str) -> Iterator[bytes]:
        here = self._packs.get(name)
        return _chunks(here) if isinstance(here, Path) else self._workspace.reader.chunks(name)

    def _contents(self, entries: Iterable[Entry]) -> Iterator[tuple[Entry, Iterator[bytes]]]:
        stored = []
        for entry in entries:
            if entry.content.pack == self._pack.name:
                yield entry, inflated(self._pack.deflated(entry.content))
            else:
                stored.append(entry)
        yield from self._workspace.reader.contents(stored)

    def _find_secrets(self) -> str | None:
        """Those of the job, and those that earlier saves hold. Returns a note on what holds them."""
        plan, workspace = self._plan, self._workspace
        listed = [self.details, *(save.details for save in self._earlier)]
        masks = plan.masks.and_also(each.pair for details in listed for each in details.secrets)
        if not masks:
            return None

        def is_searched(save: Snapshot) -> bool:
            is_ours = save.manifest.id == plan.searched or (plan.job and save.manifest.job == plan.job)
            return bool(is_ours) or {each.pair for each in save.details.secrets}.issuperset(masks.secrets)

        search = Search(
            finder=Finder(masks.secrets),
            searched=[save for save in self._earlier if is_searched(save)],
            reader=workspace.reader,
            contents=self._contents,
            read_pack=self._read_pack,
            scratch=self._folder,
            most_bytes=workspace.most_bytes,
        )
        self.details.secrets = search.run(self.entries(), self.details.repositories, plan.parent)
        return note_on_withheld(self.details.secrets, masks)

    def _checkout(self) -> Checkout | None:
        top = self.details.repositories.get("")
        return self._workspace.checkouts.open(top, self._read_pack) if top else None

    def _add_copies(self, checkout: Checkout | None) -> None:
        """Stores the copies of a shallow clone's commits that no earlier save has."""
        self.details.copies = None
        if not (checkout and self.details.repositories[""].references.shallow):
            return
        self.details.copies = checkout.references
        earlier = self._plan.parent.details.copies if self._plan.parent else None
        asked = [*checkout.references.tips, *(f"^{tip}" for tip in (earlier.tips if earlier else ()))]
        given = [f"{each}\n".encode() for each in asked]
        if new := checkout.git.run("rev-list", "--ignore-missing", "--stdin", given=given):
            name, path = self.new_git_pack()
            with path.open("wb") as file:
                checkout.git.run_into(file, "pack-objects", "--stdout", "--quiet", given=[new])
            self.add_history(name)

    def _within_reach(self, entries: dict[str, Entry]) -> dict[str, Entry]:
        """Copies the contents that lie in a store which this save may not use."""
        far = [
            entry for entry in entries.values() if entry.content.oid and not self._may_use(entry.content.pack)
        ]
        for entry, blocks in self._workspace.reader.contents(
            e for e in far if e.content.oid not in self._pack.known
        ):
            self._pack.add("blob", entry.content.size, blocks)
        return entries | {
            each.path: each._replace(content=self._pack.known[each.content.oid]) for each in far
        }

    def _marked(self, entries: dict[str, Entry], checkout: Checkout | None) -> list[Entry]:
        """As in git, a .gitignore has no say over a file that is tracked."""
        ignored = self.ignored(path + "/" * (entry.mode == FOLDER) for path, entry in entries.items())
        ignored = {path.removesuffix("/") for path in ignored}
        ignored -= {file.path for file in (checkout.files if checkout else ())}
        self.details.tracked = sorted(ignored.intersection(self.details.tracked))
        ignored.difference_update(self.details.tracked)
        self.details.ignored_for_secrets = sorted(self.details.withheld - ignored)
        ignored.update(self.details.ignored_for_secrets)
        return [
            entry if entry.ignored == (path in ignored) else entry._replace(ignored=path in ignored)
            for path, entry in entries.items()
        ]

    def _copy_git_packs(self) -> int:
        size = 0
        for path, repository in self.details.repositories.items():
            packs = list(repository.packs)
            for number, pack in enumerate(packs):
                if not self._may_use(pack.name):
                    packs[number] = GitPack(f"{self._plan.id}-{len(self._packs)}.pack", pack.size)
                    self._packs[packs[number].name] = pack.name
                    size += pack.size
            self.details.repositories[path] = repository.model_copy(update={"packs": packs})
        return size


def _without_conflicts(candidates: Iterable[Entry]) -> dict[str, Entry]:
    """Of two with one path, or of a file and what lies beneath its path, the first wins."""
    entries: dict[str, Entry] = {}
    filled: set[str] = set()
    for entry in candidates:
        path = entry.path
        if path in entries or path in filled:
            continue
        # A folder that is filled has no file above it.
        if path.rpartition("/")[0] not in filled:
            above = folders_of(path)
            if any(each in entries and entries[each].mode != FOLDER for each in above):
                continue
            filled.update(above)
        entries[path] = entry
    return {path: entries[path] for path in sorted(entries) if path not in filled}


def _chunks(path: Path) -> Iterator[bytes]:
    with path.open("rb") as file:
        yield from iter(lambda: file.read(CHUNK_BYTES), b"")
