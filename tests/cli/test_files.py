import json
import os
import zipfile

import pytest

from tests.rig.deployment import secret


@pytest.mark.slow
async def test_run_does_both_ends_and_files_fetches_them_again(terminal, yard):
    terminal.environment |= {"GUESTYARD_URL": yard.url, "GUESTYARD_KEY": secret("alice")}
    here = terminal.folder
    (here / "Übung 1.txt").write_text("abc\n")
    script = b"mkdir sub; rev *.txt > sub/result; chmod +x sub/result; ln -s /etc link"

    ran = await terminal.run(
        "run", "--script", "-", "--file", "Übung 1.txt", "--out", "out", "--json", typed=script
    )
    assert (ran.code, "Wrote 2 files in out" in ran.err) == (0, True)
    assert (here / "out/sub/result").read_text() == "cba\n"

    job_id = json.loads(ran.out)["id"]
    listed = await terminal.run("files", job_id)
    assert [line.split(maxsplit=1) for line in listed.out.splitlines()] == [
        ["4", "sub/result"],
        ["4", "Übung 1.txt"],
    ]
    assert ("files.zip?token=" in listed.err, "link (a link)" in listed.err) == (True, True)
    assert (await terminal.run("files", job_id, "sub\\result", "--zip", "all.zip")).code == 0
    assert os.access(here / "sub/result", os.X_OK)
    assert zipfile.ZipFile(here / "all.zip").namelist() == ["sub/result", "Übung 1.txt"]


@pytest.mark.slow
async def test_an_embedded_run_takes_files_gives_them_back_and_carries_a_project_on(terminal):
    (terminal.folder / "start").write_text("1\n")
    run = ("run", "--script", "-", "--project", "work")

    assert (await terminal.run(*run, "--file", "start", typed=b"cp start count")).code == 0
    second = await terminal.run(*run, "--out", "out", typed=b"echo 2 >> count; exit 1")
    assert (second.code, (terminal.folder / "out/count").read_text()) == (1, "1\n2\n")
    assert ("token=" in second.err, terminal.left_behind()) == (False, [])
    assert "--out FOLDER keeps them" in (await terminal.run("run", "--script", "-", typed=b"touch a")).err


@pytest.mark.slow
async def test_a_file_or_folder_that_cannot_be_used_stops_a_run_before_it_starts(terminal):
    (terminal.folder / "plain").touch()
    for options, complaint in {
        ("--file", "missing"): "Cannot read missing: No such file",
        ("--file", "tmp"): "tmp is a folder",
        ("--out", "plain"): "Cannot write in plain",
        ("--project", "../up"): "a project name is",
    }.items():
        ran = await terminal.run("run", "--script", "-", *options, typed=b"true")
        assert (ran.code, complaint in ran.err, "Running embedded" in ran.err) == (2, True, False)
