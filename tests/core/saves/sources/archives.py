"""Makes sources, and reads them back as plain values."""

import io
import os
import subprocess
import tarfile
import zipfile
from contextlib import contextmanager

import pytest

from guestyard.saves.sources import SourceError, check_source, open_source
from guestyard.settings.files import FileSettings

_GIT = {
    "GIT_CONFIG_GLOBAL": os.devnull,
    "GIT_CONFIG_NOSYSTEM": "1",
    "GIT_AUTHOR_NAME": "Ann",
    "GIT_AUTHOR_EMAIL": "ann@example.org",
    "GIT_COMMITTER_NAME": "Ann",
    "GIT_COMMITTER_EMAIL": "ann@example.org",
}


def sh(folder, script):
    done = subprocess.run(["sh", "-ec", script], cwd=folder, env=os.environ | _GIT, capture_output=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.decode().strip()


def tar_entry(name, content=b"", **fields):
    info = tarfile.TarInfo(name)
    info.size = len(content)
    for field, value in fields.items():
        setattr(info, field, value)
    return info, content


def write_tar(file, *entries, mode="w"):
    with tarfile.open(file, mode) as archive:
        for info, content in entries:
            archive.addfile(info, io.BytesIO(content))
    return file


def zip_entry(name, content=b"", **fields):
    info = zipfile.ZipInfo(name)
    info.compress_type = zipfile.ZIP_DEFLATED
    for field, value in fields.items():
        setattr(info, field, value)
    return info, content


def write_zip(file, *entries):
    with zipfile.ZipFile(file, "w") as archive:
        for info, content in entries:
            archive.writestr(info, content)
    return file


@contextmanager
def opened(file, **limits):
    """The source and its tree: bytes for a file, ("x", bytes), ("link", target), or None for a folder."""
    check_source(file, FileSettings(**limits))
    with open_source(file, file.parent / "scratch", FileSettings(**limits)) as source:
        tree = {}
        for member in source.members():
            content = b"".join(member.blocks)
            assert len(content) == member.size
            assert member.path not in tree
            as_file = ("x", content) if member.executable else content
            tree[member.path] = {"folder": None, "link": ("link", content), "file": as_file}[member.kind]
        yield source, tree
    assert not list((file.parent / "scratch").iterdir())


def tree_of(file, **limits):
    with opened(file, **limits) as (_, tree):
        return tree


def refusal(file, **limits):
    """The message, which must be the same at submission and in the worker."""
    with pytest.raises(SourceError) as checked:
        check_source(file, FileSettings(**limits))
    with pytest.raises(SourceError) as read:
        read_all(file, **limits)
    assert str(checked.value) == str(read.value)
    assert str(read.value).isprintable()
    return str(read.value)


def read_all(file, **limits):
    with open_source(file, file.parent / "scratch", FileSettings(**limits)) as source:
        for member in source.members():
            for _ in member.blocks:
                pass
