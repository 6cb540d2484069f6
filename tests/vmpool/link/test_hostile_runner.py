"""A guest that has replaced its runner."""

import asyncio
import struct
import types
from dataclasses import replace

import pytest

from guestyard.types.connections import Closed
from guestyard_vmpool.link import dialler, link, relays, runner_client
from guestyard_vmpool.link.runner_client import RunnerClient
from guestyard_vmpool.providers.interface import ChannelError, ChannelLimits, GuestLostError, GuestPaths
from guestyard_vmpool.runner import relays as runner_relays
from guestyard_vmpool.runner.frames import BEAT, CLOSE, DATA, HEADER
from guestyard_vmpool.runner.wire import message_start

DONE = message_start({"state": "exited", "exit_code": 0})


def data(content):
    pieces = (content[start : start + 2**16] for start in range(0, len(content), 2**16))
    return b"".join(HEADER.pack(DATA, 1, len(piece)) + piece for piece in pieces)


class Hostile:
    """A channel and its wire in one. Each link gets the next of `replies`, or else the last again."""

    paths = GuestPaths("/runner", "/project")
    limits = ChannelLimits(2**20, 2**20, poll_seconds=0.001, patience_seconds=0)
    is_busy = False

    def __init__(self, *replies):
        self._replies, self.links, self.closed = list(replies), 0, 0

    async def connect(self, folder):
        self._waiting = asyncio.Queue()
        self._waiting.put_nowait(self._replies[min(self.links, len(self._replies) - 1)])
        self.links += 1
        return self

    async def receive(self):
        return await self._waiting.get()

    async def send(self, *_):
        pass

    write = start_python = send

    def close(self):
        self.closed += 1


async def run(channel, **options):
    client = RunnerClient(channel, **options)
    try:
        return await client.run("call", "0" * 16, {"operation": "shell"})
    finally:
        await client.close()


NONSENSE = {
    "no frames": b"SSH-2.0-OpenSSH\r\n",
    "no JSON": data(struct.pack("!II", 1, 0) + b"\xff"),
    "deep JSON": data(struct.pack("!II", 50_000, 0) + b"[" * 50_000),
    "no result": data(message_start({"state": "exited", "exit_code": 10**30})),
    "long output": data(message_start({"state": "exited", "total": 2**20, "head": "A" * 2**19})),
    "a vast message": data(struct.pack("!II", 2, 2**31)),
    "an early end": data(DONE[:-1]) + HEADER.pack(CLOSE, 1, 0),
}


@pytest.mark.parametrize("nonsense", NONSENSE.values(), ids=NONSENSE)
async def test_nonsense_costs_the_link_and_if_it_goes_on_the_guest(nonsense):
    once = Hostile(nonsense, data(DONE))
    assert (await run(once)).exit_code == 0
    assert (once.links, once.closed) == (2, 2)

    with pytest.raises(GuestLostError, match="does not answer"):
        await run(Hostile(nonsense))


async def test_a_silent_guest_is_woken_and_then_dialled_again(monkeypatch):
    monkeypatch.setattr(link, "BEAT_SECONDS", 0.001)
    channel, woken_on_link = Hostile(HEADER.pack(BEAT, 0, 0), data(DONE)), []

    async def wake():
        woken_on_link.append((channel.links, channel.closed))

    assert (await run(channel, wake=wake)).exit_code == 0
    assert woken_on_link[0] == (1, 0)


def note_pauses(monkeypatch, module, clock_of=None):
    """They take no time, and the module's clock stands still."""
    pauses = []

    async def sleep(seconds):
        pauses.append(seconds)
        await asyncio.sleep(3600 if seconds == link.BEAT_SECONDS and module is link else 0)

    monkeypatch.setattr(module, "asyncio", types.SimpleNamespace(**vars(asyncio) | {"sleep": sleep}))
    monkeypatch.setattr(clock_of or module, "time", types.SimpleNamespace(monotonic=lambda: 0))
    return pauses


async def test_a_flood_of_frames_is_read_slowly(monkeypatch):
    pauses = note_pauses(monkeypatch, link)
    await run(Hostile(HEADER.pack(BEAT, 0, 0) * 11 * link.FRAMES_A_SECOND + data(DONE)))
    assert max(pauses) == pytest.approx(10, abs=0.1)


async def test_a_flood_of_results_is_passed_on_slowly(monkeypatch):
    pauses = note_pauses(monkeypatch, runner_client)
    running = message_start({"state": "running"})
    await run(Hostile(data(running * (3 * runner_client.RESULTS_A_SECOND + 1) + DONE)))
    assert pauses[-1] == 3


async def how_a_port_ends(messages):
    client = RunnerClient(Hostile(data(message_start({"type": "open"}) + messages)))
    client._generation = "0" * 16
    try:
        async with client.relay({"operation": "port", "port": 80}) as relay:
            while not isinstance(piece := await relay.receive(), Closed):
                pass
            return piece
    finally:
        await client.close()


@pytest.mark.parametrize(
    "nonsense",
    [
        message_start({"type": "resize", "rows": 1, "columns": 1}),
        message_start({"type": "data"}),
        message_start({"type": "closed", "exit_code": 256}),
        struct.pack("!II", 2, 2**31),
    ],
)
async def test_nonsense_on_a_port_cuts_it(nonsense):
    assert "link to the guest broke" in (await how_a_port_ends(nonsense)).detail


async def test_a_guest_chooses_neither_the_status_of_a_port_nor_more_than_a_line_of_plain_text():
    said = {"type": "closed", "status": 401, "detail": "\x1b]52;c;\a\n" + "a" * 3000}
    closed = await how_a_port_ends(message_start(said))
    assert (closed.status, closed.detail.isprintable(), len(closed.detail) < 350) == (502, True, True)


async def test_a_flood_of_small_messages_on_a_port_is_passed_on_slowly(monkeypatch):
    pauses = note_pauses(monkeypatch, relays, clock_of=runner_relays)
    small = message_start({"type": "data"}, 1) + b"."
    await how_a_port_ends(small * 4 * link.FRAMES_A_SECOND + message_start({"type": "closed"}))
    assert pauses[-1] == pytest.approx(3, abs=0.1)


async def test_a_guest_that_keeps_hanging_up_is_dialled_slowly(monkeypatch):
    class HangsUp(Hostile):
        async def receive(self):
            if self._waiting.empty():
                raise ChannelError("The guest has closed the connection.")
            return await super().receive()

    pauses = note_pauses(monkeypatch, dialler)
    await run(HangsUp(*[HEADER.pack(BEAT, 0, 0)] * 100, data(DONE)))
    assert (pauses[0], pauses[-1]) == (0.02, 70)


async def test_only_silence_makes_the_next_link_wait_longer(monkeypatch):
    """Or the links that fail during a reboot would put off the start of the next runner."""
    monkeypatch.setattr(link, "BEAT_SECONDS", 0.001)
    channel, beats = Hostile(b"", NONSENSE["no frames"], NONSENSE["no frames"], b"", data(DONE)), []
    channel.limits = replace(channel.limits, patience_seconds=600)

    def noted(wire, count, wake):
        beats.append(count)
        return link.Link(wire, count, wake)

    monkeypatch.setattr(dialler, "Link", noted)
    await run(channel)
    assert beats == [4, 8, 8, 8, 16]
