"""What the pool relies on, asked of every provider alike."""

import asyncio
import io
import os
import secrets
import time
from contextlib import suppress

import pytest

from guestyard.types.errors import GuestyardError, LeaseLostError
from guestyard.types.guests import GuestRecord
from guestyard.types.transcript import new_call_id
from guestyard_vmpool.link.runner_client import RunnerClient
from guestyard_vmpool.link.transfer import TransferError, download, upload
from guestyard_vmpool.pool.pool import Pool
from guestyard_vmpool.providers.interface import FoundGuest, GuestLostError
from tests.rig.basics import need, until
from tests.rig.deployment import sandboxes
from tests.rig.proxmox import StandIn
from tests.rig.vm import BUILD_SECONDS, vms

REAL_VMS = [pytest.mark.slow, pytest.mark.timeout(BUILD_SECONDS + 180)]


class Site:
    """One instance as two workers see it. It keeps records as the pool would."""

    def __init__(self, yard):
        self.pools = [Pool(yard.settings, yard.store) for _ in range(2)]
        self.provider, self.other = (pool.providers["here"] for pool in self.pools)
        self._kind = yard.settings.instances["here"].provider
        self._remembered = {}

    def record(self):
        number = secrets.token_hex(6)
        name = f"gy-0123abcd-{number}"
        return GuestRecord(
            id=number, name=name, instance="here", provider=self._kind, image="ubuntu", state="starting"
        )

    def as_read(self, guest):
        age = time.monotonic() - self._remembered.get(guest.id, time.monotonic())
        return guest.model_copy(update={"handle_age_seconds": age})

    async def create(self, guest=None, provider=None):
        guest = guest or self.record()

        async def remember(handle):
            guest.handle, self._remembered[guest.id] = handle, time.monotonic()

        await (provider or self.provider).create(self.as_read(guest), remember)
        return guest

    async def destroy(self, guest):
        await self.other.destroy(guest.name, self.as_read(guest))

    def runner(self, guest, provider=None):
        return RunnerClient((provider or self.provider).channel(guest))


async def shell(runner, command, call_id=None, timeout_seconds=120):
    request = {"operation": "shell", "command": command, "timeout_seconds": timeout_seconds}
    return await runner.run(call_id or new_call_id(), await runner.generation(), request)


@pytest.fixture(params=["sandbox", pytest.param("qemu", marks=REAL_VMS), "proxmox"])
def instance(request):
    if request.param == "proxmox":
        with StandIn() as pve:
            yield pve.instance()
    elif request.param == "qemu":
        yield vms()
    else:
        need("bwrap")
        yield sandboxes()


@pytest.fixture
async def site(instance, deploy):
    yard = deploy(instances={"here": instance})
    await yard.store.configure(None, False)
    made = Site(yard)
    await made.provider.check()
    yield made
    for pool in made.pools:
        await pool.close()


async def test_a_repeated_create_finds_the_same_guest(site):
    guest = await site.create()
    channel = site.provider.channel(guest)
    await channel.write(f"{channel.paths.project}/mark", b"first")

    await site.create(guest, site.other)

    assert await site.other.guests() == [FoundGuest(guest.name, running=True)]
    assert await site.other.channel(guest).read(f"{channel.paths.project}/mark", 100) == b"first"


@pytest.mark.slow
async def test_a_manual_job_moves_exact_bytes_and_keeps_the_streams_apart(instance, deploy):
    yard, data = await deploy(instances={"here": instance}).serve(), os.urandom(100_000)
    async with yard.client().guest() as guest:
        await guest.write("data", data)
        ran = await guest.run("cat; cat data >&2; exit 3", input=b"\0\xff")
        assert (ran.exit_code, ran.stdout_bytes, ran.stderr_bytes == data) == (3, b"\0\xff", True)
    assert guest.job.saved.size == len(data)


async def test_a_create_that_was_cut_off_is_finished_by_another_worker(site):
    guest = site.record()
    creating = asyncio.create_task(site.create(guest))
    await until(site.other.guests)
    creating.cancel()
    with suppress(asyncio.CancelledError):
        await creating

    await site.create(guest, site.other)

    assert await site.provider.guests() == [FoundGuest(guest.name, running=True)]
    assert await site.provider.channel(guest).read("/no/such/file", 1) is None


