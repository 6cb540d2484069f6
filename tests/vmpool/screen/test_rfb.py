import os
import struct
import zlib

import pytest
from PIL import Image

from guestyard_vmpool.screen import session
from guestyard_vmpool.screen.reader import ScreenError
from guestyard_vmpool.screen.rfb import key_event
from guestyard_vmpool.screen.session import InputUncertainError, Session
from tests.rig.basics import until
from tests.vmpool.screen.peer import DROP, GREETING, Peer, counted, opening, raw, rectangle, resize, update

A, B = key_event(ord("a"), down=True), key_event(ord("b"), down=True)


def noise(size=(64, 48)):
    return Image.frombytes("RGB", size, os.urandom(size[0] * size[1] * 3))


def packed(data):
    stream = zlib.compressobj()
    return update(
        rectangle(0, 0, 64, 48, 6, counted(stream.compress(data) + stream.flush(zlib.Z_SYNC_FLUSH)))
    )


@pytest.fixture
def peer(request):
    return Peer(piece=getattr(request, "param", 65536))


@pytest.fixture
async def screen(peer, hurried):
    opened = Session(peer.open)
    yield opened
    await opened.close()
    assert peer.open_wires == 0


@pytest.mark.parametrize("peer", [1, 7, 65536], indirect=True)
async def test_pictures_arrive_whole_however_the_bytes_are_split(peer, screen):
    for _ in range(2):
        peer.picture = noise()
        assert await screen.picture() == peer.picture
    assert len(peer.wires) == 1


async def test_a_picture_in_parts_is_not_whole_until_every_pixel_has_come(peer, screen):
    whole = noise()
    top, bottom = raw(whole.crop((0, 0, 64, 24))), raw(whole.crop((0, 24, 64, 48)), 0, 24)
    bell_and_clipboard = b"\x02" + b"\x03\0\0\0" + counted(b"copied")
    peer.answers = [update() + update(top) + bell_and_clipboard + update(top) + update(bottom)]

    assert await screen.picture() == whole


@pytest.mark.parametrize("size", [(80, 60), (32, 16)])
async def test_a_change_of_resolution_is_followed(peer, screen, size):
    await screen.picture()
    peer.picture = noise(size)

    assert await screen.picture() == peer.picture
    assert len(peer.wires) == 1


async def test_a_picture_that_nobody_asked_for_does_not_pass_for_a_later_one(peer, screen):
    await screen.picture()
    peer.wires[0].say(update(raw(noise())))
    await until(lambda: screen._connection._picture)

    assert await screen.picture() == peer.picture


async def test_a_broken_picture_is_fetched_again(peer, screen):
    peer.answers = [packed(b"too short"), DROP]

    assert await screen.picture() == peer.picture
    assert len(peer.wires) == 3


BAD_OPENINGS = {
    "does not speak RFB 3.8": b"HTTP/1.1 400 Bad Request",
    "began with b'RFB 003.003": b"RFB 003.003\n",
    r"refused the connection: too \[2Jmany$": GREETING + b"\0" + counted(b"too\x1b[2Jmany"),
    "announced 4294967295 bytes": GREETING + b"\0" + b"\xff" * 4,
    r"only security types \[19\]": GREETING + b"\x01\x13",
    "wants a password": GREETING + b"\x01\x02",
    "65535x65535 is not usable": opening(65535, 65535),
    "0x0 is not usable": opening(0, 0),
}
BAD_ANSWERS = {
    "outside": ("drew outside", update(rectangle(60, 0, 5, 1))),
    "encoding": ("encoding 16", update(rectangle(0, 0, 1, 1, 16))),
    "message": ("unknown type 99", b"\x63"),
    "huge screen": ("60000x60000 is not usable", resize(60000, 60000)),
    "huge clipboard": ("announced 2147483648 bytes", b"\x03\0\0\0" + struct.pack(">I", 2**31)),
    "huge rectangle": ("announced 4294967295 bytes", update(rectangle(0, 0, 1, 1, 6, b"\xff" * 4))),
    "not zlib": ("broken picture", update(rectangle(0, 0, 64, 48, 6, counted(b"rubbish")))),
    "zlib bomb": ("broken picture", packed(bytes(10_000_000))),
    "endless bells": ("far more than was asked for", b"\x02" * 30_000),
    "endless rectangles": ("far more than was asked for", update(*[rectangle(0, 0, 0, 0)] * 30_000)),
    "endless updates": ("far more than was asked for", update(raw(noise((1, 1)))) * 300),
    "closed": ("The wire is closed", DROP),
}


@pytest.mark.parametrize("complaint", BAD_OPENINGS)
async def test_a_bad_opening_is_named(peer, screen, complaint):
    peer.opening = BAD_OPENINGS[complaint]

    with pytest.raises(ScreenError, match=complaint):
        await screen.picture()


@pytest.mark.parametrize("case", BAD_ANSWERS)
async def test_a_bad_answer_is_tried_three_times_and_then_named(peer, screen, case):
    complaint, answer = BAD_ANSWERS[case]
    peer.answers = [answer] * 3

    with pytest.raises(ScreenError, match=complaint):
        await screen.picture()
    assert (len(peer.wires), peer.open_wires) == (3, 0)
    assert await screen.picture() == peer.picture


@pytest.mark.parametrize("stalled", [GREETING[:5], opening(64, 48) + update(raw(noise()))[:100]], ids=len)
async def test_a_server_that_falls_silent_is_given_up(peer, screen, monkeypatch, stalled):
    monkeypatch.setattr(session, "ANSWER_SECONDS", 0.05)
    peer.opening, peer.answers = stalled, [b""] * 3

    with pytest.raises(ScreenError, match="no whole answer"):
        await screen.picture()


async def test_input_after_an_idle_drop_goes_over_a_new_connection(peer, screen):
    await screen.picture()
    peer.drop()
    await screen.send([A])

    assert (peer.keys, len(peer.wires)) == ([ord("a")], 2)


async def test_input_that_a_drop_cuts_off_is_not_sent_again(peer, screen):
    peer.on_input = peer.drop

    with pytest.raises(InputUncertainError):
        await screen.send([A, B])
    await screen.picture()
    assert peer.keys == [ord("a")]


async def test_input_returns_the_screen_once_it_has_come_to_rest(peer, screen, monkeypatch):
    monkeypatch.setattr(session, "SETTLE_SECONDS", 60)
    monkeypatch.setattr(session, "REACT_SECONDS", 60)
    still = update(raw(peer.picture))
    peer.answers = [still, still, still, update(raw(noise())), update(raw(noise()))]
    peer.picture = noise()

    assert await screen.send([A]) == peer.picture


async def test_a_screen_that_never_rests_is_returned_anyway(peer, screen, monkeypatch):
    monkeypatch.setattr(session, "SETTLE_SECONDS", 0.01)
    peer.answers = [update(raw(noise())) for _ in range(500)]

    assert await screen.send([A]) != peer.picture
