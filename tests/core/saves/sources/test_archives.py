"""Zips and tars, as the tools of each system write them."""

import stat
import struct
import tarfile
import tracemalloc
import zlib

import pytest

from guestyard.saves.sources import check_source
from guestyard.settings.files import FileSettings
from tests.core.saves.sources.archives import (
    opened,
    read_all,
    sh,
    tar_entry,
    tree_of,
    write_tar,
    write_zip,
    zip_entry,
)

MAKE = r"""
mkdir -p app/src app/empty; cd app
printf 'a\r\n\0' > src/café.bin; printf '#!' > run; chmod +x run; ln -s ../nowhere link; printf b > 'a\b'
"""
TREE = {
    "src": None,
    "empty": None,
    "src/café.bin": b"a\r\n\0",
    "run": ("x", b"#!"),
    "link": ("link", b"../nowhere"),
    "a\\b": b"b",
}
APPLE_DOUBLE = b"\x00\x05\x16\x07\x00\x02\x00\x00Mac OS X"


@pytest.mark.parametrize(
    "command",
    [
        "tar cf source app",
        "tar czf source --format=pax app",
        "tar cf source -C app .",
        "cd app; tar cf ../source --no-unquote *",
    ],
)
def test_a_tar_keeps_links_modes_and_empty_folders(tmp_path, command):
    sh(tmp_path, MAKE)
    sh(tmp_path, command)
    assert tree_of(tmp_path / "source") == TREE


@pytest.mark.parametrize("compression", ["gz", "bz2", "xz"])
def test_a_compressed_tar_is_known_by_its_content(tmp_path, compression):
    assert tree_of(write_tar(tmp_path / "s", tar_entry("a", b"1"), mode=f"w:{compression}")) == {"a": b"1"}


def test_a_zip_as_github_writes_it(tmp_path):
    sh(tmp_path, MAKE + r"rm 'a\b'; git init -q; git add .; git commit -qm one")
    sh(tmp_path / "app", "git archive --format=zip --prefix=app-main/ -o ../source HEAD")
    assert tree_of(tmp_path / "source") == {k: v for k, v in TREE.items() if k not in ("empty", "a\\b")}


def test_a_zip_as_macos_writes_it(tmp_path):
    file = write_zip(
        tmp_path / "s",
        zip_entry("app/cafXX", b"1", external_attr=(stat.S_IFREG | 0o755) << 16),
        zip_entry("app/link", b"/etc", external_attr=(stat.S_IFLNK | 0o755) << 16),
        zip_entry("app/a\\b", b"2"),
        zip_entry("app/.DS_Store", b"x"),
        zip_entry(".DS_Store", b"x"),
        zip_entry("__MACOSX/app/._link", APPLE_DOUBLE),
    )
    file.write_bytes(file.read_bytes().replace(b"XX", "é".encode()))
    assert tree_of(file) == {"café": ("x", b"1"), "link": ("link", b"/etc"), "a\\b": b"2"}


def test_a_zip_as_windows_writes_it(tmp_path):
    unicode_name = struct.pack("<BI", 1, zlib.crc32(b"app\\_.txt")) + "app\\Ж.txt".encode()
    file = write_zip(
        tmp_path / "s",
        zip_entry("app\\src\\cafX", b"1", create_system=0, external_attr=0o777 << 16 | 0x20),
        zip_entry("app\\empty\\", create_system=0),
        zip_entry("app\\other", create_system=0, external_attr=0x10),
        zip_entry("app/日本", b"2", create_system=0),
        zip_entry(
            "app\\_.txt",
            b"3",
            create_system=0,
            extra=struct.pack("<HH", 0x7075, len(unicode_name)) + unicode_name,
        ),
    )
    file.write_bytes(file.read_bytes().replace(b"cafX", "café".encode("cp437")))
    assert tree_of(file) == {
        "src": None,
        "src/café": b"1",
        "empty": None,
        "other": None,
        "日本": b"2",
        "Ж.txt": b"3",
    }


