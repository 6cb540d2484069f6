import os
import shutil
import socket
import tempfile
from pathlib import Path

import pytest

from guestyard.types.errors import SetupError
from tests.rig.basics import processes_in, processes_with, unique_sleep, until

FORKS = """#!/usr/bin/env python3
import os, time
for count in range(200):
    try:
        os.fork() or time.sleep(99)
    except OSError:
        break
print(count)
"""
HOG = "python3 -c 'import time; x = b\"x\" * ({} << 20); time.sleep({})'"


async def test_a_sandbox_sees_no_home_no_data_folder_and_no_environment_of_the_host(
    make_box, tmp_path, monkeypatch
):
    monkeypatch.setenv("HOST_SECRET", "hunter2-hunter2")
    box = await make_box()

    for path in (Path.home(), tmp_path, Path.cwd(), "/etc/shadow"):
        assert (await box.shell(f"test -e '{path}'")).exit_code == 1, path
    assert "hunter2" not in await box.text("env; cat /proc/*/environ /proc/*/cmdline")
    assert str(tmp_path) not in await box.text(
        "ls -l /proc/*/fd/ /proc/*/cwd; cat /proc/*/cmdline /proc/self/mountinfo"
    )
    assert "pytest" not in await box.text("ps -eo args")


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can put a data folder under /usr")
async def test_a_data_folder_under_usr_is_hidden_too(make_box):
    with tempfile.TemporaryDirectory(dir="/usr/local") as folder:
        os.chmod(folder, 0o755)
        Path(folder, "secret").write_text("x")
        box = await make_box(data_dir=Path(folder))
        assert await box.text(f"ls -A {folder}") == ""
        await box.provider.destroy(box.guest.name)


async def test_a_sandbox_has_only_its_own_loopback(box):
    with socket.create_server(("127.0.0.1", 0)) as ours:
        port = ours.getsockname()[1]
        assert "refused" in await box.text(f"echo hi > /dev/tcp/127.0.0.1/{port}")
    assert await box.text("tail -n +3 /proc/net/dev | cut -d: -f1 | tr -d ' '") == "lo\n"


async def test_a_sandbox_has_no_privileges_even_under_a_root_worker(box):
    sleep, marker = unique_sleep()
    await box.shell(f"{sleep} &")
    (pid,) = await until(lambda: processes_with(marker))

    assert Path(f"/proc/{pid}").stat().st_uid == (os.geteuid() or 65534)
    assert await box.text("grep CapEff /proc/self/status") == "CapEff:\t0000000000000000\n"
    for forbidden in ("touch /usr/x", "touch /dev/x", "unshare --user true"):
        assert (await box.shell(forbidden)).exit_code, forbidden


@pytest.mark.slow
async def test_memory_is_limited_for_one_process_and_for_all_together(make_box):
    box = await make_box(memory_mb=200)
    assert "MemoryError" in await box.text(HOG.format(300, 0))
    assert (await box.shell(HOG.format(90, 1))).exit_code == 0

    assert (await box.shell(f"for i in 1 2 3; do {HOG.format(90, 50)} & done; wait -n")).exit_code == 137


@pytest.mark.slow
async def test_processes_are_limited_for_each_sandbox_alone(make_box):
    box, neighbour = await make_box(processes=32), await make_box(processes=32)

    for each in (box, neighbour):
        assert 15 < int(await each.text(FORKS)) < 32


async def test_the_disk_is_limited_in_total_and_a_full_one_loses_nothing(make_box):
    box = await make_box(disk_mb=8)
    await box.request("write_file", path="kept", content="old")
    assert "No space left" in await box.text("for f in a /tmp/b ~/c; do head -c 3M /dev/zero > $f; done")

    assert "No space left" in (await box.request("write_file", path="kept", content="new" * 9000)).text()
    assert await box.text("cat kept; ls -A") == "olda\nkept\n"


async def test_a_long_data_folder_with_odd_characters_works(make_box, tmp_path):
    box = await make_box(data_dir=tmp_path / ("my données $x " * 10))
    assert await box.text("echo ok") == "ok\n"


async def test_a_sandbox_whose_folder_is_deleted_stops_by_itself(box, tmp_path):
    sleep, marker = unique_sleep()
    await box.shell(f"{sleep} &")
    await until(lambda: processes_with(marker))
    shutil.rmtree(tmp_path / "sandboxes")
    await until(lambda: not processes_with(marker) and not processes_in(tmp_path))


async def test_a_bubblewrap_that_is_missing_or_cannot_work_is_named_at_the_start(box, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(SetupError, match=r"apt-get install bubblewrap.*--no-isolation"):
        await box.provider.check()

    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o755)
        Path(folder, "bwrap").write_text(
            "#!/bin/sh\necho 'bwrap: No permissions to create new namespace' >&2\nexit 1"
        )
        Path(folder, "bwrap").chmod(0o755)
        monkeypatch.setenv("PATH", folder)
        with pytest.raises(SetupError, match=r"No permissions to create new namespace.*user namespaces"):
            await box.provider.check()
