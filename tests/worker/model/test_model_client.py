import asyncio
import json
import time
from email.utils import formatdate

import pytest
from structlog.testing import CapturingLogger

from guestyard.common.sse import read_sse
from guestyard.settings import ModelSettings
from guestyard_worker.agent.diagnosis import diagnose_model
from guestyard_worker.model import progress
from guestyard_worker.model.chunks import Chunk
from guestyard_worker.model.client import ContextOverflowError, ModelError
from guestyard_worker.model.stream import ReplyBuilder
from guestyard_worker.model.tokens import estimate_tokens
from guestyard_worker.model.wire import assistant_message
from tests.rig.basics import free_port
from tests.rig.model_server import HANG, Raw, delta, say, shell, sse
from tests.worker.model.rig import JSON, LS, TOOLS, error, having_read, part, recorded

# About 3,000 tokens.
LONG = "Some words here. " * 750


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
    started = time.monotonic()
    reply = await ask(Raw(b"", 503), Raw(b"slow down", 429, {"Retry-After": "0.4"}), say("At last."))

    assert (reply.text, time.monotonic() - started >= 0.4) == ("At last.", True)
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
    with pytest.raises(ModelError, match="Cannot reach the model m: "):
        await ask(base_url=f"http://127.0.0.1:{free_port()}/v1", retry_seconds=0.3)


async def test_the_servers_address_is_for_the_log_and_the_doctor_and_its_password_for_nobody(
    ask, monkeypatch
):
    address, log = f"127.0.0.1:{free_port()}", CapturingLogger()
    url = f"http://user:hunter2@{address}/v1"
    monkeypatch.setattr("guestyard_worker.model.client.log", log)
    with pytest.raises(ModelError) as caught:
        await ask(base_url=url, retry_seconds=0)
    (finding,) = await diagnose_model(ModelSettings(base_url=url, name="m"))

    assert "127.0.0.1" not in str(caught.value)
    assert (address in str(log.calls), address in finding.fix) == (True, True)
    assert "hunter2" not in f"{caught.value} {log.calls} {finding}"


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
    assert (called.fix, context.fix, "gives 4096 tokens" in context.detail) == (None, None, True)
    _, context = await diagnose_model(ModelSettings(base_url=model.url, name="m", context_tokens=32768))
    assert "Remove context_tokens = 32768" in context.fix


async def test_a_diagnosis_notices_a_server_that_drops_tools(model):
    model.script(recorded("llamacpp_stock_tools_dropped.json"), task="Run the shell command: uname -a")
    called, context = await diagnose_model(ModelSettings(base_url=model.url, name="m"))
    assert ("chat template" in called.fix, "unverified" in context.detail) == (True, True)


@pytest.mark.parametrize(
    ("name", "text", "commands", "cut", "written"),
    [
        ("llamacpp_auto_step0.json", "", ["wc -l data.txt"], False, 35),
        ("llamacpp_auto_step1.json", "The shell command", [], False, 31),
        ("llamacpp_stream_toolcall_usage.sse", "", ["wc -l data.txt"], False, 35),
        ("llamacpp_stream_cut_by_length.sse", "", [None], False, 5),
        ("ollama_auto_step0.json", "", ["wc -l < data.txt"], False, 30),
        ("ollama_auto_step1.json", "There are 37 line", [], False, 14),
        ("ollama_image_in_tool_accepted_by_text_model.json", "The", [], True, 1),
        ("ollama_stream_text_no_usage.sse", "I'm currently rea", [], True, 5),
        ("ollama_stream_toolcall_usage.sse", "", ["wc -l < data.txt"], False, 30),
        ("ollama_swallowed_call.json", "", [], False, 33),
        ("ollama_swallowed_call.sse", "", [], False, 33),
    ],
)
async def test_what_real_servers_sent_is_understood(ask, name, text, commands, cut, written):
    reply = await ask(recorded(name), tools=TOOLS)

    assert (reply.text[:17], reply.cut, reply.usage.completion_tokens) == (text, cut, written)
    assert [call.arguments.get("command") for call in reply.calls] == commands
    assert assistant_message(reply) == assistant_message(reply, extras=False)


@pytest.mark.parametrize(
    ("refusal", "said"),
    [
        (recorded("llamacpp_err_image_in_tool.json", 500), "vision = false"),
        (recorded("ollama_err_no_tool_support.json", 400), "chat template has tools"),
        (recorded("ollama_err_history_broken_json.json", 400), "400: invalid tool call arguments"),
        (recorded("ollama_err_history_object_args.json", 400), "400: json: cannot unmarshal"),
        (error(402, "Add credits"), "402: Add credits"),
        (error(429, "Quota", code="insufficient_quota"), "no credit"),
        (Raw(b"busy", 429, {"Retry-After": formatdate(time.time() + 86400, usegmt=True)}), "429: busy"),
    ],
)
async def test_a_refusal_that_will_not_change_is_not_tried_again(ask, model, refusal, said):
    with pytest.raises(ModelError, match=said):
        await ask(refusal)
    assert len(model.requests) == 1


