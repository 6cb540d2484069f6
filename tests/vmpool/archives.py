"""Plays the host's part in saves: writes archives for a runner, and reads what it hands back."""

import gzip
import io
import json
from dataclasses import dataclass, field

from guestyard.types.transcript import new_call_id
from guestyard_vmpool.link.transfer import Packing, fetch_archive, send_archive
from guestyard_vmpool.runner.archive import header


def file(path, content=b"x", executable=False, **fields):
    return header(path, size=len(content), executable=executable, **fields) + content


def repository(path, references, *packs, chunk_bytes=100):
    body = json.dumps(references).encode()
    entries = [header(path, repository=True, size=len(body), adds=False) + body]
    for number, pack in enumerate(packs):
        chunks = (pack[start : start + chunk_bytes] for start in range(0, len(pack), chunk_bytes))
        entries += [header(path, pack=number, size=len(chunk)) + chunk for chunk in chunks]
    return b"".join(entries)


async def in_pieces(data, size=70_001):
    for start in range(0, len(data), size):
        yield data[start : start + size]


async def unwatched():
    pass


@dataclass
class Repository:
    references: dict | None = None
    adds: bool | None = None
    pack: bytes = b""
    left_out: str | None = None
    ignored: bool = False


@dataclass
class Archive:
    files: dict = field(default_factory=dict)
    executable: dict = field(default_factory=dict)
    links: dict = field(default_factory=dict)
    folders: set = field(default_factory=set)
    unchanged: set = field(default_factory=set)
    left_out: dict = field(default_factory=dict)
    # The whole entry of each left-out path.
    details: dict = field(default_factory=dict)
    repositories: dict = field(default_factory=dict)
    tracked: set = field(default_factory=set)

    def add(self, entry, body):
        path = entry.pop("path")
        if "pack" in entry:
            self.repositories[path].pack += body
        elif "tracked" in entry:
            self.tracked.add(path)
        elif "repository" in entry:
            references = json.loads(body) if body else None
            left_out = entry.get("left_out"), entry.get("ignored", False)
            self.repositories[path] = Repository(references, entry.get("adds"), b"", *left_out)
        elif "left_out" in entry:
            self.left_out[path], self.details[path] = entry["left_out"], entry
        elif "size" in entry:
            self.files[path], self.executable[path] = body, entry["executable"]
        elif "link" in entry:
            self.links[path] = entry["link"]
        elif "folder" in entry:
            self.folders.add(path)
        else:
            self.unchanged.update(entry["unchanged"])


def parse(data, most_bytes):
    archive, stream = Archive(), io.BytesIO(gzip.decompress(data))
    for line in iter(stream.readline, b""):
        entry = json.loads(line)
        most_bytes -= entry.get("size", 0)
        archive.add(entry, stream.read(entry.get("size", 0)))
    assert most_bytes >= 0
    # A folder that is too full may be named for the sake of a part of it.
    whole = [path for path, reason in archive.left_out.items() if reason != "too_many"]
    for path in (*archive.files, *archive.links, *archive.folders, *archive.unchanged):
        assert not any(f"{path}/".startswith(f"{other}/") for other in whole), path
    return archive


class Host:
    """Remembers which baseline the guest and the host share."""

    def __init__(self, runner):
        self.runner, self.baseline = runner, None

    async def send(self, *entries, baseline=None):
        pieces = in_pieces(gzip.compress(b"".join(entries), 1))
        return await send_archive(self.runner, pieces, baseline, unwatched)

    async def restore(self, *entries):
        self.baseline = await self.send(*entries, baseline=new_call_id())

    async def save(self, most_files=1000, most_bytes=2**26):
        """None if nothing has changed."""
        name, since = new_call_id(), self.baseline or "start"
        packing = Packing(name, since, self.baseline is not None, False, most_files, most_bytes)
        data = b"".join([piece async for piece in fetch_archive(self.runner, packing)])
        if not data:
            return None
        self.baseline = name
        return parse(data, most_bytes)
