"""Reads the .git folders of an archive: objects, branches and tags, and nothing that git would obey."""

import hashlib
import re
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path

from pydantic import ValidationError

from guestyard.saves.sources.entries import MIB, decode_name
from guestyard.saves.sources.errors import SourceError
from guestyard.saves.sources.repositories import (
    SourceRepository,
    UnreadableHistoryError,
    add_pack,
    checked,
    new_repository,
)
from guestyard.settings.files import FileSettings
from guestyard.types.references import References, is_kept

MOST_REPOSITORIES = 50
_MOST_PACKS = 1000
_LIST_BYTES = 8 * MIB
_REF_BYTES = 2048
_OBJECT_ID = re.compile(r"[0-9a-f]{40}")
_LOOSE_OBJECT = re.compile(r"objects/[0-9a-f]{2}/[0-9a-f]{38}")
_PACK = re.compile(r"objects/pack/[^/]+\.pack")


class GitFolders:
    """Takes their files in any order. One that cannot be read is left out, and its work tree is not."""

    def __init__(self, scratch: Path, limits: FileSettings) -> None:
        self._scratch = scratch
        self._limits = limits
        self._folders: dict[str, _GitFolder] = {}
        self._problems: dict[str, str] = {}
        self._packs = 0
        self._inflated = 0

    def add(self, repository: str, name: str, size: int, blocks: Iterable[bytes]) -> None:
        """`name` is the file's path inside .git."""
        if repository in self._problems:
            return
        try:
            folder = self._folder(repository)
            if _LOOSE_OBJECT.fullmatch(name):
                self._add_loose_object(folder, blocks)
            elif _PACK.fullmatch(name):
                self._add_pack(folder, blocks)
            elif name in ("packed-refs", "shallow"):
                folder.texts[name] = _text(name, size, blocks, _LIST_BYTES)
            elif name == "HEAD" or is_kept(name):
                folder.texts[name] = _text(name, size, blocks, _REF_BYTES)
        except UnreadableHistoryError as error:
            self._problems[repository] = str(error)

    def finish(self) -> tuple[list[SourceRepository], list[tuple[str, str]]]:
        """The repositories that are whole, and the path and cause of all that is left out."""
        repositories, left_out = [], []
        for path, folder in sorted(self._folders.items()):
            if path in self._problems:
                continue
            try:
                references, broken = folder.references()
                repositories.append(SourceRepository(path, checked(folder.git, references), folder.git))
                left_out += [(f"{_git_path(path)}/{name}", "it does not name an object") for name in broken]
            except UnreadableHistoryError as error:
                self._problems[path] = str(error)
        return repositories, left_out + [(_git_path(path), why) for path, why in self._problems.items()]

    def _folder(self, repository: str) -> "_GitFolder":
        if repository not in self._folders:
            # One place is held for the project folder's own repository, wherever it comes in the archive.
            if repository and len(self._folders.keys() | {""}) >= MOST_REPOSITORIES:
                raise UnreadableHistoryError(f"a source may hold at most {MOST_REPOSITORIES} repositories")
            self._folders[repository] = _GitFolder(self._scratch, self._limits)
        return self._folders[repository]

    def _add_pack(self, folder: "_GitFolder", blocks: Iterable[bytes]) -> None:
        self._packs += 1
        if self._packs > _MOST_PACKS:
            raise UnreadableHistoryError(
                f"the source has over {_MOST_PACKS} packs, which `git gc` would join"
            )
        add_pack(folder.git, blocks)

    def _add_loose_object(self, folder: "_GitFolder", blocks: Iterable[bytes]) -> None:
        """It is filed under the hash of its content. A damaged one is dropped, so it counts as missing."""
        incoming = folder.git.folder / "incoming"
        digest, inflater = hashlib.sha1(), zlib.decompressobj()
        try:
            with incoming.open("wb") as file:
                for block in blocks:
                    file.write(block)
                    for plain in self._inflate(inflater, block):
                        digest.update(plain)
                    if inflater.unused_data:
                        return
        except zlib.error:
            return
        if inflater.eof:
            name = digest.hexdigest()
            target = folder.git.folder / "objects" / name[:2] / name[2:]
            target.parent.mkdir(exist_ok=True)
            incoming.replace(target)

    def _inflate(self, inflater: "zlib._Decompress", block: bytes) -> Iterator[bytes]:
        while plain := inflater.decompress(block, MIB):
            self._inflated += len(plain)
            if self._inflated > self._limits.history_mb * MIB:
                raise SourceError(
                    f"The source's history unpacks to more than {self._limits.history_mb} MiB. "
                    "Send a shallow clone, or raise files.history_mb."
                )
            yield plain
            block = inflater.unconsumed_tail


class _GitFolder:
    def __init__(self, scratch: Path, limits: FileSettings) -> None:
        self.git = new_repository(scratch, limits)
        self.texts: dict[str, str] = {}

    def references(self) -> tuple[References, list[str]]:
        """Also gives the branches and tags that name no object, such as an alias of another branch."""
        if "HEAD" not in self.texts:
            raise UnreadableHistoryError("it has no HEAD")
        packed = (line.partition(" ") for line in self.texts.get("packed-refs", "").split("\n"))
        named = {name.removesuffix("\r"): target for target, _, name in packed} | self.texts
        refs = {name: target for name, target in sorted(named.items()) if is_kept(name)}
        broken = [name for name, target in refs.items() if not _OBJECT_ID.fullmatch(target)]
        head = self.texts["HEAD"].removeprefix("ref: ")
        unreadable = UnreadableHistoryError("it is damaged, or it uses SHA-256 or reftables")
        if head in broken or head.startswith("refs/tags/"):
            raise unreadable
        for name in broken:
            del refs[name]
        try:
            return References(head=head, refs=refs, shallow=self.texts.get("shallow", "").split()), broken
        except ValidationError:
            raise unreadable from None


def _text(name: str, size: int, blocks: Iterable[bytes], most: int) -> str:
    if size > most:
        raise UnreadableHistoryError(f"its {name} is too large")
    return decode_name(b"".join(blocks).strip())


def _git_path(repository: str) -> str:
    return f"{repository}/.git".removeprefix("/")
