import copy
import os

import pytest

from tests.vmpool.archives import Host, Repository, file, repository

VENV = "python3 -m venv --without-pip"
PACKAGE = """
record=$(echo {0}/lib/python*/site-packages)/tool-1.dist-info; mkdir -p $record {0}/share/man
printf '../../../bin/tool,,\\n../../../share/man/tool.1,,\\n' > $record/RECORD
touch {0}/bin/tool {0}/share/man/tool.1; printf '# made by a tool\\n*\\n' > {0}/.gitignore
"""


async def test_symlinks_empty_folders_and_modes_are_saved_and_then_only_what_changes(box, host):
    await box.do(
        """mkdir -p empty/inner cached/__pycache__ piped; touch cached/__pycache__/a.pyc; mkfifo piped/pipe
        ln -s /etc folder-link; ln -s nowhere broken; echo 1 > run; chmod +x run; echo 2 > plain"""
    )
    saved = await host.save()
    assert (saved.links, saved.executable) == (
        {"folder-link": "/etc", "broken": "nowhere"},
        {"run": True, "plain": False},
    )
    assert (saved.folders, saved.left_out) == ({"empty/inner", "cached"}, {"piped/pipe": "special"})

    await box.do("rm -r piped plain; ln -sfn other broken; chmod -x run; touch cached/new")
    saved = await host.save()
    assert (saved.links, saved.executable) == ({"broken": "other"}, {"run": False, "cached/new": False})
    assert saved.unchanged == {"empty/inner", "folder-link"}
    assert await host.save() is None


async def test_a_project_with_no_repository_costs_one_request_and_no_git(make_box, tmp_path, monkeypatch):
    (tmp_path / "git").write_text(f"#!/bin/sh\ntouch {tmp_path}/ran\n")
    (tmp_path / "git").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    box = await make_box(isolation=False)
    host = Host(box.runner)
    await host.restore(file("a"))
    (claims,) = tmp_path.glob("sandboxes/*/*/runner/*/claims")
    before = len(os.listdir(claims))

    assert await host.save() is None
    assert (len(os.listdir(claims)), (tmp_path / "ran").exists()) == (before + 1, False)


async def test_a_folder_that_is_only_an_environment_is_one_entry(box, host):
    await box.do("mkdir .venv node_modules")
    await host.save()
    await box.do(f"{VENV} .venv; {PACKAGE.format('.venv')} touch node_modules/a.js")
    saved = await host.save()
    assert saved.details == {
        name: {"left_out": "installed", "folder": True} for name in (".venv", "node_modules")
    }
    assert (saved.files, saved.links, saved.folders) == ({}, {}, set())


@pytest.mark.parametrize("folder", ["app", "."])
async def test_the_users_files_inside_an_environment_are_saved(box, host, folder):
    mine = ["main.py", "bin/deploy", "lib/util.py", "include/api.h", "share/notes"]
    await box.do(f"{VENV} {folder}; {PACKAGE.format(folder)} cd {folder}; touch {' '.join(mine)}")
    saved = await host.save()
    assert set(saved.files) == {os.path.normpath(f"{folder}/{path}") for path in mine}
    assert (saved.links, saved.folders, set(saved.left_out.values())) == ({}, set(), {"installed"})


async def test_what_the_baseline_has_is_never_hidden(box, host):
    await host.restore(file("node_modules/a.js"), file("__pycache__/a.pyc"), file("env/pyvenv.cfg"))
    assert await host.save() is None
    await box.do("echo 2 > node_modules/a.js; touch node_modules/b.js; rm __pycache__/a.pyc")
    assert set((await host.save()).files) == {"node_modules/a.js", "node_modules/b.js"}


async def test_the_largest_files_are_left_out_and_an_earlier_version_keeps_its_room(box, host):
    await host.restore(file("grows", b"1" * 600))
    await box.do("head -c 2000 /dev/zero > grows; head -c 500 /dev/zero > medium; echo 1 > small")
    for _ in range(2):
        saved = await host.save(most_bytes=1000)
        assert saved.details == {
            "grows": {"left_out": "too_large"},
            "medium": {"left_out": "too_large"},
        }


