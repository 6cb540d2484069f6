import itertools
import json

import httpx
import pytest

from guestyard.settings import ModelSettings
from guestyard.types.jobs import Usage
from guestyard.types.spec import Limits
from guestyard_worker.model import drafts
from guestyard_worker.model.chunks import Chunk
from guestyard_worker.model.client import MAX_EVENT_BYTES, ModelClient, ModelError
from guestyard_worker.model.meter import BudgetSpentError, Meter
from guestyard_worker.model.stream import MAX_REPLY_CHARACTERS, ReplyBuilder
from guestyard_worker.model.text_calls import finding
from tests.rig.model_server import Raw, delta, say, shell, sse
from tests.worker.model.rig import JSON, LS, TOOLS, part

ENDLESS = {
    "text": lambda text: delta(content=text),
    "reasoning": lambda text: delta(reasoning=text),
    "details": lambda text: delta(reasoning_details=[{"type": "reasoning.text", "text": text}]),
    "arguments": lambda text: delta(
        tool_calls=[{"index": 0, "function": {"name": "shell", "arguments": text}}]
    ),
}


class Endless:
    """A server that sends one piece for ever, and counts how often it was read."""

    def __init__(self, piece):
        self.piece = piece if isinstance(piece, bytes) else f"data: {json.dumps(piece)}\n\n".encode()
        self.sent = 0

    async def ask(self, meter=None, **settings):
        async def body():
            while True:
                self.sent += 1
                yield self.piece

        async def on_status(text):
            pass

        def respond(request):
            return httpx.Response(200, content=body()) if request.method == "POST" else httpx.Response(404)

        async with httpx.AsyncClient(transport=httpx.MockTransport(respond)) as http:
            client = ModelClient(ModelSettings(base_url="http://model", name="m", **settings), http)
            return await client.complete([{"role": "user", "content": "Hi."}], TOOLS, on_status, meter)


@pytest.mark.parametrize(
    "reason", ["abort", "content_filter", "insufficient_system_resource", "error", "new"]
)
async def test_a_reply_that_the_server_ended_early_is_asked_for_again_and_then_named(ask, reason):
    early = sse(delta(content="First I will", tool_calls=[part("rm -r a")]), delta(reason), delta("stop"))
    body = {"choices": [{"message": {"content": "First I will"}, "finish_reason": reason}]}

    reply = await ask(early, say("Finished."))
    assert (reply.text, reply.calls) == ("Finished.", [])
    with pytest.raises(ModelError, match=f"The server's reason: {reason}"):
        await ask(early, early, Raw(json.dumps(body).encode(), headers=JSON))


@pytest.mark.parametrize(
    ("reason", "cut"), [("STOP", False), ("eos_token", False), ("end_turn", False), ("model_length", True)]
)
async def test_other_servers_names_for_an_end_are_understood(ask, reason, cut):
    reply = await ask(sse(delta(reason, content="Yes.")))
    assert (reply.text, reply.cut) == ("Yes.", cut)


@pytest.mark.parametrize("chunk", ENDLESS.values(), ids=ENDLESS)
@pytest.mark.parametrize("limit", [{"tokens": 1000}, {"cost": 1.0}], ids=["tokens", "cost"])
async def test_an_endless_reply_stops_when_it_has_written_what_the_job_had_left(chunk, limit):
    server = Endless(chunk("word"))
    meter = Meter(Limits(seconds=60, steps=9, **limit), before=Usage(total_tokens=500, cost=0.5))
    with pytest.raises(BudgetSpentError):
        await server.ask(meter, completion_price=1000)

    assert (server.sent, meter.usage.completion_tokens, meter.usage.cost) == (501, 501, 0.501)
    assert meter.usage.prompt_tokens > 0


@pytest.mark.parametrize(
    "chunk", [*ENDLESS.values(), lambda text: delta(sealed=[text])], ids=[*ENDLESS, "unknown-field"]
)
async def test_an_endless_reply_stops_at_the_size_limit_and_nothing_of_it_is_kept(chunk):
    server = Endless(chunk("x" * 2**16))
    reply = await server.ask()

    assert (reply.cut, reply.text, reply.calls, reply.extra) == (True, "", [], {})
    assert server.sent in (32, 33)


async def test_endless_calls_and_an_endless_event_are_stopped_too(ask):
    calls, event = Endless(delta(tool_calls=[part("ls")])), Endless(b"x" * 2**20)

    assert ((await calls.ask()).cut, calls.sent) == (True, 129)
    assert (await ask(say(f"<tool_call>{LS}</tool_call>" * 129), tools=TOOLS)).cut
    with pytest.raises(ModelError, match="over 16 MiB in one piece"):
        await event.ask()
    assert event.sent == (MAX_EVENT_BYTES >> 20) + 2


async def test_a_call_just_under_the_limit_arrives_whole(ask):
    command = "é" * (MAX_REPLY_CHARACTERS // 6 - 10)
    assert (await ask(shell(command))).calls[0].arguments == {"command": command}


def test_arguments_are_read_once_even_if_every_fragment_repeats_the_name(monkeypatch):
    command, read = '{"}\\' * 500, []

    class Counting:
        def findall(self, text, pattern=drafts._STRUCTURE):
            read.append(len(text))
            return pattern.findall(text)

    def parse(text, real=drafts._parse):
        read.append(len(text))
        return real(text)

    monkeypatch.setattr(drafts, "_STRUCTURE", Counting())
    monkeypatch.setattr(drafts, "_parse", parse)
    builder, arguments = ReplyBuilder(), json.dumps({"command": command})
    for character in arguments:
        builder.add(Chunk.model_validate(ENDLESS["arguments"](character)))

    assert [call.arguments for call in builder.build(TOOLS).calls] == [{"command": command}]
    assert sum(read) < 3 * len(arguments)


def test_streamed_reasoning_is_not_copied_as_it_grows():
    copies = []

    class Watched(str):
        def __add__(self, other):
            copies.append(len(self))
            return Watched(super().__add__(other))

    builder = ReplyBuilder()
    for _ in range(100):
        builder.add(Chunk.model_validate(delta(reasoning=Watched("word"))))

    assert (builder.build(()).extra, copies) == ({"reasoning": "word" * 100}, [])


@pytest.mark.parametrize("unit", ['{"name": ', "a <tool_call> b ", "a <function=shell> b ", "\nshell(a=b)."])
def test_a_text_full_of_false_starts_is_tried_only_so_often(monkeypatch, unit):
    tries = itertools.count()

    def read_call(*given, real=finding.read_call, **options):
        next(tries)
        return real(*given, **options)

    monkeypatch.setattr(finding, "read_call", read_call)
    finding.recover_calls(unit * 5000, TOOLS)
    assert next(tries) <= 2 * finding.MAX_CANDIDATES
