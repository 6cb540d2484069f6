"""The worker dials its guest. Every address here is inside namespaces that the test has made."""

import asyncio
import io
import os
import socket
import ssl
from contextlib import ExitStack, closing

import pytest
from cryptography import x509

from guestyard_vmpool.link import dialler, transfer
from guestyard_vmpool.providers.proxmox import dialling, direct_path
from guestyard_vmpool.providers.proxmox.dialling import HandshakeError, dial
from guestyard_vmpool.providers.proxmox.link_keys import LinkKeys
from guestyard_vmpool.runner.tls_links import MAX_STRANGERS, PORT
from tests.rig.basics import until
from tests.rig.git_server import GitServer, make_repository
from tests.rig.proxmox.network import GATEWAY, NODE, GuestNetwork
from tests.rig.redis_server import RedisServer
from tests.rig.searching import all_in_redis
from tests.vmpool.proxmox.driver import is_direct, shell

slow = pytest.mark.slow


@pytest.fixture
def network(monkeypatch):
    with GuestNetwork() as made:
        monkeypatch.setattr(dialling, "new_socket", made.workers.socket)
        yield made


@pytest.fixture
def pve(network, stand_in):
    return stand_in(machines=network)


def agent_calls(pve):
    return [call.name for call in list(pve.calls) if "agent/" in call.name]


def calls_about_vms(pve):
    """Leaves out the survey's listings, which run on a timer."""
    return [call.name for call in list(pve.calls) if "vmid" in call.given]


async def links(yard):
    pool = await yard.client().pool()
    return [(pool.instances[0].link, pool.instances[0].link_advice), *(guest.link for guest in pool.guests)]


async def ignore(done, size):
    pass


@slow
async def test_commands_and_files_need_no_call_to_proxmox(pve, driver):
    site = await driver(pve)
    runner = site.runner(await site.create())
    await shell(runner, "true")
    before, data, back = len(pve.calls), os.urandom(3_000_000), io.BytesIO()
    await transfer.upload(runner, io.BytesIO(data), len(data), "file", ignore)
    await transfer.download(runner, "file", back, len(data), ignore)
    assert back.getvalue() == data
    assert await is_direct(pve, runner)
    assert len(pve.calls) == before


@slow
async def test_a_job_in_a_warm_guest_calls_no_agent_and_a_quiet_command_calls_nothing(pve, deploy):
    instances = {"pve": pve.instance(1, {"ubuntu": {"warm": 1}})}
    yard = await deploy(instances=instances, worker={"lease_seconds": 8}).serve()

    async def is_warm():
        return [guest.state for guest in (await yard.client().pool()).guests] == ["warm"]

    await until(is_warm)
    assert await links(yard) == [("direct", None), "direct"]
    # The survey reads a new guest's configuration once.
    surveys = len(pve.called("GET /nodes/{node}/qemu"))
    await until(lambda: len(pve.called("GET /nodes/{node}/qemu")) > surveys + 1)
    of_warming = agent_calls(pve)
    job = await yard.client().submit(script="echo started; sleep 6; echo slept; sleep 600")
    await yard.prints(job, "started")
    of_attaching = calls_about_vms(pve)
    await yard.prints(job, "slept")
    assert (agent_calls(pve), calls_about_vms(pve)[len(of_attaching) :]) == (of_warming, [])


@slow
async def test_another_worker_takes_over_a_command_with_no_call_to_the_agent(pve, network, deploy, tmp_path):
    redis = RedisServer(tmp_path / "redis", f"unixsocket {pve.folder}/redis").start()
    try:
        instances = {"pve": pve.instance()}
        yard = deploy(f"unix://{pve.folder}/redis", instances=instances, worker={"lease_seconds": 4})
        await yard.serve(worker=False)
        first = yard.spawn("worker", under=network.workers.under)
        script = (
            "echo once >> log; echo started; until [ -e go ]; do sleep 0.1; done; echo ran $(cat log) only"
        )
        job = await yard.client().submit(script=script)
        await yard.prints(job, "started")
        before = agent_calls(pve)
        first.kill()
        yard.spawn("worker", under=network.workers.under)
        (pve.guests()[0].machine.folder / "project" / "go").touch()
        job = await yard.final(job)
        assert (job.state, job.attempts, "ran once only" in job.report) == ("done", 2, True)
        assert agent_calls(pve) == before
        await yard.close()
    finally:
        redis.kill()


