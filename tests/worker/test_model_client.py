import json

import httpx
import pytest

from guestyard.settings import ModelSettings
from guestyard.sse import read_sse
from guestyard_worker.model.client import ModelClient, ModelError
from guestyard_worker.model.diagnosis import diagnose_model
from guestyard_worker.model.stream import estimate_tokens
from tests.rig.basics import free_port
from tests.rig.model_server import HANG, Raw, delta, say, shell, sse

JSON = {"Content-Type": "application/json"}


@pytest.fixture
async def ask(model):
    """Sends one request, which gets these replies in turn."""
    async with httpx.AsyncClient() as http:

        async def ask(*replies, **settings):
            remaining = iter(replies)
            task = model.script(lambda _: next(remaining))
            client = ModelClient(ModelSettings(**{"base_url": model.url, "name": "m", **settings}), http)

            async def on_status(text):
                ask.statuses.append(text)

            return await client.complete(
                [{"role": "system"}, {"role": "user", "content": task}], [], on_status
            )

        ask.statuses = []
        yield ask


def part(command, **fields):
    return {"function": {"name": "shell", "arguments": json.dumps({"command": command})}, **fields}


@pytest.mark.parametrize(
    "chunks",
    [
        [delta(tool_calls=[part("a", id="x")]), delta(tool_calls=[part("b", id="y")])],
        [delta(tool_calls=[part("a", id="x", index=0)]), delta(tool_calls=[part("b", id="y", index=0)])],
        [delta(tool_calls=[part("a")]), delta(tool_calls=[part("b")])],
        [delta(tool_calls=[part("a", id="x", index=0), part("b", id="x", index=0)])],
        [delta(tool_calls=[{"function": {"name": "shell", "arguments": {"command": c}}} for c in "ab"])],
        [
            delta(tool_calls=[{"index": index, "function": function}])
            for index, function in [
                (0, {"name": "shell", "arguments": ""}),
                (0, {"name": "shell", "arguments": '{"command":'}),
                (1, {"name": "shell", "arguments": '{"command":'}),
                (0, {"arguments": '"a"}'}),
                (1, {"arguments": '"b"}'}),
            ]
        ],
    ],
    ids=["no-index", "all-index-0", "no-id", "same-id", "object-arguments", "interleaved"],
)
async def test_two_calls_are_two_calls_however_they_are_streamed(ask, chunks):
    reply = await ask(sse(*chunks, delta("stop")))

    assert [(call.name, call.arguments) for call in reply.calls] == [("shell", {"command": c}) for c in "ab"]
    assert len({call.model_call_id or call.id for call in reply.calls}) == 2


async def test_a_call_cut_off_by_the_token_limit_never_runs(ask):
    whole, cut = (
        await ask(sse(delta("length", tool_calls=[part("ls", id="1"), part("rm -r a", id="2")])))
    ).calls
    assert (whole.problem, cut.arguments, "cut off" in cut.problem) == (None, {}, True)


@pytest.mark.parametrize(
    ("pieces", "text"),
    [
        (["<think>hm</th", "ink>\nYes."], "Yes."),
        (["hm</think>Yes."], "Yes."),
        (["<think>hm"], ""),
        (["\ud83c", "\udf0d"], "🌍"),
    ],
)
async def test_reasoning_stays_out_of_the_text_and_split_characters_are_joined(ask, pieces, text):
    assert (await ask(sse(*(delta(content=piece) for piece in pieces), delta("stop")))).text == text


async def test_a_whole_reply_is_accepted_and_missing_usage_is_estimated(ask, model):
    body = {"choices": [{"message": {"content": "x" * 40}, "finish_reason": "stop"}]}
    reply = await ask(Raw(json.dumps(body).encode(), headers=JSON))

    assert (reply.text, reply.usage.completion_tokens) == ("x" * 40, 10)
    assert model.requests[0]["stream_options"] == {"include_usage": True}
    picture = json.dumps({"url": "data:image/png;base64," + "A" * 10**6}).encode()
    assert estimate_tokens(picture) == 1300


async def test_events_are_read_wherever_the_bytes_are_split():
    stream = ': ping\r\n\r\ndata: "a\u2028é"\r\n\r\nevent: x\ndata:1\ndata: 2\n\ndata: cut'.encode()

    async def pieces(size):
        for start in range(0, len(stream), size):
            yield stream[start : start + size]

    for size in range(1, len(stream) + 1):
        assert [data async for data in read_sse(pieces(size))] == ['"a\u2028é"'.encode(), b"1\n2"]


async def test_a_busy_server_is_tried_again_with_visible_status(ask):
    reply = await ask(Raw(b"", 503), Raw(b"slow down", 429, {"Retry-After": "1"}), say("At last."))

    assert reply.text == "At last."
    assert ["503" in ask.statuses[0], "slow down" in ask.statuses[1]] == [True, True]


@pytest.mark.parametrize(
    ("fault", "said"),
    [
        (Raw(b'{"error": {"message": "cannot parse"}}', 500), "500: cannot parse"),
        (sse(delta(content="Half"), {"error": {"message": "overloaded"}}), "overloaded"),
        (sse(delta(content="Half")), "broke off"),
        (Raw(b"data: <html>\n\n"), "no reply: <html>"),
        (Raw(b'{"choices": 5}', headers=JSON), "no reply"),
    ],
)
async def test_a_fault_is_tried_three_times_and_then_named(ask, model, fault, said):
    with pytest.raises(ModelError, match=said):
        await ask(fault, fault, fault)
    assert len(model.requests) == 3


async def test_silence_and_an_outage_end_when_their_time_is_up(ask):
    with pytest.raises(ModelError, match="silent for"):
        await ask(HANG, silence_seconds=0.2, retry_seconds=0)
    with pytest.raises(ModelError, match=r"Cannot reach the model at http://127") as caught:
        await ask(base_url=f"http://user:hunter2@127.0.0.1:{free_port()}/v1", retry_seconds=0.3)
    assert "hunter2" not in str(caught.value)


@pytest.mark.parametrize(
    ("path", "body"),
    [
        (
            "/api/ps",
            {
                "models": [
                    {"name": "other", "context_length": 1},
                    {"name": "m:latest", "context_length": 4096},
                ]
            },
        ),
        ("/props", {"default_generation_settings": {"n_ctx": 4096}}),
        ("/v1/models", {"data": [{"id": "m", "max_model_len": 4096}]}),
    ],
)
async def test_a_diagnosis_finds_the_true_context_size(model, path, body):
    model.script(shell("uname -a"), task="Run the shell command: uname -a")
    model.pages[path] = body

    called, context = await diagnose_model(ModelSettings(base_url=model.url, name="m"))
    assert (called.fix, "context_tokens = 4096" in context.fix) == (None, True)
    assert (await diagnose_model(ModelSettings(base_url=model.url, name="m", context_tokens=4096)))[
        1
    ].fix is None


async def test_a_diagnosis_notices_a_server_that_drops_tools(model):
    model.script(say("Linux, I guess."), task="Run the shell command: uname -a")
    called, context = await diagnose_model(ModelSettings(base_url=model.url, name="m"))
    assert ("chat template" in called.fix, "unverified" in context.detail) == (True, True)