async def test_history_holds_arguments_only_as_a_valid_json_string(ask):
    broken = {"id": "1", "function": {"name": "shell", "arguments": '{"'}}
    as_object = {"function": {"name": "shell", "arguments": {"command": "é"}}}
    reply = await ask(sse(delta("stop", tool_calls=[broken, as_object])))

    sent = [(call["id"], call["function"]["arguments"]) for call in assistant_message(reply)["tool_calls"]]
    assert sent == [("1", "{}"), (reply.calls[1].id[:9], '{"command": "é"}')]


async def test_only_what_is_set_is_sent(ask, model):
    await ask(say("a"))
    await ask(say("a"), tools=TOOLS, max_tokens=50, temperature=0)

    bare, full = model.requests
    assert {name: full[name] for name in full.keys() - bare.keys()} == {
        "tools": TOOLS,
        "max_tokens": 50,
        "temperature": 0,
    }


async def test_a_server_that_cannot_parse_its_model_is_asked_again_with_a_hint(ask, model):
    fault = recorded("llamacpp_err_history_broken_json.json", 500)
    assert (await ask(fault, fault, shell("ls"), tools=TOOLS)).calls

    first, second, third = (request["messages"] for request in model.requests)
    assert (second[:-2], third) == (first, second)
    assert "could not be parsed" in second[-1]["content"]


async def test_an_error_after_a_200_is_judged_by_its_code(ask):
    busy = sse({"error": {"code": 503, "message": "busy"}})
    assert (await ask(Raw(b"", 500), Raw(b"", 500), busy, say("Back."))).text == "Back."


@pytest.mark.parametrize(
    ("text", "before", "count"),
    [
        (LS, "", 1),
        (f"<tool_call>\n{LS}\n</tool_call>\nIt printed a.txt.", "", 1),
        (f"Looking.\n{LS}\n</tool_call>", "Looking.", 1),
        (f"Looking.\n```json\n{LS}\n```", "Looking.", 1),
        (f"[TOOL_CALLS][{LS}, {LS}]", "", 2),
        (f"<tool_call>{LS}</tool_call>\n<tool_call>{LS}</tool_call>", "", 2),
        ('<|python_tag|>{"name": "shell", "parameters": {"command": "ls"}}', "", 1),
        (json.dumps({"function": {"name": "shell", "arguments": '{"command": "ls"}'}}), "", 1),
        (
            "Now.\n<function=shell>\n<parameter=command>\nls\n</parameter>\n</function>\n</tool_call>",
            "Now.",
            1,
        ),
    ],
)
async def test_a_call_written_as_text_is_recovered(ask, text, before, count):
    reply = await ask(say(text), tools=TOOLS)
    assert (reply.text, [call.arguments for call in reply.calls]) == (before, [{"command": "ls"}] * count)


async def test_arguments_in_xml_get_their_declared_types(ask):
    text = (
        "<function=shell><parameter=command>12</parameter><parameter=timeout_seconds>5</parameter></function>"
    )
    assert (await ask(say(text), tools=TOOLS)).calls[0].arguments == {"command": "12", "timeout_seconds": 5}


@pytest.mark.parametrize(
    ("text", "tools"),
    [
        (LS, []),
        (LS.replace("shell", "format_disk"), TOOLS),
        (f"I sent {LS} and it worked.", TOOLS),
        ('The record is {"name": "shell"}', TOOLS),
        ('{"name": ' * 20_000 + "1", TOOLS),
    ],
    ids=["no-tools", "unknown-tool", "quoted", "data", "deep"],
)
async def test_text_that_only_looks_like_a_call_stays_text(ask, text, tools):
    reply = await ask(say(text), tools=tools)
    assert (reply.text, reply.calls) == (text, [])


@pytest.mark.parametrize(
    "chunk",
    [
        delta("stop", reasoning=LS),
        delta("stop", content=f"<think>{LS}</think>"),
        delta("stop", content=f"<tool_call>{LS.replace('shell', 'other')}</tool_call>"),
    ],
)
async def test_a_call_in_reasoning_or_to_an_unknown_tool_gives_an_empty_reply(ask, chunk):
    reply = await ask(sse(chunk), tools=TOOLS)
    assert (reply.text, reply.calls) == ("", [])


@pytest.mark.parametrize(("finish", "problem"), [("stop", "not a valid JSON"), ("length", "cut off")])
async def test_a_broken_call_written_as_text_neither_runs_nor_becomes_the_report(ask, finish, problem):
    reply = await ask(sse(delta(finish, content=f"<tool_call>{LS[:-3]}")), tools=TOOLS)
    assert (reply.text, reply.calls[0].arguments, problem in reply.calls[0].problem) == ("", {}, True)


