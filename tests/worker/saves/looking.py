"""Ways to see what a job has left, as its owner would."""

import io
import secrets
import subprocess
import tarfile

from guestyard.blobs import Blobs
from guestyard.saves.service import Saves


def git(folder, *arguments, given=None):
    who = ["-c", "user.name=Test", "-c", "user.email=test@example.invalid"]
    ran = subprocess.run(["git", "-C", folder, *who, *arguments], input=given, capture_output=True)
    assert ran.returncode == 0, ran.stderr
    return ran.stdout.decode().strip()


def saves_of(yard):
    return Saves(yard.settings, yard.store.backend, Blobs(yard.settings))


def stored(yard):
    """The size of each blob, by its path."""
    folder = yard.settings.data_dir / "blobs"
    return {
        str(path.relative_to(folder)): path.stat().st_size for path in folder.rglob("*") if path.is_file()
    }


async def fetched(yard, route, key="alice"):
    return (await yard.http(key).get(route)).raise_for_status().content


async def cloned(yard, route, key="alice"):
    clone = yard.folder / secrets.token_hex(4)
    clone.with_suffix(".bundle").write_bytes(await fetched(yard, route, key))
    git(yard.folder, "clone", "-q", clone.with_suffix(".bundle"), clone)
    git(clone, "fsck", "--strict")
    return clone


async def as_source(yard, folder):
    """A tar of the folder, with any `.git` in it."""
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:gz") as archive:
        archive.add(folder, ".")
    upload = await yard.http().post("/v1/uploads", files={"file": ("source.tgz", packed.getvalue())})
    return {"upload": upload.raise_for_status().json()["id"]}
