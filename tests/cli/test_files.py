import json
import os
import zipfile

import pytest

from tests.cli.repositories import job_id, sh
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
    assert (ran.code, "Wrote 3 files in out" in ran.err) == (0, True)
    assert (here / "out/sub/result").read_text() == "cba\n"

    job = json.loads(ran.out)["id"]
    listed = await terminal.run("files", job)
    assert [line.split(maxsplit=1) for line in listed.out.splitlines()] == [
        ["4", "link -> /etc"],
        ["4", "sub/result"],
        ["4", "Übung 1.txt"],
    ]
    assert "files.zip?token=" in listed.err
    assert (await terminal.run("files", job, "sub\\result", "link", "--zip", "all.zip")).code == 0
    assert os.access(here / "sub/result", os.X_OK)
    assert os.readlink(here / "link") == os.readlink(here / "out/link") == "/etc"
    assert sorted(zipfile.ZipFile(here / "all.zip").namelist()) == ["link", "sub/result", "Übung 1.txt"]


@pytest.mark.slow
async def test_an_embedded_run_takes_files_gives_them_back_and_carries_a_project_on(terminal):
    (terminal.folder / "start").write_text("1\n")
    run = ("run", "--script", "-", "--project", "work")

    assert (await terminal.run(*run, "--file", "start", typed=b"cp start count")).code == 0
    second = await terminal.run(*run, "--out", "out", typed=b"echo 2 >> count; exit 1")
    assert (second.code, (terminal.folder / "out/count").read_text()) == (1, "1\n2\n")
    assert ("token=" in second.err, terminal.left_behind()) == (False, [])
    assert (terminal.folder / "data/run-projects/work").is_dir()

    follow = ("run", "--script", "-", "--follow", job_id(second))
    assert (await terminal.run(*follow, typed=b"cat count")).out == "1\n2\n"
    assert (await terminal.run(*follow, "--project", "other", typed=b"true")).code == 2
    await manage_the_project_work(terminal)


@pytest.mark.slow
async def test_a_services_projects_are_listed_fetched_and_deleted(terminal, yard):
    terminal.environment |= {"GUESTYARD_URL": yard.url, "GUESTYARD_KEY": secret("alice")}
    for script in ("echo 1 > count", "echo 2 >> count"):
        await yard.run(script=script, project="work")
    await manage_the_project_work(terminal)


async def manage_the_project_work(terminal):
    async def commits():
        assert (await terminal.run("projects", "bundle", "work", "work.bundle")).code == 0
        assert sh(terminal.folder, "rm -rf clone; git clone -q work.bundle clone; cat clone/count") == "1\n2"
        return int(sh(terminal.folder / "clone", "git rev-list --count HEAD"))

    assert "\nwork " in (await terminal.run("projects")).out
    assert await commits() > 1
    assert (await terminal.run("projects", "drop-history", "work")).code == 0
    assert await commits() == 1
    assert (await terminal.run("projects", "delete", "work")).code == 0
    assert json.loads((await terminal.run("projects", "--json")).out) == {"projects": []}


@pytest.mark.slow
async def test_out_leaves_inputs_alone_and_a_file_that_cannot_arrive_is_exit_1(terminal):
    sh(terminal.folder, "echo secret > key; chmod 600 key; touch -d 2001-01-01 key; mkdir -p taken/inner")
    before = sh(terminal.folder, "stat -c '%a %Y' key")
    arguments = ("run", "--script", "-", "--file", "key", "--out", ".")
    ran = await terminal.run(*arguments, typed=b"touch taken new; echo report")

    assert (ran.code, ran.out, "Cannot write taken" in ran.err) == (1, "report\n", True)
    assert sh(terminal.folder, "stat -c '%a %Y' key; ls new") == f"{before}\nnew"
    assert (await terminal.run("files", job_id(ran), "--out", "again")).code == 0
    assert sh(terminal.folder, "ls again").split() == ["key", "new", "taken"]


@pytest.mark.slow
async def test_out_keeps_the_users_edit_to_a_file_that_no_job_of_the_line_changed(yard, tmp_path):
    folder, client = tmp_path / "folder", yard.client()
    sh(folder, "echo 1 | tee mine theirs gone; chmod 600 theirs")
    first = await yard.run(script="echo 2 > theirs", source=folder)
    second = await yard.run(script="rm gone; touch tool; chmod +x tool", follows=first.id)
    sh(folder, "echo edit > mine; touch tool")
    done = await client.download_into(second.id, folder)

    assert (done.edited, done.written, done.deleted) == (["mine"], ["theirs"], ["gone"])
    assert sh(folder, "cat mine theirs; stat -c %a theirs; test -x tool") == "edit\n2\n600"


@pytest.mark.slow
async def test_a_file_or_folder_that_cannot_be_used_stops_a_run_before_it_starts(terminal):
    (terminal.folder / "plain").touch()
    for options, complaint in {
        ("--file", "missing"): "Cannot read missing: No such file",
        ("--file", "tmp"): "tmp is a folder. Send it with --dir",
        ("--out", "plain"): "Cannot write in plain",
        ("--dir", "missing"): "Cannot read missing: No such file",
        ("--dir", "plain", "--apply"): "plain is not a folder",
        ("--branch", "fix"): "not in a git repository",
        ("--follow", "abc"): "No embedded job",
        ("--project", "../up"): "a project name is",
    }.items():
        ran = await terminal.run("run", "--script", "-", *options, typed=b"true")
        assert (ran.code, complaint in ran.err, "Running embedded" in ran.err) == (2, True, False)
