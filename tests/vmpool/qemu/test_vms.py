"""Jobs in real VMs."""

import asyncio
import json
import os
import signal
import subprocess
import time
from pathlib import Path

import pytest

from guestyard_vmpool.link.runner_client import RunnerClient
from guestyard_vmpool.link.transfer import stop_commands
from guestyard_vmpool.pool.pool import Pool
from guestyard_vmpool.providers.local.sockets import connect
from guestyard_vmpool.screen.session import Session
from tests.rig.basics import processes_in, until
from tests.rig.deployment import GUESTYARD, clean_environment
from tests.rig.model_server import call, repeat_result, shell
from tests.rig.vm import BUILD_SECONDS, shared_image, vms
from tests.vmpool.archives import Host

pytestmark = [pytest.mark.slow, pytest.mark.timeout(BUILD_SECONDS + 400)]

SECONDS = 240
GATED = "echo x >> runs; echo begun; until [ -e gate ]; do sleep 0.2; done; echo runs: $(wc -l < runs)"


@pytest.fixture
def deploy_vms(deploy):
    def make(image=None, **settings):
        return deploy(instances={"local": vms(**{"desktop": False, **(image or {})})}, **settings)

    return make


def processes(yard, word):
    """Of the deployment's VMs: qemu-system, qemu.relay or local.warden."""
    found = processes_in(yard.settings.data_dir)
    return [
        pid for pid in found if word in " ".join(Path(f"/proc/{pid}/cmdline").read_text().split("\0")[:4])
    ]


async def only_guest(yard):
    _, (guest,) = await yard.store.guests.records()
    return Pool(yard.settings, yard.store).providers["local"], guest


async def open_gate(yard):
    provider, guest = await only_guest(yard)
    await provider.channel(guest).write("/project/gate", b"")


async def begin(yard, script=GATED):
    job = await yard.client().submit(script=script)
    await yard.prints(job, "begun", SECONDS)
    return await yard.store.jobs.get(job.id)


async def test_a_job_runs_in_a_vm_with_its_own_kernel_and_a_screen(deploy_vms, model):
    yard = await deploy_vms({"desktop": True}).serve()
    command = f"cat /sys/class/dmi/id/sys_vendor; echo héllo; {GATED}"
    job = await yard.client().submit(model.script(shell(command), repeat_result))
    await yard.prints(job, "begun", SECONDS)

    provider, guest = await only_guest(yard)
    viewers = [Session(lambda: provider.screen(guest)) for _ in range(2)]
    for viewer in viewers * 2:
        picture = await viewer.picture()
        desk, terminal = picture.getpixel((1000, 700)), picture.getpixel((400, 300))
        assert (picture.size, desk, terminal) == ((1024, 768), (70, 130, 180), (255, 255, 255))
    for viewer in viewers:
        await viewer.close()
    await open_gate(yard)

    done = await yard.final(job, SECONDS)
    assert done.state == "done"
    assert done.report.startswith("Saw: QEMU\nhéllo\nbegun\nruns: 1")
    await yard.settles()
    assert os.listdir(yard.settings.data_dir / "vms/local") == []


@pytest.mark.parametrize("blow", [signal.SIGKILL, signal.SIGSTOP], ids=["killed", "frozen"])
async def test_a_worker_that_fails_hands_over_in_the_same_vm(deploy_vms, blow):
    yard = deploy_vms(worker={"lease_seconds": 3})
    await yard.serve(worker=False)
    first = await yard.start_worker()
    job = await begin(yard)
    (qemu,) = processes(yard, "qemu-system")
    second = await yard.start_worker()
    first.signal(blow)

    record = await second.logged("attempt_started")
    assert (record["guest"], processes(yard, "qemu-system")) == (job.guest.id, [qemu])
    await open_gate(yard)
    done = await yard.final(job, SECONDS)
    assert (done.state, done.report, done.guest.id) == ("done", "begun\nruns: 1", job.guest.id)
    await yard.settles()


async def test_callers_that_stall_in_mid_call_hold_up_neither_other_calls_nor_cancel(deploy_vms):
    yard = await deploy_vms().serve()
    job = await begin(yard, "head -c 1M /dev/zero > big; echo begun; sleep 900")
    provider, guest = await only_guest(yard)
    (qemu,) = processes(yard, "qemu-system")
    address = yard.settings.data_dir / "vms/local" / guest.name / "socket"

    with connect(address) as never_ends, connect(address) as never_reads:
        never_ends.send(b'{"do": "write", "path": "/project/half"}\nsome')
        never_reads.send(json.dumps({"do": "read", "path": "/project/big", "limit": 2**20}).encode() + b"\n")
        never_reads.shutdown(1)
        assert await provider.channel(guest).read("/project/big", 3) == bytes(3)

        await yard.client().cancel(job.id)
        done = await yard.final(job)
        assert not Path(f"/proc/{qemu}").exists()
    assert (done.state, done.reason) == ("cancelled", "user")
    await yard.settles()


async def test_clones_have_their_own_randomness_and_the_right_time(deploy_vms):
    yard = await deploy_vms().serve()
    script = "cat /proc/sys/kernel/random/uuid; head -c 16 /dev/urandom | base64; date +%s"
    started = time.time()
    jobs = await asyncio.gather(*(yard.run(script=script, seconds=SECONDS) for _ in range(2)))

    one, two = (job.report.split() for job in jobs)
    assert len({*one[:2], *two[:2]}) == 4
    assert all(started - 5 <= int(words[2]) <= time.time() + 1 for words in (one, two))