@pytest.mark.parametrize("name", ["reasoning", "reasoning_content"])
async def test_reasoning_and_signatures_go_back_as_they_came(ask, name):
    signed = {"google": {"thought_signature": "c2ln"}}
    sealed = {"type": "reasoning.encrypted", "data": "AAAA", "index": 0}

    def thinking(text, **more):
        detail = {"type": "reasoning.text", "index": 0, "text": text, **more}
        return delta(role="assistant", channel="x", reasoning_details=[detail], **{name: text})

    reply = await ask(
        sse(
            thinking(" Let me"),
            thinking(" look.\n", signature=None),
            thinking("", signature="s"),
            delta(reasoning_details=[sealed, sealed], **{name: None}),
            delta("stop", tool_calls=[part("ls", id="1", index=0, extra_content=signed)]),
        )
    )

    call = part("ls", id="1", type="function")
    plain = {"role": "assistant", "content": "", "tool_calls": [call]}
    detail = {"type": "reasoning.text", "index": 0, "text": " Let me look.\n", "signature": "s"}
    assert assistant_message(reply, extras=False) == plain
    assert assistant_message(type(reply).model_validate_json(reply.model_dump_json())) == plain | {
        name: " Let me look.\n",
        "channel": "x",
        "reasoning_details": [detail, sealed, sealed],
        "tool_calls": [call | {"extra_content": signed}],
    }


async def test_content_in_parts_and_a_refusal_are_text(ask):
    parts = [{"type": "thinking", "thinking": []}, {"type": "text", "text": "Yes."}]
    assert (await ask(sse(delta("stop", content=parts)))).text == "Yes."
    assert (await ask(sse(delta("stop", refusal="No.")))).text == "No."


@pytest.mark.parametrize(
    ("refusal", "size"),
    [
        (recorded("llamacpp_err_context_overflow.json", 400), 2048),
        (error(400, "This model's maximum context length is 8192 tokens. You requested 9000."), 8192),
        (error(400, "prompt is too long: 210000 tokens > 200000 maximum"), 200_000),
        (error(400, "Too much.", code="context_length_exceeded"), None),
        (sse({"error": {"message": "the input length exceeds the context length"}}), None),
        (Raw(b"<html>", 413), None),
    ],
)
async def test_a_loud_overflow_names_the_true_size(ask, refusal, size):
    with pytest.raises(ContextOverflowError) as caught:
        await ask(refusal)
    assert caught.value.context_tokens == size


@pytest.mark.parametrize(
    ("replies", "told", "size"),
    [
        ([recorded("ollama_silent_truncation.json")], 512, 512),
        ([recorded("ollama_silent_truncation.json")] * 2, None, 512),
        ([having_read(1733)], 2048, 2048),
        ([having_read(4096)], 4096, 4096),
    ],
    ids=["told", "untold", "old-turns-dropped", "denser-than-estimated"],
)
async def test_a_silent_truncation_is_an_overflow(ask, model, replies, told, size):
    model.pages["/api/ps"] = told and {"models": [{"name": "m:latest", "context_length": told}]}
    with pytest.raises(ContextOverflowError) as caught:
        await ask(*replies, said=LONG)
    assert caught.value.context_tokens == size


@pytest.mark.parametrize(
    ("counts", "told", "said"),
    [([17], None, LONG), ([512, 1], None, LONG), ([512], 4096, LONG), ([900], 2048, "-" * 40_000)],
    ids=["cached", "cached-and-round", "cached-with-room", "cheap-text"],
)
async def test_a_low_count_of_tokens_is_no_false_alarm(ask, model, counts, told, said):
    model.pages["/api/ps"] = told and {"models": [{"name": "m", "context_length": told}]}
    assert (await ask(*map(having_read, counts), said=said)).text == "Fine."


async def test_a_slow_reply_shows_each_stage_once(monkeypatch):
    monkeypatch.setattr(progress, "STATUS_SECONDS", 0.01)
    builder, statuses = ReplyBuilder(), asyncio.Queue()
    seen = []

    async def reading():
        for chunk in [delta(reasoning="Let me\nsee"), delta(content="Yes."), delta("stop")]:
            seen.append(await statuses.get())
            await asyncio.sleep(0.03)
            builder.add(Chunk.model_validate(chunk))

    await progress.watch(reading(), builder, 60, statuses.put)
    assert seen == [
        "Waiting for the model's first token",
        "Thinking: …Let me see",
        "The model is writing (about 4 tokens so far)",
    ]


async def test_keep_alives_do_not_count_as_tokens():
    builder = ReplyBuilder()

    async def reading():
        while True:
            builder.add(Chunk.model_validate(delta(role="assistant", content="")))
            await asyncio.sleep(0.01)

    with pytest.raises(ModelError, match="silent for"):
        await progress.watch(reading(), builder, 0.1, asyncio.Queue().put)