@slow
async def test_with_no_route_a_job_uses_the_agent_and_moves_over_in_mid_command(
    pve, network, deploy, monkeypatch
):
    monkeypatch.setattr(dialler, "REDIAL_SECONDS", (0.1, 0.1))
    network.forward(False)
    yard = await deploy(instances={"pve": pve.instance()}).serve()
    script = "echo once >> log; echo started; until [ -e go ]; do sleep 0.1; done; echo ran $(cat log) only"
    job = await yard.client().submit(script=script)
    await yard.prints(job, "started")
    (path, advice), of_guest = await links(yard)
    assert (path, of_guest, "a route to guest_subnets" in advice) == ("agent", "agent", True)

    async def has_moved():
        return await links(yard) == [("direct", None), "direct"]

    network.forward(True)
    await until(has_moved)
    before = agent_calls(pve)
    (pve.guests()[0].machine.folder / "project" / "go").touch()
    assert "ran once only" in (await yard.final(job)).report
    # A look through the old path may have been under way.
    assert agent_calls(pve)[len(before) :] in ([], ["GET agent/file-read"])


@slow
@pytest.mark.parametrize("link", ["direct", "agent"])
async def test_a_job_has_its_clone_setup_variables_and_secrets_on_either_link(
    pve, network, deploy, tmp_path, link
):
    token = "tök$en-of-the-repository"
    make_repository(tmp_path / "app", {"version": "one\n"})
    network.forward(link == "direct")
    yard = await deploy(instances={"pve": pve.instance()}).serve()
    split = 'printf %s "${GIT_TOKEN:0:9}"; sleep 0.6; echo "${GIT_TOKEN:9}"'

    with closing(GitServer(tmp_path, token, network.node.listen(GATEWAY))) as server:
        job = await yard.run(
            script=f'cat version ~/installed; {split}; echo "$GIT_TOKEN" > config',
            source={"git": f"{server.url}/app"},
            setup=["echo $MODE > ~/installed"],
            env={"MODE": "fast"},
            secrets={"GIT_TOKEN": token},
        )

    assert (job.state, job.report) == ("done", "one\nfast\n[secret:GIT_TOKEN]")
    assert job.files_note.endswith("GIT_TOKEN: config.")
    assert (await links(yard))[0][0] == link
    assert token[9:] not in await all_in_redis(yard)


@slow
async def test_a_route_that_vanishes_in_mid_command_loses_nothing(pve, network, driver):
    site = await driver(pve)
    runner, project = site.runner(await site.create()), pve.guests()[0].machine.folder / "project"
    running = asyncio.create_task(
        shell(runner, "echo once >> log; until [ -e go ]; do sleep 0.1; done; cat log")
    )
    await until((project / "log").exists)
    network.forward(False)
    (project / "go").touch()
    assert (await running).text() == "once\n"
    assert not await is_direct(pve, runner)


@slow
async def test_a_guest_that_had_no_route_is_not_dialled_before_its_next_command(pve, driver, monkeypatch):
    monkeypatch.setattr(dialler, "REDIAL_SECONDS", (3600, 3600))
    site = await driver(pve)
    guest = await site.create()
    slow_before = guest.model_copy(update={"link": "agent", "address": pve.guests()[0].machine.address})
    assert not await is_direct(pve, site.runner(slow_before))
    assert pve.called("GET agent/network-get-interfaces") == []


@slow
@pytest.mark.parametrize("event", ["reboot", "pause"])
async def test_a_new_address_is_learned_and_the_old_ones_next_holder_gets_nothing(
    pve, network, driver, event
):
    site = await driver(pve)
    guest, other = await site.create(), await site.create()
    ours, theirs = (vm.machine for vm in pve.guests())
    for each in (guest, other):
        await shell(site.runner(each), "true")
    guest.link, guest.address = "direct", ours.address
    if event == "pause":
        await site.provider.pause(guest)
    ours.readdress(network.new_address())
    theirs.readdress(guest.address)
    await site.provider.resume(guest) if event == "pause" else pve.run(ours.reboot())
    runner = site.runner(guest)
    await shell(runner, "touch mark")
    assert [(each.folder / "project" / "mark").exists() for each in (ours, theirs)] == [True, False]
    assert await is_direct(pve, runner)