async def test_a_job_that_waits_has_its_vm_paused_and_its_clock_put_right(deploy_vms, model):
    yard = await deploy_vms().serve()
    clocks = shell("echo $(date +%s.%N) $(cut -d' ' -f1 /proc/uptime)")
    task = model.script(clocks, call("ask_user", question="Go on?"), clocks, repeat_result)
    job = await yard.client().submit(task)
    question = (await yard.reaches(job, "waiting", seconds=SECONDS)).question
    provider, guest = await only_guest(yard)

    async def is_paused():
        return "paused" in repr(
            await asyncio.gather(provider.channel(guest).read("/x", 1), return_exceptions=True)
        )

    await until(is_paused)
    await asyncio.sleep(4)
    await yard.client().answer(job.id, question.id, text="Yes.")
    await yard.final(job, SECONDS)

    results = [m["content"] for m in model.requests[-1]["messages"] if m["role"] == "tool"]
    (wall, uptime), (later_wall, later_uptime) = (map(float, results[n].split()[:2]) for n in (0, 2))
    # Time-outs run on the clock that stood still.
    assert (later_wall - wall) - (later_uptime - uptime) > 2


async def test_a_job_goes_on_after_its_vm_loses_python_and_after_it_reboots(deploy_vms, model):
    yard = await deploy_vms().serve()
    boot = "cat /proc/sys/kernel/random/boot_id"
    task = model.script(
        shell(f"{boot} > boot; echo x >> runs; pkill -9 python; sleep 900"),
        shell("echo x >> runs; reboot; sleep 900"),
        shell(f'[ "$({boot})" != "$(cat boot)" ] && echo rebooted, runs: $(wc -l < runs)'),
        repeat_result,
    )
    done = await yard.run(task, seconds=SECONDS)

    assert (done.state, done.report, done.attempts) == ("done", "Saw: rebooted, runs: 2", 1)
    results = await yard.events(done, "tool_result")
    assert [result["status"] for result in results[:2]] == ["interrupted", "interrupted"]


@pytest.mark.parametrize("victim", ["qemu-system", "local.warden"])
async def test_a_vm_that_dies_ends_its_job_as_guest_lost_and_leaves_no_process(deploy_vms, victim):
    yard = await deploy_vms().serve()
    job = await begin(yard)
    (pid,) = processes(yard, victim)
    os.kill(pid, signal.SIGKILL)

    done = await yard.final(job)
    assert (done.state, done.reason) == ("failed", "guest_lost")
    await yard.settles()
    await until(lambda: not processes_in(yard.settings.data_dir))


async def test_a_job_takes_the_warm_vm_and_another_is_warmed(deploy_vms):
    yard = await deploy_vms({"warm": 1}).serve()

    async def warm():
        return [guest.id for guest in (await yard.store.guests.status()).guests if guest.state == "warm"]

    (first,) = await until(warm, SECONDS)
    done = await yard.run(script="touch used; echo well", seconds=SECONDS)
    (second,) = await until(warm, SECONDS)

    assert (done.report, done.guest.id) == ("well", first)
    assert second != first


async def test_the_vm_of_a_one_shot_run_dies_with_it(tmp_path):
    (tmp_path / "job.sh").write_text(GATED)
    (tmp_path / "settings.toml").write_text(
        f'[instances.local]\nprovider = "qemu"\nimages.ubuntu.template = "{shared_image()}"\n'
    )
    command = [*GUESTYARD, "run", "--script", "job.sh", "--config", "settings.toml"]
    log, environment = tmp_path / "log", clean_environment(TMPDIR=str(tmp_path))

    def vm_processes():
        return [pid for folder in tmp_path.glob("**/vms") for pid in processes_in(folder)]

    with log.open("w") as file:
        run = subprocess.Popen(command, cwd=tmp_path, env=environment, stdout=file, stderr=file)
    try:
        await until(lambda: "\nbegun" in log.read_text() or run.poll() is not None, SECONDS)
        assert vm_processes(), log.read_text()
    finally:
        run.kill()
        run.wait()
    await until(lambda: not vm_processes())


async def test_a_stop_spares_the_guest_agent_so_the_agents_commit_can_be_fetched(deploy_vms):
    yard = await deploy_vms().serve(worker=False)
    worker = await yard.start_worker()
    daemon = "(cd /; env -i setsid sh -c 'echo $$ > /tmp/daemon; exec sleep 999' >/dev/null 2>&1 &)"
    commit = "git init -q; echo 1 > a; git add a; git commit -qm one"
    await begin(yard, f"{daemon}; {commit}; until [ -s /tmp/daemon ]; do sleep 0.2; done; {GATED}")
    provider, guest = await only_guest(yard)
    runner = RunnerClient(provider.channel(guest))
    status = f"/proc/{int(await runner.channel.read('/tmp/daemon', 99))}/status"
    assert await runner.channel.read(status, 99)
    # Otherwise the job would end, and take its guest along.
    worker.signal(signal.SIGKILL)

    await stop_commands(runner)
    assert await runner.channel.read(status, 99) is None
    assert (await Host(runner).save()).repositories[""].pack.startswith(b"PACK")
