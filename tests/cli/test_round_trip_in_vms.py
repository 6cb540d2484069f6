"""A repository goes into a real VM and the change comes back, on QEMU and through Proxmox."""

import pytest

from tests.cli.repositories import contents, job_id, repository, sh
from tests.cli.test_round_trip import FIX, PROJECT
from tests.rig.deployment import secret
from tests.rig.model_server import say, shell
from tests.rig.proxmox import RealVm, StandIn
from tests.rig.vm import BUILD_SECONDS, vms

pytestmark = [pytest.mark.slow, pytest.mark.timeout(BUILD_SECONDS + 600)]


@pytest.fixture(params=["qemu", "proxmox"])
def instance(request):
    if request.param == "qemu":
        yield vms(desktop=False)
        return
    with StandIn(machines=RealVm) as pve:
        yield pve.instance()


async def test_a_bug_is_fixed_and_a_follow_up_adds_to_it(instance, terminal, deploy, model):
    yard = await deploy(instances={"vms": instance}).serve()
    terminal.environment |= {"GUESTYARD_URL": yard.url, "GUESTYARD_KEY": secret("alice")}
    repo = repository(terminal.folder / "repo", PROJECT)
    before = contents(repo)
    task = model.script(shell(f"{FIX} && git commit -qam fix"), say("Fixed."))

    first = await terminal.run("run", task, "--dir", ".", "--check", "python3 test.py", "--apply", cwd=repo)
    fixed = before | {"calc.py": (before["calc.py"][0], b"def add(a, b): return a + b\n")}
    assert (first.code, contents(repo)) == (0, fixed), first.err

    model.script(say("Fixed."), shell("git log --format=%s > log; ln -s log link"), say("Logged."), task=task)
    second = await terminal.run("run", "Write the log.", "--follow", job_id(first), "--apply", cwd=repo)
    assert (second.code, sh(repo, "readlink link; cat log")) == (0, "log\nfix\nfirst"), second.err
