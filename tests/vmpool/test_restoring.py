import gzip
import hashlib
import os

import pytest

from guestyard_vmpool.link.transfer import TransferCutError, TransferError, send_archive
from guestyard_vmpool.runner.archive import header
from guestyard_vmpool.runner.wire import BATCH_BYTES
from tests.vmpool.archives import Host, file, in_pieces, unwatched


def long_archive(*first):
    return gzip.compress(b"".join(first) + file("long", os.urandom(2 * BATCH_BYTES)), 1)


async def test_all_that_is_restored_is_in_the_baseline(box, host):
    await host.restore(
        file("bin/run", b"#!/bin/sh\necho ran", executable=True),
        file("empty", b""),
        header("link", link="/etc/passwd"),
        header("deep/folder", folder=True),
        file("replaced/old"),
        file("replaced", b"upload", input=True),
    )
    assert (
        await box.do("bin/run; readlink link; ls -A deep/folder; cat replaced") == "ran\n/etc/passwd\nupload"
    )
    assert await host.save() is None


async def test_nothing_is_written_through_a_symlink_or_outside_the_project(box, host):
    await box.do("mkdir /tmp/outside; echo mine > /tmp/target")
    await host.restore(header("out", link="/tmp/outside"), file("out/a"), file("../tmp/outside/b"))
    await box.do("ln -s /tmp/target upload")
    await host.send(file("upload", b"new", input=True))

    assert await box.do("ls /tmp/outside; cat /tmp/target upload") == "mine\nnew"
    with pytest.raises(TransferError, match="out is not a folder"):
        await host.send(file("out/c", input=True))


async def test_a_later_upload_replaces_a_folder_and_is_saved_as_new(box, host):
    await host.restore(file("name/old"))
    assert await host.send(file("name", b"new", input=True)) == ""
    assert (await host.save()).files == {"name": b"new"}


async def test_a_name_that_the_guest_cannot_hold_stays_with_the_host(host):
    await host.restore(file("n" * 300), file("fine"))
    for _ in range(2):
        saved = await host.save()
        assert (saved.unchanged, saved.left_out) == ({"fine"}, {"n" * 300: "unplaced"})


@pytest.mark.slow
async def test_a_project_that_nearly_fills_the_disk_fits_and_zeros_take_no_room(make_box):
    box = await make_box(disk_mb=64)
    sparse = bytes(30 * 2**20 + 5) + b"middle" + bytes(30 * 2**20)
    host = Host(box.runner)
    await host.restore(file("sparse", sparse), file("noise", os.urandom(40 * 2**20)))
    assert await host.save(most_bytes=2**27) is None

    with pytest.raises(TransferError, match="more: No space left"):
        await host.send(file("more", b"1" * 30 * 2**20, input=True))
    assert await box.do("ls -A") == "noise\nsparse\n"


async def test_a_guest_takes_its_project_once(box, host):
    assert await host.send(file("a", b"first"), baseline="one") == "one"
    await box.do("echo work > a")
    assert await host.send(file("a", b"late"), file("b"), baseline="two") == "one"
    assert await box.do("ls; cat a") == "a\nwork\n"


async def test_a_restore_that_is_superseded_leaves_nothing_behind(box, host):
    async def take_over():
        assert await host.send(file("second"), baseline="two") == "two"

    late = in_pieces(long_archive(file("folder/first")))
    assert await send_archive(box.runner, late, "one", take_over) == "two"
    assert await box.do("ls -A") == "second\n"


@pytest.mark.slow
async def test_a_restore_that_is_cut_off_can_be_sent_again(box, host):
    async def kill_runner():
        await box.shell("kill -9 $(ps -o ppid= -p $PPID)")

    archive = long_archive(file("first"))
    with pytest.raises(TransferCutError):
        await send_archive(box.runner, in_pieces(archive), "one", kill_runner)
    host.baseline = await send_archive(box.runner, in_pieces(archive), "one", unwatched)
    assert (host.baseline, await host.save(), await box.do("ls -A")) == ("one", None, "first\nlong\n")


@pytest.mark.parametrize("cut", [4, 30])
async def test_an_archive_that_ends_early_is_refused(box, cut):
    archive = gzip.compress(file("a") + file("b", os.urandom(100)))[:-cut]
    with pytest.raises(TransferError, match="ends too early"):
        await send_archive(box.runner, in_pieces(archive), "one", unwatched)
    assert await box.do("ls -A") == ""


async def test_an_archive_may_come_in_several_gzip_members(box):
    archive = gzip.compress(file("a", b"1" * 10**6)) + gzip.compress(b"") + gzip.compress(file("b"))
    await send_archive(box.runner, in_pieces(archive, 7), None, unwatched)
    assert await box.do("cat a b | wc -c") == "1000001\n"


async def test_a_file_replaces_what_has_its_name_and_a_folder_that_became_a_link_is_not_entered(box, host):
    await box.do("mkdir /tmp/outside folder; echo mine > /tmp/target; ln -s /tmp/target link; touch folder/a")
    turned = [file("turned/a"), header("turned", link="/tmp/outside"), file("turned/b")]
    await host.restore(file("link", b"1"), file("folder", b"2"), *turned)
    assert await box.do("ls /tmp/outside; cat /tmp/target link folder") == "mine\n12"


async def test_zeros_become_holes_wherever_the_blocks_of_a_file_begin(box):
    content = b"a" * 5000 + bytes(100_000) + b"b" + bytes(100_000)
    await send_archive(box.runner, in_pieces(gzip.compress(file("f", content), 0)), "one", unwatched)
    checksum, _, kilobytes, _ = (await box.do("sha1sum f; du -k f")).split()
    assert (checksum, int(kilobytes) < 40) == (hashlib.sha1(content).hexdigest(), True)
