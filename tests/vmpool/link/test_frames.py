"""The link's protocol, with no I/O."""

import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from guestyard_vmpool.runner.frames import (
    BEAT,
    CLOSE,
    CREDIT,
    DATA,
    FRAME_BYTES,
    HEADER,
    OPEN,
    WINDOW_BYTES,
    FrameError,
    Multiplexer,
)
from guestyard_vmpool.runner.wire import pop_message
from tests.system.properties.seeded import examples


def pair(streams):
    host, guest = Multiplexer(is_host=True), Multiplexer(is_host=False)
    ours = [host.open() for _ in range(streams)]
    guest.feed(host.output())
    return host, guest, ours, list(guest.streams.values())


def settle(host, guest):
    while any(frames := (host.output(), guest.output())):
        guest.feed(frames[0])
        host.feed(frames[1])


def test_a_flood_that_nobody_reads_fills_one_window_and_holds_up_no_other_stream():
    host, guest, (flooded, other), (flooding, speaking) = pair(2)
    flooding.send(bytes(5 * WINDOW_BYTES))
    settle(host, guest)
    speaking.send(b"heard")
    settle(host, guest)
    assert (other.take(), host.bytes_delivered) == (b"heard", WINDOW_BYTES + 5)

    sizes = []
    while data := flooded.take():
        sizes.append(len(data))
        settle(host, guest)
    assert sizes == [WINDOW_BYTES] * 5


def test_a_short_message_waits_for_one_frame_of_a_flood():
    host, guest, (flooded, other), (flooding, speaking) = pair(2)
    flooding.send(bytes(WINDOW_BYTES))
    speaking.send(b"heard")

    host.feed(guest.output()[: FRAME_BYTES + 2 * HEADER.size + 5])
    assert (len(flooded.take()), other.take()) == (FRAME_BYTES, b"heard")


@pytest.mark.parametrize(
    "frames",
    [
        HEADER.pack(OPEN, 2, 0),
        HEADER.pack(DATA, 2, 1) + b"x",
        HEADER.pack(DATA, 0, 1) + b"x",
        HEADER.pack(DATA, 1, 0),
        # Refused from its header, before any of it is kept.
        HEADER.pack(DATA, 1, FRAME_BYTES + 1),
        (HEADER.pack(DATA, 1, FRAME_BYTES) + bytes(FRAME_BYTES)) * (WINDOW_BYTES // FRAME_BYTES + 1),
        HEADER.pack(CREDIT, 1, 1),
        HEADER.pack(CLOSE, 1, 1),
        HEADER.pack(BEAT, 1, 0),
        HEADER.pack(0, 1, 1),
    ],
    ids=lambda frames: frames[: HEADER.size].hex(),
)
def test_a_guest_that_breaks_a_rule_is_refused(frames):
    host, *_ = pair(1)
    with pytest.raises(FrameError):
        host.feed(frames)


def test_frames_for_a_stream_that_was_just_closed_are_dropped():
    host, guest, (ours,), (theirs,) = pair(1)
    theirs.send(b"late")
    host.close(ours)

    assert (host.feed(guest.output()), ours.take()) == (set(), b"")
    guest.feed(host.output())
    assert (theirs.is_closed, guest.streams) == (True, {})


@examples(10)
@given(st.integers())
def test_streams_arrive_whole_however_they_are_written_split_and_read(seed):
    chance = random.Random(seed)
    host, guest, ours, theirs = pair(3)
    sent, got, under_way = [b""] * 3, [b""] * 3, b""
    for _ in range(60):
        which = chance.randrange(3)
        data = bytes([chance.randrange(256)]) * chance.choice([1, 100, FRAME_BYTES + 1, WINDOW_BYTES // 4])
        if chance.random() < 0.4:
            theirs[which].send(data)
            sent[which] += data
        under_way += guest.output(chance.choice([1, WINDOW_BYTES]))
        size = chance.choice([1, 5, 1000, len(under_way)])
        host.feed(under_way[:size])
        under_way = under_way[size:]
        if chance.random() < 0.2:
            got[which] += ours[which].take()
        guest.feed(host.output())
    host.feed(under_way)
    for stream in theirs:
        stream.is_finished = True
    while host.streams:
        settle(host, guest)
        got = [before + stream.take() for before, stream in zip(got, ours, strict=True)]
    assert got == sent


counts = st.sampled_from([0, 1, 2, 9, FRAME_BYTES, FRAME_BYTES + 1, WINDOW_BYTES, 2**32 - 1])
any_frame = st.builds(HEADER.pack, st.integers(0, 6), st.integers(0, 3), counts)
data_frame = st.builds(
    lambda number, data: HEADER.pack(DATA, number, len(data)) + data,
    st.integers(1, 2),
    st.binary(min_size=1, max_size=12) | st.sampled_from([bytes(8), bytes(FRAME_BYTES)]),
)


def outcome(data, step):
    """What the host makes of these bytes, when it reads `step` of them at a time."""
    host, _, streams, _ = pair(2)
    try:
        for start in range(0, len(data), step):
            host.feed(data[start : start + step])
            assert len(host._unread) < HEADER.size + FRAME_BYTES
            assert len(host.streams) <= 2
    except FrameError as error:
        return str(error)
    return [(stream.is_closed, stream.take()) for stream in streams]


@examples(200)
@given(st.lists(data_frame | any_frame | st.binary(max_size=10), max_size=8), st.integers(1, 40))
def test_any_bytes_from_a_guest_give_the_same_streams_or_error_wherever_they_are_split(parts, step):
    data = b"".join(parts)
    whole = outcome(data, len(data) + 1)
    assert outcome(data, max(step, len(data) // 50)) == whole

    for _, received in whole if isinstance(whole, list) else ():
        try:
            while message := pop_message(received, 100):
                assert sum(map(len, message)) <= 100
        except ValueError as error:
            assert "more than 100 bytes" in str(error)  # noqa: PT017