def test_a_tar_as_macos_writes_it(tmp_path):
    file = write_tar(
        tmp_path / "s",
        tar_entry("._app", APPLE_DOUBLE),
        tar_entry(".DS_Store", b"x"),
        tar_entry("app/._a", APPLE_DOUBLE),
        tar_entry("app/a", b"1"),
        tar_entry("app/._mine", b"the user's own"),
        mode="w:gz",
    )
    assert tree_of(file) == {"a": b"1", "._mine": b"the user's own"}


@pytest.mark.parametrize(
    ("names", "paths"),
    [
        (["top/src/a"], {"src", "src/a"}),
        (["./src/a"], {"src", "src/a"}),
        (["src/a", "b"], {"src", "src/a", "b"}),
        (["./src//./a", "src/b"], {"src", "src/a", "src/b"}),
        (["only"], {"only"}),
        ([], set()),
    ],
)
def test_only_one_top_folder_is_stripped(tmp_path, names, paths):
    assert set(tree_of(write_tar(tmp_path / "t", *map(tar_entry, names)))) == paths
    assert set(tree_of(write_zip(tmp_path / "z", *map(zip_entry, names)))) == paths


@pytest.mark.parametrize(
    ("arguments", "paths"),
    [("./app", {"a"}), ("--label=Backup app", {"a"}), ("-C outer .", {"app", "app/a"})],
)
def test_the_top_folder_is_the_one_that_tar_was_given(tmp_path, arguments, paths):
    sh(tmp_path, f"mkdir app outer; touch app/a; cp -r app outer; tar cf source {arguments}")
    assert set(tree_of(tmp_path / "source")) == paths


def test_hard_links_become_copies_and_sparse_files_are_filled(tmp_path):
    sh(tmp_path, "mkdir d; cd d; printf 1 > a; chmod +x a; ln a b; ln a c; truncate -s 100000 holes")
    sh(tmp_path, "tar czSf source d")
    assert tree_of(tmp_path / "source") == dict.fromkeys("abc", ("x", b"1")) | {"holes": bytes(100_000)}


def test_the_last_entry_of_a_path_counts(tmp_path):
    file = write_tar(
        tmp_path / "s",
        tar_entry("a", b"old"),
        tar_entry("copy", type=tarfile.LNKTYPE, linkname="a"),
        tar_entry("a", b"new"),
        tar_entry("b", type=tarfile.SYMTYPE, linkname="/etc"),
        tar_entry("b", b"file"),
    )
    assert tree_of(file) == {"a": b"new", "copy": b"old", "b": b"file"}


def test_what_cannot_be_kept_is_named_and_the_rest_arrives(tmp_path):
    file = write_tar(
        tmp_path / "s",
        tar_entry("good", b"1"),
        tar_entry("pipe", type=tarfile.FIFOTYPE),
        tar_entry("disk", type=tarfile.BLKTYPE),
        tar_entry("red\x1b[31m"),
        tar_entry("latin\udce9"),
        tar_entry(".GIT/hooks/pre-commit"),
        tar_entry("module/.git", b"gitdir: ../.git/modules/module"),
        tar_entry("blank", type=tarfile.SYMTYPE),
    )
    with opened(file) as (source, tree):
        assert tree == {"good": b"1", "module": None}
        assert dict(source.left_out) == {
            "pipe": "it is a device, a pipe or a socket",
            "disk": "it is a device, a pipe or a socket",
            "red\\x1b[31m": "its name holds a control character",
            "latin\\udce9": "its name is not valid UTF-8",
            ".GIT": "its name is git's own",
            "module/.git": "its name is git's own",
            "blank": "it is a symlink with a target that no system allows",
        }


@pytest.mark.slow
@pytest.mark.parametrize(
    "command",
    ["tar czf ../source .", "git archive --format=zip -o ../source HEAD", "git bundle create ../source HEAD"],
)
def test_a_large_file_is_streamed(tmp_path, command):
    sh(tmp_path, f"git init -q d; cd d; truncate -s 40M large; git add .; git commit -qm one; {command}")
    tracemalloc.start()
    try:
        check_source(tmp_path / "source", FileSettings())
        read_all(tmp_path / "source")
        assert tracemalloc.get_traced_memory()[1] < 10_000_000
    finally:
        tracemalloc.stop()
