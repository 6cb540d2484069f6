"""Archives that are damaged, too large, or lead out of their folder."""

import gzip
import random
import tarfile
import zipfile
from contextlib import suppress

import pytest

from guestyard.saves.sources import SourceError, check_source, layout
from guestyard.settings.files import FileSettings
from tests.core.saves.sources.archives import (
    read_all,
    refusal,
    sh,
    tar_entry,
    tree_of,
    write_tar,
    write_zip,
    zip_entry,
)

MIB = 1024 * 1024
NOISE = random.Random(0).randbytes(5000)


@pytest.fixture(params=["zip", "tar", "tar.gz", "tar.bz2", "tar.xz"])
def archive(request, tmp_path):
    """Writes a dictionary of files in each format."""

    def write(files):
        if request.param == "zip":
            return write_zip(tmp_path / "s", *(zip_entry(*each) for each in files.items()))
        entries = (tar_entry(*each) for each in files.items())
        return write_tar(tmp_path / "s", *entries, mode=f"w:{request.param[4:]}")

    return write


@pytest.mark.parametrize("content", [b"", b"a,b\n1,2\n", NOISE, gzip.compress(NOISE)], ids=range(4))
def test_another_kind_of_file(tmp_path, content):
    (tmp_path / "s").write_bytes(content)
    assert "not a zip, a tar" in refusal(tmp_path / "s")


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("../a", "leaves its folder"),
        ("a/../../b\x1b", "leaves its folder"),
        ("a\\..\\..\\b", "leaves its folder"),
        ("/etc/a", "absolute"),
        ("C:\\a", "absolute"),
        ("good/a", "beneath 'good', which is a file"),
        ("a/" * 3000, "too long"),
    ],
    ids=range(7),
)
def test_a_path_that_has_no_place_in_the_folder(archive, name, words):
    assert words in refusal(archive({"good": b"", name: b""}))


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize("name", ["link", ".git"])
def test_a_path_beneath_a_symlink(tmp_path, name, order):
    entries = [tar_entry(name, type=tarfile.SYMTYPE, linkname="/tmp"), tar_entry(f"{name}/deep/a")]
    assert "which is a symlink" in refusal(write_tar(tmp_path / "s", *entries[::order]))


@pytest.mark.parametrize(("target", "words"), [("/etc/passwd", "absolute"), ("absent", "damaged")])
def test_a_hard_link_to_something_outside_the_archive(tmp_path, target, words):
    assert words in refusal(write_tar(tmp_path / "s", tar_entry("a", type=tarfile.LNKTYPE, linkname=target)))


def test_files_and_history_count_toward_the_size(archive):
    assert tree_of(archive({"a": bytes(MIB)}), job_mb=1)
    assert "files.job_mb" in refusal(archive({"a": bytes(MIB), ".git/objects/pack/a.pack": b"1"}), job_mb=1)


def test_each_hard_link_counts_toward_the_size(tmp_path):
    link = tar_entry("b", type=tarfile.LNKTYPE, linkname="a")
    assert "files.job_mb" in refusal(write_tar(tmp_path / "s", tar_entry("a", bytes(MIB)), link), job_mb=1)


def test_a_declared_size_is_refused_before_any_content_is_read(tmp_path):
    (tmp_path / "s").write_bytes(gzip.compress(tar_entry("a", size=2**40)[0].tobuf()))
    assert "files.job_mb" in refusal(tmp_path / "s")


@pytest.mark.parametrize("declared", [10, 2 * MIB])
def test_a_zip_that_lies_about_a_size(tmp_path, declared):
    with zipfile.ZipFile(tmp_path / "s", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("a", bytes(MIB))
        archive.getinfo("a").file_size = declared
    assert "damaged" in refusal(tmp_path / "s")


def test_a_huge_tar_header_is_not_read(tmp_path):
    entry = tar_entry("a", pax_headers={"comment": "x" * 5 * MIB})
    assert "damaged" in refusal(write_tar(tmp_path / "s", entry, mode="w:gz"))


def test_folders_count_as_files_but_the_top_folder_and_git_do_not(archive):
    files = {"top/a/b/c": b"", **{f"top/.git/logs/{number}": b"" for number in range(20)}}
    assert len(tree_of(archive(files), job_files=3)) == 3
    assert "files.job_files" in refusal(archive(files), job_files=2)


def test_the_contents_of_git_have_a_bound_of_their_own(archive, monkeypatch):
    monkeypatch.setattr(layout, "MOST_OTHER_ENTRIES", 200)
    file = archive({f".git/logs/{number}": b"" for number in range(300)})
    assert "more than" in refusal(file, job_files=1)


def test_an_encrypted_zip(tmp_path):
    with zipfile.ZipFile(tmp_path / "s", "w") as archive:
        archive.writestr("a", NOISE)
        archive.getinfo("a").flag_bits |= 1
    assert "without a password" in refusal(tmp_path / "s")


def test_a_zip_with_an_unusual_compression(tmp_path):
    file = write_zip(tmp_path / "s", zip_entry("a", b"1", compress_type=zipfile.ZIP_BZIP2))
    assert "other than deflate" in refusal(file)


def test_an_archive_that_is_cut_short(archive):
    file = archive({"a": NOISE, "b": NOISE[::-1]})
    file.write_bytes(file.read_bytes()[:7000])
    assert "damaged" in refusal(file)


@pytest.mark.parametrize("rest", [b"", b"x" * 2048])
def test_a_tar_that_breaks_off_between_two_entries(tmp_path, rest):
    file = write_tar(tmp_path / "s", tar_entry("a", b"1"), tar_entry("b", b"2"))
    file.write_bytes(file.read_bytes()[:1024] + rest)
    assert "damaged" in refusal(file)


@pytest.mark.parametrize(
    "damage", ["cat a.tar >> source", "dd if=/dev/zero of=source seek=1 count=1 conv=notrunc"]
)
def test_a_tar_with_entries_after_what_looks_like_its_end(tmp_path, damage):
    sh(tmp_path, f"touch a b c d; tar cf a.tar a; tar cf source b c d; {damage}")
    assert "after the end" in refusal(tmp_path / "source")


def test_a_wrong_checksum_at_the_end_of_a_compressed_tar(tmp_path):
    sh(tmp_path, "echo 1 > a; tar czf s a")
    data = (tmp_path / "s").read_bytes()
    (tmp_path / "s").write_bytes(data[:-8] + bytes(4) + data[-4:])
    assert "damaged" in refusal(tmp_path / "s")


@pytest.mark.slow
def test_random_damage_is_refused_or_harmless(archive):
    file = archive({"top/a": b"1" * 100, "top/é/" + "b" * 120: b"2"})
    whole, choose = file.read_bytes(), random.Random(1)
    for _ in range(300):
        data = bytearray(whole)
        for _ in range(choose.randint(1, 3)):
            data[choose.randrange(min(len(data), 3072))] = choose.randrange(256)
        file.write_bytes(data)
        with suppress(SourceError):
            check_source(file, FileSettings())
        with suppress(SourceError):
            read_all(file)
