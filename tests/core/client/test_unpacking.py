"""What `--out` does to a folder that already holds something."""

import io
import zipfile

import pytest

from guestyard.client.local.unpacking import unpack
from guestyard.types.errors import SetupError
from guestyard.types.files import JobFile, JobFiles
from tests.cli.repositories import contents, sh


def file(path, **fields):
    return JobFile(**{"path": path, "size": 4, "executable": False, "url": ""} | fields)


def write(folder, *files, handed_in=(), **more):
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w") as writer:
        for each in files:
            writer.writestr(each.path, each.link or "job\n")
    return unpack(archive, JobFiles(files=list(files), **more), folder, handed_in)


def test_a_file_that_the_job_did_not_change_is_left_as_it_is(tmp_path):
    sh(tmp_path, "echo job > same; echo mine > edited; echo old > stale; chmod 600 *; touch -d 2001-01-01 *")
    look = "stat -c '%a %Y %i' same edited"
    before = sh(tmp_path, look)
    files = [file(name, changed=False) for name in ("same", "edited", "stale", "missing")]
    done = write(tmp_path, *files, handed_in={"same", "edited", "missing"})

    assert (done.same, done.edited, done.written) == (["same"], ["edited"], ["stale", "missing"])
    assert (sh(tmp_path, look), sh(tmp_path, "cat edited stale missing")) == (before, "mine\njob\njob")


def test_a_changed_file_keeps_its_mode_but_for_an_executable_bit_that_the_job_changed(tmp_path):
    sh(tmp_path, "touch a b c; echo job > d; chmod 640 a d; chmod 750 b c")
    changed_bit = [file("c", mode_changed=True), file("d", executable=True, changed=False, mode_changed=True)]
    write(tmp_path, file("a", executable=True), file("b"), *changed_bit)

    assert sh(tmp_path, "stat -c %a a b c d; uniq <(cat *)").split() == ["640", "750", "640", "750", "job"]


def test_links_and_empty_folders_are_made_and_deleted_files_stay_and_are_named(tmp_path):
    sh(tmp_path, "touch old link")
    done = write(tmp_path, file("link", link="/etc/passwd"), empty_folders=["a/b"], deleted=["old", "absent"])

    found = {name: content for name, (_, content) in contents(tmp_path).items()}
    assert (found, done.deleted) == ({"link": "/etc/passwd", "a": None, "a/b": None, "old": b""}, ["old"])


def test_nothing_is_written_through_a_link_or_outside_and_the_rest_arrives(tmp_path):
    out = tmp_path / "out"
    sh(out, "mkdir real ../outside; ln -s real inner; ln -s ../outside/top top")
    blocked = [file(name) for name in ("own/x", "inner/x", "../x", ".git/config")]

    with pytest.raises(SetupError, match="Files written: 2 of 6"):
        write(out, file("own", link="../outside"), *blocked, file("top"), empty_folders=["own/folder"])
    assert set(contents(tmp_path, with_git=True)) == {
        "out",
        "outside",
        "out/real",
        "out/inner",
        "out/own",
        "out/top",
    }
    assert (out / "top").read_text() == "job\n"