@pytest.mark.parametrize("knows_the_handle", [True, False])
async def test_a_late_create_after_destroy_starts_nothing(site, knows_the_handle):
    guest = await site.create()
    await site.destroy(guest)

    async def refuse(_):
        raise LeaseLostError

    stale = site.as_read(guest) if knows_the_handle else guest.model_copy(update={"handle": None})
    with pytest.raises(GuestyardError):
        await site.provider.create(stale, refuse)
    # A local provider may be left with an empty folder, which it lists for the reaper.
    left = await site.other.guests()
    assert left in ([], [FoundGuest(guest.name, running=False)] if site.provider.is_local else [])
    await site.other.destroy(guest.name)
    assert await site.other.guests() == []


async def test_guests_are_listed_kept_apart_and_destroyed_one_by_one(site):
    assert await site.provider.guests() == []
    one, two = await asyncio.gather(site.create(), site.create())
    assert set(await site.other.guests()) == {FoundGuest(one.name, True), FoundGuest(two.name, True)}
    channel = site.provider.channel(one)
    mark = f"{channel.paths.project}/mark"
    await channel.write(mark, b"one")
    assert await site.provider.channel(two).read(mark, 10) is None

    for _ in range(2):
        await site.destroy(one)
        assert await site.provider.guests() == [FoundGuest(two.name, True)]
    with pytest.raises(GuestLostError):
        await channel.read(mark, 10)

    # As the reaper does, which has only a name.
    for _ in range(2):
        await site.other.destroy(two.name)
        assert await site.provider.guests() == []
    await site.destroy(site.record())


async def test_the_channel_moves_any_bytes_within_its_limits(site):
    channel = site.provider.channel(await site.create())
    path = f"{channel.paths.project}/new folder/it's $HOME/file"
    data = (bytes(range(256)) + os.urandom(channel.limits.write_bytes))[: channel.limits.write_bytes]

    assert await channel.read(path, 10) is None
    await channel.write(path, data)
    assert await channel.read(path, channel.limits.read_bytes) == data
    assert await channel.read(path, 7) == data[:7]
    await channel.write(path, b"")
    assert await channel.read(path, 10) == b""

    await channel.start_python(
        ["-c", "import sys; open(sys.argv[1], 'w').write(sys.argv[2])", path, "a 'b' $c"]
    )
    assert await until(lambda: channel.read(path, 100)) == b"a 'b' $c"


async def test_the_runner_runs_a_command_once_whichever_worker_asks(site):
    guest = await site.create()
    runner, call_id = site.runner(guest), new_call_id()
    command = "echo x >> runs; echo héllo 世界 $(wc -l < runs) $PWD >&2; exit 3"

    first = await shell(runner, command, call_id)
    again = await shell(site.runner(guest, site.other), command, call_id)

    assert (first.exit_code, first.text()) == (3, f"héllo 世界 1 {runner.channel.paths.project}\n")
    assert again == first
    assert (await shell(runner, "sleep 600", timeout_seconds=0.3)).state == "timeout"


@pytest.mark.slow
async def test_a_paused_guest_stands_still_until_another_worker_resumes_it(site):
    guest = await site.create()
    runner = site.runner(guest)
    await shell(runner, "(while :; do echo >> ticks; sleep 0.1; done) >/dev/null 2>&1 &")

    async def ticks():
        return len(await runner.channel.read(f"{runner.channel.paths.project}/ticks", 10_000) or b"")

    started, before = time.monotonic(), await until(ticks)
    for _ in range(2):
        await site.provider.pause(guest)
    paused = time.monotonic()
    assert await site.other.guests() == [FoundGuest(guest.name, running=True)]
    await asyncio.sleep(1.5)
    standstill = time.monotonic() - paused
    for _ in range(2):
        await site.other.resume(guest)
    after = await ticks()

    # Only the time outside the pause can have made ticks, and a pause takes a moment to land.
    assert after - before <= (time.monotonic() - started - standstill) / 0.1 + 5

    async def goes_on():
        return await ticks() > after

    await until(goes_on)
    await site.provider.pause(guest)
    await site.destroy(guest)
    await site.provider.resume(guest)
    assert await site.provider.guests() == []


@pytest.mark.slow
async def test_a_file_goes_in_and_out_intact_with_progress(site):
    runner = site.runner(await site.create())
    data, target, progress = os.urandom(2**20 + 12345), io.BytesIO(), []

    async def note(moved, size):
        progress.append((moved, size))

    await upload(runner, io.BytesIO(data), len(data), "in/random file", note)
    assert progress == [(2**20, len(data)), (len(data), len(data))]
    assert await download(runner, "in/random file", target, len(data), note) == len(data)
    assert target.getvalue() == data
    with pytest.raises(TransferError, match="the limit is 1000"):
        await download(runner, "in/random file", io.BytesIO(), 1000, note)