@slow
async def test_a_runner_that_is_killed_is_dialled_again(pve, driver):
    site = await driver(pve)
    runner = site.runner(await site.create())
    kill = "kill -9 $(cut -d' ' -f4 /proc/$PPID/stat); sleep 600"
    assert (await shell(runner, kill)).state == "interrupted"
    assert await is_direct(pve, runner)


@slow
async def test_an_address_outside_the_subnets_is_never_dialled(pve, network, driver):
    site = await driver(pve, guest_subnets=["10.77.8.0/24"])
    guest = await site.create()
    machine = pve.guests()[0].machine
    machine.namespace.run("ip", "address", "add", NODE, "dev", "lo")
    guest.link, guest.address = "direct", NODE
    with network.node.listen(NODE, PORT) as claimed, machine.namespace.listen(machine.address, PORT) as own:
        assert not await is_direct(pve, site.runner(guest))
        for listener in (claimed, own):
            listener.setblocking(False)
            with pytest.raises(BlockingIOError):
                listener.accept()


@slow
async def test_an_impostor_at_the_address_sees_no_certificate_and_no_request(pve, driver, monkeypatch):
    monkeypatch.setattr(direct_path, "LISTEN_SECONDS", 0.1)
    site = await driver(pve)
    guest, admitted = await site.create(), []
    listener = pve.guests()[0].machine.namespace.listen("0.0.0.0", PORT)
    context, hellos = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), []
    # All that another guest knows.
    (pve.folder / "other.pem").write_text(LinkKeys("secret", "another guest").for_guest["identity"])
    context.load_cert_chain(pve.folder / "other.pem")
    context.sni_callback = lambda _, name, __: hellos.append(name)
    async with await asyncio.start_server(lambda *ends: admitted.append(ends), sock=listener, ssl=context):
        assert not await is_direct(pve, site.runner(guest))
    assert (set(hellos), admitted) == ({None}, [])


@slow
async def test_the_runner_serves_only_its_workers_and_stalled_strangers_keep_none_out(pve, network, driver):
    site = await driver(pve)
    guest = await site.create()
    first = site.runner(guest)
    await shell(first, "true")
    address = pve.guests()[0].machine.address
    other_worker, nameless = (
        LinkKeys("secret", "another guest").context,
        ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT),
    )
    for context in (other_worker, nameless):
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
        with pytest.raises(HandshakeError):
            await dial(address, context)

    with ExitStack() as stack:
        strangers = [stack.enter_context(network.workers.socket()) for _ in range(MAX_STRANGERS + 8)]
        for stranger in strangers:
            stranger.settimeout(30)
            stranger.connect((address, PORT))
            # The start of a handshake.
            stranger.send(b"\x16\x03")
        guest.link, guest.address = "direct", address
        before = agent_calls(pve)
        await shell(site.runner(guest), "true")
        assert (agent_calls(pve), await is_direct(pve, first)) == (before, True)
        assert all(map(is_closed, strangers[:8]))


def is_closed(connection: socket.socket):
    try:
        return connection.recv(1) == b""
    except ConnectionResetError:
        return True


@slow
async def test_new_keys_replace_the_old_once_redis_has_lost_its_secret(pve, driver):
    before = await driver(pve)
    guest = await before.create()
    await shell(before.runner(guest), "true")
    guest.link, guest.address = "direct", pve.guests()[0].machine.address
    runner = (await driver(pve)).runner(guest)
    await shell(runner, "true")
    assert await is_direct(pve, runner)


def test_every_worker_derives_the_same_keys_and_a_guest_gets_only_its_own():
    ours = LinkKeys("secret", "one").for_guest
    assert ours == LinkKeys("secret", "one").for_guest
    for other in (LinkKeys("secret", "two"), LinkKeys("another secret", "one")):
        assert not set(ours.values()) & set(other.for_guest.values())
    assert "".join(ours.values()).count("BEGIN PRIVATE KEY") == 1
    certificate = x509.load_pem_x509_certificate(ours["worker"].encode())
    assert (certificate.not_valid_before_utc.year, certificate.not_valid_after_utc.year) == (1950, 9999)
