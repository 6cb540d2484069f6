"""Whatever a model or VNC server sends, and wherever it is split, we get a result or our own error."""

import asyncio
import json
import struct
import zlib
from itertools import pairwise

import httpx
import pytest
from hypothesis import given
from hypothesis import strategies as st

from guestyard.settings import ModelSettings
from guestyard.types.transcript import ENTRY
from guestyard_vmpool.providers.interface import ChannelError
from guestyard_vmpool.screen.reader import ScreenError
from guestyard_vmpool.screen.rfb import connect
from guestyard_worker.model.client import ModelClient, ModelError
from guestyard_worker.model.wire import assistant_message
from guestyard_worker.tools.commands import Shell
from tests.rig.model_server import delta, sse
from tests.system.properties.seeded import examples

cuts = st.lists(st.integers(0, 2000), max_size=12)
damage = st.lists(st.tuples(st.integers(0, 2000), st.integers(0, 4), st.binary(max_size=4)), max_size=3)


def split(data, places):
    edges = sorted({0, len(data), *(place % (len(data) + 1) for place in places)})
    return [data[start:end] for start, end in pairwise(edges)]


def damaged(data, changes):
    for place, length, new in changes:
        place %= len(data) + 1
        data = data[:place] + new + data[place + length :]
    return data


def reply_from(pieces):
    """The reply, or the error's text."""

    async def body():
        for piece in pieces:
            yield piece

    async def status(text):
        text.encode()

    async def ask():
        transport = httpx.MockTransport(lambda request: httpx.Response(200, content=body()))
        async with httpx.AsyncClient(transport=transport) as http:
            client = ModelClient(ModelSettings(base_url="http://model", name="m", retry_seconds=0), http)
            return await client.complete([{"role": "user", "content": "Hi."}], [Shell.definition()], status)

    try:
        reply = asyncio.run(ask())
    except ModelError as error:
        return str(error).encode()
    # It must go into Redis, come out again, and go back to the server.
    assert ENTRY.validate_json(reply.model_dump_json()).calls == reply.calls
    json.dumps(assistant_message(reply), ensure_ascii=False, allow_nan=False).encode()
    return reply.text, [(call.name, call.arguments, call.problem) for call in reply.calls]


odd_text = st.lists(
    st.sampled_from(
        ["<think>", "</think>", "<tool_call>", "<function=shell>", '{"name": "shell"', "}", "\ud83d", "\0"]
    )
    | st.text(max_size=5),
    max_size=5,
).map("".join)
values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | odd_text,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(odd_text, inner, max_size=2),
    max_leaves=4,
)


def some(**fields):
    """An object with any of these fields, each mostly of its proper shape."""
    return st.fixed_dictionaries(
        {},
        optional={
            name: st.integers(0, 9).flatmap(lambda n, s=shape: s if n < 9 else values)
            for name, shape in fields.items()
        },
    )


function = some(name=st.just("shell") | odd_text, arguments=odd_text | values.map(json.dumps) | values)
tool_call = some(id=odd_text, index=st.integers(0, 2), function=function, signature=values)
message = some(
    content=odd_text, reasoning=odd_text, reasoning_details=values, tool_calls=st.lists(tool_call, max_size=2)
)
chunk = message.map(lambda fields: delta(**fields)) | some(
    usage=some(prompt_tokens=st.integers()), error=st.none()
)


@pytest.mark.slow
@examples(150)
@given(st.lists(chunk, max_size=4), st.sampled_from(["stop", "length", None]), damage, cuts)
def test_any_model_stream_gives_the_same_usable_reply_or_error_however_it_is_split(
    chunks, finish, changes, places
):
    data = damaged(sse(*chunks, delta(finish)).body, changes)

    assert reply_from(split(data, places)) == reply_from([data])


@pytest.mark.slow
@examples(50)
@given(st.binary(max_size=200), cuts)
def test_bytes_that_are_no_stream_are_a_model_error(data, places):
    assert isinstance(reply_from(split(b"data: " + data, places)), bytes)


@examples(100)
@given(
    st.text(st.characters(exclude_characters="\0", codec="utf-8")),
    cuts,
    cuts,
    st.sampled_from(["\n", "\r\n"]),
)
def test_a_command_arrives_exactly_however_it_is_split(command, fragments, places, end):
    parts = split(json.dumps({"command": command}, ensure_ascii=False), fragments)
    functions = [{"name": "shell"}, *({"arguments": part} for part in parts)]
    chunks = [
        *(delta(tool_calls=[{"index": 0, "function": each}]) for each in functions),
        delta("tool_calls"),
    ]
    data = "".join(f"data: {json.dumps(each, ensure_ascii=False)}{end}{end}" for each in chunks).encode()

    assert reply_from(split(data, places)) == ("", [("shell", {"command": command}, None)])


class Wire:
    password = "secret"

    def __init__(self, pieces):
        self._pieces = iter(pieces)

    async def receive(self):
        if piece := next(self._pieces, None):
            return piece
        raise ChannelError("closed")

    async def send(self, data):
        pass


def picture_from(pieces):
    """The pixels, or None for one of our own errors."""

    async def look():
        async with connect(Wire(pieces)) as connection:
            return (await connection.picture()).tobytes()

    try:
        return asyncio.run(look())
    except (ScreenError, ChannelError):
        return None


@st.composite
def sessions(draw):
    """A server's bytes for one small screen, a row a rectangle, and that screen's pixels."""
    width, height, deflater = draw(st.integers(1, 5)), draw(st.integers(1, 4)), zlib.compressobj()
    rows = [draw(st.binary(min_size=4 * width, max_size=4 * width)) for _ in range(height)]
    data = b"RFB 003.008\n" + draw(st.sampled_from([b"\1\1", b"\1\2" + bytes(16)])) + bytes(4)
    data += struct.pack(">HH16xI", width, height, 0)
    for y in draw(st.permutations(range(height))):
        data += draw(st.sampled_from([b"", b"\2", b"\3\0\0\0\0\0\0\2hi"]))
        encoding, body = draw(st.sampled_from([0, 6])), rows[y]
        if encoding:
            body = deflater.compress(body) + deflater.flush(zlib.Z_SYNC_FLUSH)
            body = struct.pack(">I", len(body)) + body
        data += struct.pack(">BxHHHHHi", 0, 1, 0, y, width, 1, encoding) + body
    return data, b"".join(row[x : x + 3][::-1] for row in rows for x in range(0, len(row), 4))


@pytest.mark.slow
@examples(100)
@given(sessions(), cuts)
def test_a_screen_arrives_exactly_however_it_is_split(session, places):
    data, pixels = session

    assert picture_from(split(data, places)) == pixels


@pytest.mark.slow
@examples(200)
@given(sessions(), damage, st.integers(0, 300), st.binary(max_size=60), cuts)
def test_any_vnc_stream_gives_the_same_picture_or_error_however_it_is_split(
    session, changes, end, rest, places
):
    data = damaged(session[0], changes)[:end] + rest

    assert picture_from(split(data, places)) == picture_from([data])
