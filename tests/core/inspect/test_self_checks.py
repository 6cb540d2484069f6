"""Inspect's own checks of a sandbox, from its installed package."""

import asyncio
import os
import re

import pytest

from guestyard.inspect import GuestyardConfig
from tests.rig.vm import BUILD_SECONDS, vms

pytestmark = pytest.mark.slow

AS_ANOTHER_USER = {"test_exec_as_user", "test_read_file_as_user", "test_write_file_as_user"}
# An emulated VM takes minutes for all of them, so it runs those that depend on the user.
IN_A_VM = os.environ.get("INSPECT_CHECKS", "user|permission|not_allowed|not_found|limit|kills_process")


async def failures(sandbox, pattern="."):
    from inspect_ai.util._sandbox import self_check

    async def run(names):
        for name in names:
            try:
                await getattr(self_check, name)(sandbox)
            except Exception as error:
                failed[name] = error

    names, failed = [name for name in self_check.__all__ if re.search(pattern, name)], {}
    assert set(names) > AS_ANOTHER_USER
    # Those with a time-out mostly sleep.
    sleepy = [name for name in names if "timeout" in name]
    await asyncio.gather(run([name for name in names if name not in sleepy]), *(run([n]) for n in sleepy))
    return failed


async def test_a_sandbox_passes_all_but_those_that_need_another_user(yard, sandbox_in):
    from inspect_ai.util import SandboxUserUnsupportedError

    async with sandbox_in(yard) as sandbox:
        failed = await failures(sandbox)

    kinds = {name: type(error) for name, error in failed.items()}
    assert kinds == dict.fromkeys(AS_ANOTHER_USER, SandboxUserUnsupportedError), failed
    await yard.settles()


@pytest.mark.timeout(BUILD_SECONDS)
async def test_a_vm_passes_them_as_an_ordinary_user(deploy, sandbox_in):
    yard = await deploy(instances={"local": vms()}).serve()
    async with sandbox_in(yard, GuestyardConfig(setup=["useradd -m ann"], user="ann")) as sandbox:
        assert await failures(sandbox, IN_A_VM) == {}

        who = ["sh", "-c", 'echo "$(id -u) $HOME" >/dev/stderr; cat /dev/stdin']
        ran = await sandbox.exec(who, input="in")
        assert (ran.stdout, ran.stderr) == ("in", "1000 /home/ann\n")
        assert (await sandbox.exec(who, user="4321", env={"HOME": "/a b"})).stderr == "4321 /a b\n"
