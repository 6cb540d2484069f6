"""Makes a zip, a diff or a bundle of a save, when somebody asks for it. Every call blocks."""

import io
import re
import stat
import time
import zipfile
from collections.abc import Container, Iterable, Iterator
from contextlib import closing
from pathlib import Path
from typing import IO

from guestyard.blobs import CHUNK_BYTES
from guestyard.saves.git import Git
from guestyard.saves.pack import PackWriter
from guestyard.saves.reading import Reader
from guestyard.saves.records import FOLDER, LINK, Entry, Manifest, Snapshot, folders_of
from guestyard.saves.trees import committed, trees

BRANCH = "refs/heads/main"
# `git apply` cannot read this header as git writes it, when a folder's name ends with a space.
_SPACED_FOLDER = re.compile(rb"\Adiff --git a/(.* /.*) b/\1$")


class _Outbox(io.RawIOBase):
    """A file that cannot seek, and that hands on what is written to it."""

    def __init__(self) -> None:
        self.waiting = bytearray()

    def write(self, data: bytes) -> int:  # type: ignore[override]
        self.waiting += data
        return len(data)

    def take(self, least: int) -> Iterator[bytes]:
        if len(self.waiting) >= least:
            yield bytes(self.waiting)
            self.waiting.clear()


def zip_chunks(reader: Reader, manifest: Manifest, entries: list[Entry]) -> Iterator[bytes]:
    def member(name: str, mode: int) -> zipfile.ZipInfo:
        info = zipfile.ZipInfo(name, time.gmtime(manifest.time)[:6])
        info.create_system, info.external_attr = 3, mode << 16
        return info

    outbox = _Outbox()
    with zipfile.ZipFile(outbox, "w") as archive:
        for entry, blocks in reader.contents(entries):
            info = member(entry.path, stat.S_IFLNK | 0o777 if entry.mode == LINK else int(entry.mode, 8))
            info.compress_type, info.file_size = zipfile.ZIP_DEFLATED, entry.content.size
            with archive.open(info, "w") as target:
                for block in blocks:
                    target.write(block)
                    yield from outbox.take(CHUNK_BYTES)
            yield from outbox.take(CHUNK_BYTES)
        for entry in entries:
            if entry.mode == FOLDER:
                archive.writestr(member(f"{entry.path}/", stat.S_IFDIR | 0o755), b"")
    yield from outbox.take(1)


def write_diff(
    reader: Reader,
    before: Snapshot | None,
    sent: Container[str],
    after: Snapshot,
    folder: Path,
    output: IO[bytes],
) -> None:
    """Reads only the files that differ. One that has merely become ignored is not deleted by the patch.

    One that is no longer ignored is new to the user, unless they `sent` it.
    """
    old, new = (
        {path: e for path, e in save.entries.items() if e.mode != FOLDER} if save else {}
        for save in (before, after)
    )
    old = {path: entry for path, entry in old.items() if not entry.ignored or path in sent}
    paths = {
        path
        for path, latest in (old | new).items()
        if not latest.ignored and not (path in old and path in new and old[path].version == latest.version)
    }
    if not paths:
        return
    sides = [[side[path]._replace(ignored=False) for path in paths if path in side] for side in (old, new)]
    with closing(PackWriter(folder / "pack", "")) as pack:
        for entry, blocks in reader.contents([*sides[0], *sides[1]]):
            pack.add("blob", entry.content.size, blocks)
        tops = [
            [pack.add_bytes("tree", tree).oid for _, tree in trees(committed(side, {}))][-1] for side in sides
        ]
        pack.finish()
    # `git apply` refuses a file beneath what was a symlink, unless the patch deletes that link outright.
    links = {entry.path for entry in sides[0] if entry.mode == LINK}
    replaces_a_link = any(not links.isdisjoint(folders_of(entry.path)) for entry in sides[1])
    renames = "--no-renames" if replaces_a_link else "--find-renames"
    git = Git(folder / "git")
    git.create()
    with pack.path.open("rb") as file:
        git.run("index-pack", "--stdin", given=iter(lambda: file.read(CHUNK_BYTES), b""))
    with git.talk("diff-tree", "-r", "-p", "--binary", "--full-index", renames, *tops) as (_, patch):
        starts_line = True
        while part := patch.readline(CHUNK_BYTES):
            output.write(_SPACED_FOLDER.sub(rb'diff --git "a/\1" "b/\1"', part) if starts_line else part)
            starts_line = part.endswith(b"\n")


def load_history(reader: Reader, save_id: str, git: Git) -> None:
    """Adds the save's commit to a repository, with all that leads to it."""
    for pack in dict.fromkeys(pack for manifest in _line(reader, save_id) for pack in manifest.packs):
        git.run("index-pack", "--stdin", given=reader.chunks(pack))


def _line(reader: Reader, save_id: str | None) -> Iterable[Manifest]:
    while save_id:
        yield (manifest := reader.manifest(save_id))
        save_id = manifest.parent


def write_bundle(reader: Reader, save_id: str, folder: Path, output: IO[bytes]) -> None:
    """With the branches and tags of the project folder's repository. Its current branch ends at the save."""
    git, save = Git(folder / "git"), reader.snapshot(save_id)
    git.create()
    load_history(reader, save_id, git)
    head, refs = BRANCH, {}
    if save.manifest.repository == "sound":
        references = save.details.copies or save.details.repositories[""].references
        head, refs = references.head, dict(references.refs)
    if head.startswith("refs/"):
        refs[head] = save.manifest.commit
    (git.folder / "HEAD").write_text(f"ref: {head}\n" if head in refs else f"{save.manifest.commit}\n")
    (git.folder / "packed-refs").write_text("".join(f"{oid} {name}\n" for name, oid in refs.items()), "utf-8")
    # The current branch comes first, because a clone takes the first that is where HEAD is.
    git.run_into(
        output, "bundle", "create", "--quiet", "-", "HEAD", *([head] if head in refs else []), "--all"
    )
