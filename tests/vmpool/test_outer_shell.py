"""A bash that was started in advance must be as good as a new one."""

import asyncio
import os
import signal

import pytest

from guestyard_vmpool.runner.processes import descendants, is_alive
from tests.rig.basics import processes_in, processes_with, unique_sleep, until

LOOK = """
env | sort; set | grep -vE '^(BASH_(SOURCE|ARGV|ARGC)|PPID|_|PIPESTATUS|SECONDS)='; echo $- $# $?
ls /proc/$$/fd; readlink /proc/$$/fd/0; umask; trap; grep -E '^Sig(Ign|Blk)' /proc/self/status
python3 -c 'import os; print(os.get_blocking(1))'; [ "$0" = "$BASH_SOURCE" ] && wc -c < "$0"
"""


async def test_the_next_command_starts_like_the_first_whatever_the_last_one_changed(box):
    first, shell = await box.text(LOOK), await box.text("echo $PPID")
    await box.shell("export A=b; cd /; umask 0; python3 -c 'import os; os.set_blocking(1, False)'; exit 3")

    assert (await box.text(LOOK)).splitlines() == first.splitlines()
    assert await box.text("echo $PPID") == shell
    assert "Killed" in await box.text("kill -9 $$")


async def test_other_variables_and_a_new_project_folder_are_seen(box):
    await box.shell("true")
    assert (await box.shell("echo $A", variables={"A": "1"})).text() == "1\n"
    assert await box.text("echo $A") == "\n"

    await box.shell("rmdir /project; mkdir /project; echo 'B=2' > /project/new")
    assert await box.text("ls") == "new\n"
    for _ in range(2):
        assert (await box.shell("echo $B", variables={"BASH_ENV": "/project/new"})).text() == "2\n"


async def test_what_an_earlier_command_left_behind_is_not_a_later_ones(box):
    sleep, marker = unique_sleep()
    await box.shell("true")
    await box.shell(f"(until [ -e go ]; do sleep 0.02; done; echo late; touch said; {sleep}) &")
    result = await box.shell("touch go; until [ -e said ]; do sleep 0.02; done; echo own")
    running = asyncio.create_task(box.shell("sleep 99", call_id="cut"))
    await until(lambda: processes_with(marker))
    await box.request("cancel", "cut")

    assert (result.text(), (await running).state, len(processes_with(marker))) == ("own\n", "cancelled", 1)


async def test_a_late_cancel_spares_the_command_that_runs_in_the_same_shell_by_then(box):
    await box.shell("true", call_id="over")
    running = asyncio.create_task(box.shell("touch begun; until [ -e go ]; do sleep 0.02; done"))
    await box.shell("until [ -e begun ]; do sleep 0.02; done")
    await box.request("cancel", "over")
    await box.shell("touch go")

    assert (await running).exit_code == 0


@pytest.mark.parametrize("victim", ["bash", "its shell"])
async def test_a_command_runs_although_what_waited_for_it_was_killed(make_box, tmp_path, victim):
    box = await make_box(isolation=False)
    shell = int(await box.text("echo $PPID"))
    (bash,) = await until(lambda: descendants(shell))
    assert bash in processes_in(tmp_path)
    os.kill(pid := bash if victim == "bash" else shell, signal.SIGKILL)
    await until(lambda: not is_alive(pid) and (victim != "bash" or not descendants(shell)))

    assert await box.text("echo ran") == "ran\n"
    await until(lambda: not is_alive(bash))


async def test_a_command_that_ends_a_program_by_its_name_spares_its_own_shells(box):
    found = "pgrep -f 'next|dev|wait|read|proc|pipe|echo|eval' | grep -cx -e $$ -e $PPID"
    assert [await box.text(found), await box.text(found)] == ["0\n", "0\n"]