async def test_a_flood_of_files_costs_no_other_work(box, host):
    await host.restore(file("src/old"))
    await box.do(
        """mkdir -p app/src app/target/debug; touch app/src/main.rs; echo 2 > src/old
        for n in $(seq 700); do : > app/target/debug/$n; : > src/$n; done"""
    )
    saved = await host.save(most_files=50)
    assert set(saved.files) == {"app/src/main.rs", "src/old"}
    assert saved.details["app/target/debug"] == {"left_out": "too_many", "folder": True}
    assert (set(saved.left_out.values()), len(saved.left_out) < 50) == ({"too_many"}, True)


async def test_a_flood_in_the_project_folder_itself_gets_the_places_that_are_left(box, host):
    await box.do("touch $(seq 60); mkdir src; touch src/a")
    saved = await host.save(most_files=50)
    assert ("src/a" in saved.files, len(saved.files), len(saved.left_out)) == (True, 49, 12)


@pytest.mark.parametrize(
    "move",
    [
        "mkdir out; (cd out; touch $(seq 60)); mv src/only out/moved",
        "mkdir node_modules; mv src/only node_modules; chmod +x node_modules/only",
        "mv src/only locked; chmod 0 locked",
    ],
)
async def test_a_file_that_moves_to_where_it_is_left_out_stays_at_its_old_path(box, host, move):
    await host.restore(file("src/only", b"only copy"), file("deleted", b"another one"))
    await box.do(f"rm deleted; {move}")
    for _ in range(2):
        saved = await host.save(most_files=50)
        assert (saved.left_out["src/only"], "deleted" in saved.left_out) == ("moved", False)
        assert saved.folders == set()

    await box.do("rm -rf out node_modules locked")
    saved = await host.save(most_files=50)
    assert (saved.left_out, saved.folders) == ({}, {"src"})


async def test_a_renamed_file_gets_its_room_before_new_ones(box, host):
    await host.restore(file("old", b"1" * 900))
    await box.do("mv old renamed; head -c 200 /dev/zero > new")
    saved = await host.save(most_bytes=1000)
    assert (set(saved.files), saved.left_out) == ({"renamed"}, {"new": "too_large"})


async def test_a_folder_that_cannot_be_read_is_left_out_with_its_repository(box, host):
    await box.do("git init -q locked; touch locked/a")
    await host.save()
    await box.do("chmod 0 locked")
    saved = await host.save()
    assert (saved.left_out, saved.repositories["locked"].left_out) == ({"locked": "unreadable"}, "unreadable")

    await box.do("chmod 755 locked")
    assert await host.save() is None


async def test_a_late_save_of_a_former_worker_does_not_cost_the_files_that_were_never_placed(box, host):
    await host.restore(file("a"), file("n" * 300), repository("", {"head": "1" * 40}, b"no pack"))
    frozen = copy.copy(host)
    await host.save()
    await frozen.save()

    await box.do("echo work > a")
    saved = await host.save()
    assert (saved.files, saved.left_out, saved.repositories) == (
        {"a": b"work\n"},
        {"n" * 300: "unplaced"},
        {"": Repository(left_out="unplaced")},
    )


async def test_a_machine_with_a_disk_keeps_its_baseline_through_a_reboot(box, host):
    await box.do("mkdir /var/lib")
    broken = repository("", {"head": "1" * 40}, b"no pack")
    await host.restore(file("node_modules/a.js"), file("__pycache__/a.pyc"), file("n" * 300), broken)
    await box.do("rm -r /run/guestyard/*/baselines")
    saved = await host.save()
    assert saved.unchanged == {"node_modules/a.js", "__pycache__/a.pyc"}
    assert (saved.left_out, saved.repositories) == (
        {"n" * 300: "unplaced"},
        {"": Repository(left_out="unplaced")},
    )


async def test_an_edit_that_changes_neither_the_size_nor_any_time_is_saved(box, host):
    await host.restore(file("mapped", b"1" * 5000), file("same"))
    # On a tmpfs, the kernel does not notice a write to a page that was first mapped for reading.
    await box.do("python3 -c \"import mmap, os; m = mmap.mmap(os.open('mapped', os.O_RDWR), 0); m[0] += 1\"")
    saved = await host.save()
    assert (saved.files, saved.unchanged) == ({"mapped": b"2" + b"1" * 4999}, {"same"})
