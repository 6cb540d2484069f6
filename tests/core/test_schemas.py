"""Finding the value in a model's answer, and schemas that are meant to do harm."""

import asyncio
import socket

import pytest

from guestyard.common.schema_process import _answer
from guestyard.common.schemas import schema_problem, value_in

COUNT = {"type": "object", "properties": {"n": {"type": "integer"}}, "required": ["n"]}
LIST = {"type": "array"}
WORD = {"enum": ["yes", "no"]}


def doubling(levels):
    """Each level applies the next one twice."""
    steps = {f"d{n}": {"allOf": [{"$ref": f"#/$defs/d{n + 1}"}] * 2} for n in range(levels)}
    return {"$defs": steps | {f"d{levels}": {"type": "boolean"}}}


@pytest.mark.parametrize(
    ("schema", "text", "value"),
    [
        (COUNT, ' {"n": 1}\n', {"n": 1}),
        (COUNT, 'Here it is:\n```json\n{"n": 1}\n```\nAs in {"n": 0}.', {"n": 1}),
        (COUNT, 'I ran\n```sh\nls\n```\nand the set {a, b} gave {"n": 1, "s": "}"}.', {"n": 1, "s": "}"}),
        (COUNT, 'Files: ["a"], so {"n": 1}. Again, {"n":1}', {"n": 1}),
        (COUNT, '{"n": 1, "s": "```\\n2\\n```"}', {"n": 1, "s": "```\n2\n```"}),
        (LIST, "As [1] says, they are: [2, 3]", [2, 3]),
        ({"type": "integer"}, "```\n42\n```", 42),
        ({"type": "null"}, "null", None),
        (WORD, "yes", "yes"),
        (WORD, '"yes"', "yes"),
        ({"type": "string"}, '```json\n"a"\n```', "a"),
        ({"type": "string"}, '{"an": unfinished', '{"an": unfinished'),
        ({"pattern": r"^\p{L}+$"}, '"é"', "é"),
    ],
)
def test_the_value_is_found(schema, text, value):
    assert _answer(schema, text) == {"value": value}


@pytest.mark.parametrize(
    ("schema", "text", "why"),
    [
        (COUNT, "There is one.", "no JSON value"),
        (COUNT, '{"n": "1"}', 'at /n: "1" is not of type "integer"'),
        (COUNT, '{"all": {"n": 1}}', '"n" is a required property'),
        (COUNT, '{"all": [{"n": 1}, ', "not valid JSON"),
        (COUNT, 'Not {"n": 1} but {"n": "two"}', "more than one"),
        (COUNT, 'Not {"n": 1} but {"n": 2,}', "not valid JSON"),
        (COUNT, '{"n": 1, "n": 2}', "same name twice"),
        (COUNT, '{"n": 1, "x": NaN}', "not valid JSON"),
        (COUNT, '{"n": 1, "x": 1e999}', "not valid JSON"),
        (COUNT, r'{"n": 1, "x": "\ud800"}', "not valid JSON"),
        (COUNT, '{"n": 1, "x": ' + "[" * 70 + "]" * 70 + "}", "64 deep"),
        (LIST, "I could not:\n- [ ] count them", "no JSON value"),
        (WORD, "maybe yes", "no JSON value"),
        ({"format": "date"}, '"soon"', 'not a "date"'),
    ],
)
def test_what_does_not_fit_gives_no_value(schema, text, why):
    answer = _answer(schema, text)
    assert why in answer["problem"]
    assert "value" not in answer


def test_nothing_is_fetched(tmp_path):
    (file := tmp_path / "schema.json").write_text("{}")
    with socket.create_server(("127.0.0.1", 0)) as server:
        url = f"http://127.0.0.1:{server.getsockname()[1]}/a"
        for schema in (
            *({word: place} for word in ("$ref", "$dynamicRef", "$schema") for place in (url, file.as_uri())),
            {"$id": url, "$ref": "b"},
            {"$id": file.with_name("other").as_uri(), "items": {"$ref": file.name}},
        ):
            assert _answer(schema, None)["problem"], schema
        assert _answer({"$id": url}, "1") == {"value": 1}
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()


@pytest.mark.slow
async def test_a_costly_schema_is_stopped():
    always, for_some = doubling(60) | {"$ref": "#/$defs/d0"}, doubling(60) | {"items": {"$ref": "#/$defs/d0"}}
    refused, allowed, stopped = await asyncio.gather(
        schema_problem(always), schema_problem(for_some), value_in("[1]", for_some)
    )

    assert "2 seconds of CPU" in refused
    assert not allowed
    assert "2 seconds of CPU" in stopped.problem


@pytest.mark.slow
async def test_schemas_that_stall_other_validators_get_an_answer():
    word, many = '"' + "a" * 60 + '!"', "[" + ",".join(f'{{"n":{n}}}' for n in range(20_000)) + "]"

    assert (await value_in(word, {"pattern": "^(a+)+$"})).problem
    assert (await value_in(word, {"pattern": r"^(a|aa)+\1$"})).problem
    assert len((await value_in(many, {"uniqueItems": True})).value) == 20_000
    assert (await value_in("1", {"allOf": [{"$ref": "#"}], "type": "object"})).problem
    assert (await value_in("[" * 200_000, LIST)).problem
